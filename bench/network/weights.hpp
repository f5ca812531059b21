// Random weights that give a network the activations of a trained one.
#pragma once

#include <vector>

#include "bench/network/runner.hpp"

namespace bench::network {

/// Each layer's weights, then its bias. On `input`, every channel's sums have unit variance and are centred
/// before the activation, as batch normalisation leaves them. So about half of a ReLU's outputs are 0.
std::vector<float> random_parameters(const Graph& graph, wp::View<const float, wp::nchw> input);

}  // namespace bench::network
