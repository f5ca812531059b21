// A wild pixel stays in its window.
#include <algorithm>

#include "tests/conv/problem.hpp"
#include "tests/support/catch.hpp"

using test::Index;

namespace {

/// The largest error, relative to |exact| + usual. It is infinite unless NaNs and infinities match.
template <class T, wp::Layout L>
double worst_error(const test::Problem& problem, const wp::Tensor<T, L>& x, const wp::Extents& tile,
                   double usual) {
  const wp::Conv<T, L> conv(problem.filters(), problem.bias, problem.options(wp::Algorithm::winograd, tile));
  const auto got = test::flatten(conv(x));
  const auto exact = problem.exact(test::flatten(x));
  if (std::isinf(test::relative_error(got, exact))) return INFINITY;
  double worst = 0;
  for (std::size_t i = 0; i < got.size(); ++i)
    if (std::isfinite(exact[i]) && got[i] != exact[i])
      worst = std::max(worst, std::abs(got[i] - exact[i]) / (std::abs(exact[i]) + usual));
  return worst;
}

wp::PhaseTimes counts_of(const wp::Conv<float, wp::nhwc>& conv, const wp::Tensor<float, wp::nhwc>& x) {
  wp::PhaseTimes counts;
  test::BackwardsPool pool{3};
  (void)conv(x, {.executor = pool, .times = &counts});
  return counts;
}

}  // namespace

TEMPLATE_TEST_CASE("one wild pixel spoils no output whose window excludes it", "[guard]", test::F32Nchw,
                   test::F32Nhwc, test::Bf16Nchw, test::Bf16Nhwc) {
  using T = typename TestType::Element;
  test::Random random(1);
  for (const float wild : {NAN, INFINITY, -INFINITY, 1e30F, -9999.0F, 1e6F, 90.0F, 300.0F}) {
    for (const Index kernel : {3, 5, 7}) {
      const auto problem = test::Problem::square(9, 3, 14, 15, kernel, random);
      auto x = random.tensor<T, TestType::layout>(problem.shape());
      const Index row = random.between(0, 13);
      const Index column = random.between(0, 14);
      for (Index c = random.pick({0, 8}); c < 9; ++c) x(0, c, row, column) = T(wild);
      INFO(wild << " under kernel " << kernel);
      CHECK(worst_error(problem, x, kernel == 3 ? 6 : 4, 3.0 * static_cast<double>(kernel)) <= 0.01);
    }
  }
}

TEMPLATE_TEST_CASE("NaNs and infinities land where direct convolution puts them, in any geometry", "[guard]",
                   test::F32Nchw, test::F32Nhwc) {
  test::Random random(2);
  for (int i = 0; i < 20; ++i) {
    const test::Problem problem = test::random_problem(random, true);
    auto x = random.tensor<float, TestType::layout>(problem.shape());
    for (const float wild : {NAN, INFINITY, -INFINITY}) x.data()[random.between(0, x.size() - 1)] = wild;
    INFO(problem.text());
    CHECK(worst_error(problem, x, {}, 10) <= 1e-3);
  }
}

TEST_CASE("a wild value in a channel that some or all filters ignore", "[guard]") {
  test::Random random(3);
  for (const Index pruned : {2, 4}) {
    for (const float wild : {1e7F, 3e38F}) {
      auto problem = test::Problem::square(8, 4, 12, 12, 3, random);
      for (Index filter = 0; filter < 4; ++filter)
        std::fill_n(problem.weights.begin() + (filter * 8 + 5) * 9, 9, filter < pruned ? 0.0F : 0.5F);
      auto x = random.tensor<float, wp::nhwc>(problem.shape());
      x(0, 5, 3, 2) = wild;
      CHECK(worst_error(problem, x, 6, 8) <= 0.01);
    }
  }
}

TEMPLATE_TEST_CASE("a window of zeros gives exactly the bias", "[guard]", test::F32Nchw, test::F32Nhwc) {
  test::Random random(4);
  for (const Index kernel : {3, 7}) {
    auto problem = test::Problem::square(5, 20, 20, 23, kernel, random);
    std::fill(problem.weights.begin(), problem.weights.end(),
              0.3F);  // so that no other window sums to nearly 0
    wp::Tensor<float, TestType::layout> x(problem.shape(), 0);
    x(0, 2, 8, 9) = 1e20F;
    x(0, 4, 19, 22) = 1e20F;
    CHECK(worst_error(problem, x, kernel == 3 ? 6 : 5, 0) <= 1e-4);
  }
}

