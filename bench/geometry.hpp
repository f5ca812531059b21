// The sizes of one convolution or pooling.
#pragma once

#include "wino/filters.hpp"
#include "wino/options.hpp"

namespace wp = winopool;

namespace bench {

struct Geometry {
  wp::Shape input;
  wp::Shape output = {};
  /// Each of these has one value per axis. Padding is the same on both sides.
  wp::Extents kernel = {}, stride = {}, padding = {}, dilation = {}, output_padding = {};
  wp::Index groups = 1;
  bool transposed = false;

  bool operator==(const Geometry&) const = default;

  /// The weights of a convolution for each output channel.
  [[nodiscard]] wp::Index terms() const { return input.channels / groups * kernel.volume(); }
  [[nodiscard]] wp::Index weight_count() const { return output.channels * terms(); }
  [[nodiscard]] wp::FilterShape filter_shape() const {
    if (transposed) return {output.channels / groups, input.channels, kernel};
    return {output.channels, input.channels / groups, kernel};
  }
  /// The multiplications of the plain algorithm, which inserts no zeros in a transposed layer.
  [[nodiscard]] double products() const {
    const wp::Index pixels = input.batch * (transposed ? input : output).spatial.volume();
    return static_cast<double>(pixels) * static_cast<double>(weight_count());
  }
  [[nodiscard]] wp::ConvOptions options() const {
    return {.stride = stride,
            .padding = padding,
            .output_padding = output_padding,
            .dilation = dilation,
            .groups = groups};
  }
};

}  // namespace bench
