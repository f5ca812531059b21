// A layer to time, as read from a CSV file, and the random data that every contender runs it on.
#pragma once

#include <string>
#include <vector>

#include "bench/settings.hpp"
#include "winopool/shape.hpp"

namespace wp = winopool;

namespace bench {

struct Layer {
  std::string group;
  std::string name;
  wp::Shape input;
  wp::Shape output;
  /// Each of these has one value per axis. Padding is the same on both sides.
  wp::Extents kernel, stride, padding, dilation;
  wp::Index groups = 1;
  /// Empty for a convolution.
  std::string pool_kind;

  [[nodiscard]] bool is_conv() const { return pool_kind.empty(); }
  /// The terms in one output of a convolution.
  [[nodiscard]] wp::Index terms() const { return input.channels / groups * kernel.volume(); }
};

/// The layers that the settings select. A file with a `kind` column holds poolings.
std::vector<Layer> read_layers(const Settings& settings);

/// Every value is exact in the element type, so that all contenders see the same numbers.
struct Operands {
  std::vector<float> input;    ///< in the layout's order
  std::vector<float> weights;  ///< OIHW
  std::vector<float> bias;
  std::vector<float> gradient;  ///< of the output, in training
};

Operands random_operands(const Layer& layer, const Settings& settings);

}  // namespace bench
