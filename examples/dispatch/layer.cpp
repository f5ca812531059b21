// The only file that includes winopool. It is compiled once for each instruction set.
#include "layer.hpp"

#include <cstdio>
#include <wino/conv.hpp>

namespace wp = winopool;

void run_layer(const float* input, const float* weights, float* output, int side, int channels) {
  const wp::Shape shape{.channels = channels, .spatial = {side, side}};
  const wp::Filters<float> filters(weights, {.outputs = channels, .inputs = channels, .kernel = {3, 3}});
  const wp::Conv<float, wp::nhwc> conv(filters, {.padding = 1, .typical_input = shape});
  conv({input, shape}, {output, shape});
  std::puts(conv.describe(shape).c_str());
}
