// A layer to time, as read from a CSV file, and the random data that every contender runs it on.
#pragma once

#include <string>
#include <vector>

#include "bench/geometry.hpp"
#include "bench/settings.hpp"

namespace bench {

struct Layer : Geometry {
  std::string group;
  std::string name;
  /// Empty for a convolution.
  std::string pool_kind;

  [[nodiscard]] bool is_conv() const { return pool_kind.empty(); }
  /// Whether only its name sets it apart.
  [[nodiscard]] bool repeats(const Layer& other) const {
    return Geometry::operator==(other) && group == other.group && pool_kind == other.pool_kind;
  }
};

/// The layers that the settings select. A file with a `kind` column holds poolings.
std::vector<Layer> read_layers(const Settings& settings);

/// Every value is exact in the element type, so that all contenders see the same numbers.
struct Operands {
  std::vector<float> input;    ///< in the layout's order
  std::vector<float> weights;  ///< in PyTorch's order
  std::vector<float> bias;
  std::vector<float> gradient;                ///< of the output, in training
  std::vector<float> scale = {}, shift = {};  ///< of each input channel, for --input-affine
};

Operands random_operands(const Layer& layer, const Settings& settings);

}  // namespace bench
