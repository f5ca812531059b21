// Where a network's time goes.
#pragma once

#include "bench/network/runner.hpp"

namespace bench::network {

/// Runs the network `repeat` times, and prints a line of medians for each layer.
void print_layers(const Graph& graph, Runner& runner, wp::View<const float, wp::nchw> input, int repeat);

}  // namespace bench::network
