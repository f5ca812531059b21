// What a caller would do by hand, if a convolution had no padding modes and no operations on its input.
#pragma once

#include <span>

#include "bench/layer.hpp"

namespace bench {

/// The operations on the input, as a vectorised pass of their own on the settings' threads.
void input_pass(const Layer& layer, const Operands& operands, const Settings& settings, std::span<float> to);

struct Problem {
  Layer layer;
  Operands operands;
};

/// A plain layer with the same output: the input has had its operations and, unless it is zeros, its padding.
Problem unfused(const Layer& layer, const Operands& operands, const Settings& settings);

}  // namespace bench