TEST_CASE("values near the top of the range overflow only where the answer does", "[guard]") {
  test::Random random(5);
  auto problem = test::Problem::square(4, 4, 12, 12, 3, random);
  for (float& weight : problem.weights) weight /= 100;
  auto x = random.tensor<float, wp::nhwc>(problem.shape());
  auto halves = wp::Tensor<wp::f16, wp::nhwc>(problem.shape());
  std::transform(x.begin(), x.end(), halves.begin(),
                 [](float v) { return wp::f16(std::clamp(v * 3e4F, -6e4F, 6e4F)); });
  for (float& value : x) value *= 5e37F;
  CHECK(worst_error(problem, x, 6, 1e36) <= 1e-4);
  CHECK(worst_error(problem, halves, 6, 1e3) <= 1e-3);
}

TEST_CASE("a weight that is not finite reaches only its own filter's outputs", "[guard]") {
  test::Random random(6);
  for (const float wild : {INFINITY, NAN}) {
    test::Problem problem(
        {.inputs = 4, .outputs = 4, .axes = {{{}, {.input = 9, .kernel = 3}, {.input = 9, .kernel = 3}}}}, 2,
        random);
    problem.weights[40] = wild;
    CHECK(worst_error(problem, random.tensor<float, wp::nhwc>(problem.shape()), 4, 6) <= 1e-4);
  }
}

TEST_CASE("ordinary, rectified and sparse data raise no alarm", "[guard]") {
  test::Random random(7);
  for (const Index size : {7, 24, 25}) {
    const auto problem = test::Problem::square(16, 16, size, size, 3, random);
    const wp::Conv<float, wp::nhwc> conv(problem.filters(), problem.options(wp::Algorithm::winograd, 6));
    for (const int kind : {0, 1, 2}) {
      auto x = random.tensor<float, wp::nhwc>(problem.shape());
      for (float* pixel = x.begin(); pixel != x.end(); pixel += 16) {
        if (kind == 1) std::transform(pixel, pixel + 16, pixel, [](float v) { return std::max(v, 0.0F); });
        if (kind == 2 && !random.one_in(20)) std::fill_n(pixel, 16, 0.0F);
      }
      const wp::PhaseTimes counts = counts_of(conv, x);
      CHECK(counts.tiles == (size + 5) / 6 * ((size + 5) / 6));
      CHECK(counts.small_tiles + counts.direct_tiles == 0);
    }
  }
}

TEST_CASE("a wild tile takes small tiles where they are safe, and is otherwise direct", "[guard]") {
  test::Random random(8);
  auto problem = test::Problem::square(64, 64, 18, 18, 3, random);
  auto x = random.tensor<float, wp::nhwc>(problem.shape());
  const auto routes = [&](float wild) {
    x(0, 1, 9, 9) = wild;
    CHECK(worst_error(problem, x, 6, 24) <= 1e-4);
    const wp::PhaseTimes counts = counts_of(
        wp::Conv<float, wp::nhwc>(problem.filters(), problem.options(wp::Algorithm::winograd, 6)), x);
    return std::vector{counts.tiles, counts.small_tiles, counts.direct_tiles};
  };
  CHECK(routes(1e20F) == std::vector<Index>{9, 1, 0});
  CHECK(routes(INFINITY) == std::vector<Index>{9, 0, 1});
  problem.weights[9] = 0;  // a tap of the wild channel
  CHECK(routes(1e20F) == std::vector<Index>{9, 0, 1});
}

TEST_CASE("a call that is direct throughout says so", "[guard]") {
  test::Random random(9);
  auto problem = test::Problem::square(256, 256, 2, 2, 3, random);
  const auto runs_directly = [&](const wp::Shape& shape) {
    const wp::Conv<float, wp::nhwc> conv(problem.filters(), {.padding = 1, .tile = 6});
    const bool direct = counts_of(conv, random.tensor<float, wp::nhwc>(shape)).tiles == 0;
    CHECK(conv.describe(shape).starts_with(direct ? "direct" : "winograd"));
    return direct;
  };
  CHECK(runs_directly({8, 256, {2, 2}}));
  CHECK(!runs_directly({1, 256, {6, 6}}));
  problem.weights[0] = INFINITY;
  CHECK(runs_directly({1, 256, {6, 6}}));
}
