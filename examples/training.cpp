// One training step through a max pooling: forward, the gradient of a loss, backward, and an update.
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

#include "tools/common/pool.hpp"

namespace wp = winopool;
using Tensor = wp::Tensor<float, wp::nhwc>;

int main() {
  const wp::Shape shape{.batch = 2, .channels = 64, .spatial = {56, 56}};
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  Tensor x(shape), dx(shape);
  std::generate(x.begin(), x.end(), [&] { return normal(engine); });

  // With these made once, a step allocates nothing.
  const wp::Pool<float, wp::nhwc> pool({.kind = wp::PoolKind::max, .kernel = 3, .stride = 2, .padding = 1});
  Tensor y(pool.output_shape(shape));
  wp::Argmax argmax(pool.options(), shape);
  std::vector<std::byte> workspace(pool.training_workspace_bytes(shape));

  // The loss is half the sum of the outputs' squares, so its gradient is y itself.
  const auto loss = [&] { return std::inner_product(y.begin(), y.end(), y.begin(), 0.0) / 2; };
  pool(x, y, {.argmax = argmax, .workspace = workspace});
  const double before = loss();
  pool.backward(y, dx, {.argmax = argmax, .workspace = workspace});
  std::transform(x.begin(), x.end(), dx.begin(), x.begin(),
                 [](float value, float slope) { return value - 0.1F * slope; });

  pool(x, y, {.workspace = workspace});
  std::printf("The loss went from %.0f to %.0f, with an argmax of %zu bytes for %td outputs\n", before,
              loss(), argmax.memory().size(), y.size());
  return loss() < before ? 0 : 1;
}
