// The recipe in docs/api.md for running a causal layer in chunks.
#include "tests/conv/problem.hpp"
#include "tests/support/catch.hpp"

using test::Index;

TEST_CASE("a causal layer streamed in chunks agrees with the whole signal", "[streaming]") {
  constexpr Index channels = 6;
  constexpr Index kernel = 3;
  constexpr Index dilation = 4;
  constexpr Index history = (kernel - 1) * dilation;
  constexpr Index length = 120;
  const Index chunk = GENERATE(1, 5, 40);
  test::Random random(1);
  const reference::Axis causal{.input = length, .kernel = kernel, .dilation = dilation, .before = history};
  const test::Problem problem({.inputs = channels, .outputs = channels, .axes = {{{}, {}, causal}}}, 1,
                              random);
  const auto signal = random.tensor<float, wp::nhwc>(problem.shape());
  wp::Tensor<float, wp::nhwc> result(problem.shape());

  wp::Tensor<float, wp::nhwc> window({1, channels, history + chunk}, 0.0F);
  const wp::Conv<float, wp::nhwc> conv(problem.filters(), problem.bias,
                                       {.dilation = dilation, .typical_input = window.shape()});
  for (Index at = 0; at < length; at += chunk) {
    std::copy_n(&signal(0, 0, at), chunk * channels, &window(0, 0, history));
    conv(window, result.view().crop(at, chunk));
    std::shift_left(window.begin(), window.end(), chunk * channels);
  }
  CHECK(test::relative_error(test::flatten(result), problem.exact(test::flatten(signal))) <= 1e-5);
}
