// Runs a convolution and a pooling, and prints their plans, times and errors against the tests' references.
#include <cstdio>

#include "tests/conv/reference.hpp"
#include "tests/pool/reference.hpp"
#include "tests/support/data.hpp"
#include "tools/common/conv.hpp"
#include "tools/common/pool.hpp"
#include "tools/common/timing.hpp"

namespace {

using Tensor = wp::Tensor<float, wp::nhwc>;

constexpr wp::Index channels = 64;
constexpr wp::Index side = 56;

/// Returns whether the output is within the library's error bound.
template <class Operator>
bool report(const char* title, const Operator& op, const Tensor& x, const std::vector<double>& exact) {
  Tensor y(op.output_shape(x.shape()));
  std::vector<std::byte> workspace(op.workspace_bytes(x.shape()));
  const double ms = tools::median_milliseconds(101, [&] { op(x, y, {.workspace = workspace}); });
  const double error = test::relative_error(test::flatten(y), exact);

  std::printf("%s\n", title);
  std::printf("  shape  %s to %s, f32 NHWC\n", to_string(x.shape()).c_str(), to_string(y.shape()).c_str());
  std::printf("  plan   %s\n", op.describe(x.shape()).c_str());
  std::printf("  time   %.3f ms on one thread\n", ms);
  std::printf("  error  %.1e, relative L2 against f64\n", error);
  return error <= 1e-5;
}

bool convolve(const Tensor& x, const std::vector<float>& weights) {
  const wp::Filters<float> filters(weights, {.outputs = channels, .inputs = channels, .kernel = {3, 3}});
  const wp::Conv<float, wp::nhwc> conv(filters, {.padding = 1, .typical_input = x.shape()});

  const reference::Axis axis{.input = side, .kernel = 3, .before = 1, .after = 1};
  const reference::Layer layer{.inputs = channels, .outputs = channels, .axes = {{{}, axis, axis}}};
  return report("3x3 convolution", conv, x,
                reference::convolve(layer, test::flatten(x), {weights.begin(), weights.end()}));
}

bool pool(const Tensor& x) {
  const wp::PoolOptions options{.kind = wp::PoolKind::max, .kernel = 3, .stride = 2, .padding = 1};
  return report("3x3 max pooling with stride 2", wp::Pool<float, wp::nhwc>(options), x,
                test::reference_pool(options, x.shape(), test::flatten(x)));
}

}  // namespace

int main() {
  test::Random random(1);
  const Tensor x =
      random.tensor<float, wp::nhwc>({.batch = 1, .channels = channels, .spatial = {side, side}});
  const bool conv_is_right = convolve(x, random.values(channels * channels * 3 * 3));
  const bool pool_is_right = pool(x);
  return conv_is_right && pool_is_right ? 0 : 1;
}
