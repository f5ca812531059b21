// A user's program. It prints what it was built with, and fails unless its results match plain loops.
// Its argument, if any, is the convolution's stride.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <pool/pool.hpp>
#include <random>
#include <string>
#include <vector>
#include <wino/conv.hpp>

namespace wp = winopool;

namespace {

constexpr int channels = 19;
constexpr int side = 14;

template <class Range>
void randomise(Range& values) {
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  for (auto& value : values) value = std::remove_reference_t<decltype(value)>(normal(engine));
}

/// The relative L2 error of a square tensor against `expected(channel, y, x)`.
template <class Tensor, class Expected>
double error(const Tensor& result, const Expected& expected) {
  double difference = 0;
  double size = 0;
  for (int c = 0; c < channels; ++c)
    for (int y = 0; y < result.shape().spatial[0]; ++y)
      for (int x = 0; x < result.shape().spatial[1]; ++x) {
        difference += std::pow(static_cast<float>(result(0, c, y, x)) - expected(c, y, x), 2);
        size += std::pow(expected(c, y, x), 2);
      }
  return std::sqrt(difference / size);
}

template <class T, wp::Layout L>
bool layers_are_right(int stride, double tolerance) {
  wp::Tensor<T, L> input({.channels = channels, .spatial = {side, side}});
  std::vector<float> weights(channels * channels * 9);
  randomise(input);
  randomise(weights);
  const auto at = [&](int c, int y, int x) -> double { return static_cast<float>(input(0, c, y, x)); };

  const wp::Filters filters(weights, {.outputs = channels, .inputs = channels, .kernel = {3, 3}});
  const wp::Conv<T, L> conv(filters, {.stride = stride, .algorithm = wp::Algorithm::winograd});
  const double conv_error = error(conv(input), [&](int output, int y, int x) {
    double sum = 0;
    for (int i = 0; i < channels * 9; ++i)
      sum += at(i / 9, y + i / 3 % 3, x + i % 3) * weights.data()[output * channels * 9 + i];
    return sum;
  });

  const wp::Pool<T, L> pool({.kind = wp::PoolKind::max, .kernel = 2, .stride = 1});
  const double pool_error = error(pool(input), [&](int c, int y, int x) {
    return std::max({at(c, y, x), at(c, y, x + 1), at(c, y + 1, x), at(c, y + 1, x + 1)});
  });
  std::printf("%s: errors %g and %g\n", conv.describe(input.shape()).c_str(), conv_error, pool_error);
  return conv_error <= tolerance && pool_error == 0;
}

}  // namespace

int main(int argc, char** argv) {
  const int stride = argc > 1 ? std::stoi(argv[1]) : 1;
  // Eigen 3 has its first number in the "world" version.
  const int eigen = EIGEN_VERSION_AT_LEAST(5, 0, 0) ? EIGEN_MAJOR_VERSION : EIGEN_WORLD_VERSION;
  std::printf("Eigen %d, xsimd %d\n", eigen, XSIMD_VERSION_MAJOR);
  const bool single = layers_are_right<float, wp::nhwc>(stride, 1e-5);
  const bool half = layers_are_right<wp::f16, wp::nchw>(stride, 0x1p-11);
  return single && half ? 0 : 1;
}
