// A 3x3 convolution with bias and ReLU, then max pooling.
#include <cstdio>
#include <pool/pool.hpp>
#include <vector>
#include <wino/conv.hpp>

namespace wp = winopool;

int main() {
  const std::vector<float> pixels(56 * 56 * 64, 1.0F);
  const std::vector<float> weights(128 * 64 * 3 * 3, 0.5F);
  const std::vector<float> bias(128, 2.0F);

  const wp::View<const float, wp::nhwc> x(pixels, {.batch = 1, .channels = 64, .spatial = {56, 56}});
  const wp::Filters filters(weights, {.outputs = 128, .inputs = 64, .kernel = {3, 3}});
  const wp::Conv<float, wp::nhwc> conv(filters, bias, {.padding = 1, .activation = wp::relu()});
  const wp::Pool<float, wp::nhwc> pool({.kind = wp::PoolKind::max, .kernel = 3, .stride = 2, .padding = 1});

  const wp::Tensor<float, wp::nhwc> y = pool(conv(x));
  std::printf("%s: %.1f\n", conv.describe(x.shape()).c_str(), y(0, 0, 0, 0));  // 64 * 9 * 0.5 + 2 = 290
}
