// Runs Winograd convolution stage by stage, in the caller's memory, with the GEMMs split across std::threads.
#include <algorithm>
#include <cstdio>
#include <random>
#include <thread>
#include <vector>

#include "wino/stages.hpp"

namespace wp = winopool;

int main() {
  const wp::Shape shape{.batch = 1, .channels = 64, .spatial = {56, 56}};
  const wp::FilterShape filter_shape{.outputs = 64, .inputs = 64, .kernel = {3, 3}};
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(static_cast<std::size_t>(filter_shape.size()));
  wp::Tensor<float, wp::nhwc> x(shape);
  std::generate(values.begin(), values.end(), [&] { return normal(engine); });
  std::generate(x.begin(), x.end(), [&] { return normal(engine); });

  // Sizes come first, so the memory can be planned before there are any weights.
  const wp::ConvStages<float, wp::nhwc> stages(filter_shape, shape, {.padding = 1});
  std::vector<std::byte> storage(stages.packed_bytes());
  std::vector<std::byte> workspace(stages.workspace_bytes());
  wp::Tensor<float, wp::nhwc> y(stages.output_shape());

  const wp::PackedWeights weights = stages.transform_weights(wp::Filters(values, filter_shape), {}, storage);
  stages.transform_input(weights, x, workspace);
  constexpr wp::Index thread_count = 4;
  std::vector<std::thread> threads;
  threads.reserve(thread_count);
  for (wp::Index i = 0; i < thread_count; ++i) {
    const wp::Range gemms{stages.gemms() * i / thread_count, stages.gemms() * (i + 1) / thread_count};
    threads.emplace_back([&, gemms] { stages.multiply(weights, workspace, gemms); });
  }
  for (std::thread& thread : threads) thread.join();
  stages.transform_output(weights, x, y, workspace);

  // The fused operator can borrow the same weights, and gives the same bits.
  const auto fused = wp::Conv<float, wp::nhwc>(weights)(x);
  const bool same = std::equal(y.begin(), y.end(), fused.begin());
  std::printf("%td GEMMs on %td threads: %s the fused result\n", stages.gemms(), thread_count,
              same ? "equal to" : "different from");
  return same ? 0 : 1;
}
