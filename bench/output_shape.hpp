// Checking a layer's sizes by the library's own rules, before any operator is built.
#pragma once

#include "bench/geometry.hpp"
#include "wino/plan/parts.hpp"
#include "winopool/window.hpp"

namespace bench {

/// Sets `layer.output`. Throws `std::invalid_argument` if the sizes do not make a layer.
inline void derive_output(Geometry& layer, wp::Index channels) {
  using wp::detail::require;
  require(wp::detail::check_shape("input", layer.input));
  if (layer.groups < 1 || layer.input.channels % layer.groups != 0 || channels % layer.groups != 0)
    throw std::invalid_argument("groups must divide the channels of both the input and the output");
  layer.output = {layer.input.batch, channels};
  if (layer.transposed) {
    require(wp::detail::plan_parts(layer.filter_shape(), layer.options(), wp::nhwc).refusal);
    const wp::detail::Transposition transposition(layer.filter_shape(), layer.options());
    require(transposition.check_input("input", layer.input));
    layer.output = transposition.output_shape(layer.input);
  } else {
    if (std::ranges::count(layer.output_padding, 0) != layer.output_padding.size())
      throw std::invalid_argument("only a transposed layer can have output_padding");
    const wp::detail::Window window{layer.kernel, layer.stride, layer.padding, layer.dilation};
    require(window.check(layer.input, channels));
    layer.output.spatial = window.output_extents(layer.input.spatial);
  }
  require(wp::detail::check_shape("output", layer.output));
}

}  // namespace bench
