// Prints the measured error of each tile and element type against the f64 reference, as a Markdown table.
#include <cstdio>

#include "tests/conv/problem.hpp"

namespace {

using test::Index;

/// In f32 the relative L2 error. In a 16-bit type, that error over the error of rounding the exact answer.
template <class T>
double measure(const test::Problem& problem, const wp::ConvOptions& options, std::string* plan = nullptr) {
  const auto x = test::Random(2).tensor<T, wp::nhwc>(problem.shape());
  const wp::Conv<T, wp::nhwc> conv(problem.filters(), problem.bias, options);
  if (plan != nullptr) *plan = conv.describe(x.shape());
  const auto exact = problem.exact(test::flatten(x));
  const double error = test::relative_error(test::flatten(conv(x)), exact);
  return std::same_as<T, float> ? error : error / test::rounding_error<T>(exact);
}

/// A tile of 0 stands for direct convolution.
void print_row(Index height, Index width, Index tile) {
  const auto algorithm = tile == 0 ? wp::Algorithm::direct : wp::Algorithm::winograd;
  const auto make = [&](Index channels) {
    test::Random random(1);
    const auto axis = [](Index kernel) { return reference::Axis{.input = 23 + kernel, .kernel = kernel}; };
    return test::Problem({.inputs = channels, .outputs = 4, .axes = {{{}, axis(height), axis(width)}}}, 2,
                         random);
  };
  const test::Problem narrow = make(64);
  const test::Problem wide = make(2048);
  const wp::Extents size = tile == 0 ? wp::Extents() : wp::Extents(tile);
  const wp::ConvOptions options = wide.options(algorithm, size);
  if (wp::Conv<float, wp::nhwc>::check(wide.filters(), wide.bias, options)) return;
  std::string plan;
  const double error = measure<float>(wide, options, &plan);
  std::printf("| %tdx%td | %s | %.1e | %.1e | %.3f | %.3f |\n", height, width,
              plan.substr(0, plan.rfind(',')).c_str(),
              measure<float>(narrow, narrow.options(algorithm, size)), error, measure<wp::f16>(wide, options),
              measure<wp::bf16>(wide, options));
}

}  // namespace

int main() {
  std::puts(
      "| kernel | plan at 2048 channels | f32, 64 channels | f32, 2048 channels | f16 | bf16 "
      "|\n|---|---|---|---|---|---|");
  for (const auto& [height, width] : {std::pair{3, 3}, {5, 5}, {7, 7}, {1, 3}, {1, 5}, {1, 7}})
    for (const Index tile : {0, 2, 3, 4, 5, 6, 7, 8})
      if (height > 1 || (tile % 2 == 0 && tile > 0)) print_row(height, width, tile);
}
