// Random weights that give a network the activations of a trained one.
#pragma once

#include <vector>

#include "bench/network/runner.hpp"

namespace bench::network {

/// Each layer's weights, then its bias. On `input`, every channel's sums have a fixed variance, as batch
/// normalisation leaves them, and half of what reaches the activation is negative.
std::vector<float> random_parameters(const Graph& graph, wp::View<const float, wp::nchw> input);

}  // namespace bench::network
