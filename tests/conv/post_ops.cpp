// Bias, residual and activations, as fused into the last store.
#include "tests/conv/activations.hpp"
#include "tests/conv/problem.hpp"
#include "tests/support/catch.hpp"

using test::Index;

TEMPLATE_TEST_CASE("each activation works with a residual before it, after it and in place", "[conv]",
                   ALL_FORMATS) {
  using T = typename TestType::Element;
  constexpr wp::Layout layout = TestType::layout;
  constexpr std::size_t plane = std::size_t{7} * 19;
  test::Random random(1);
  const Index channels = GENERATE(19, 32);  // whole vectors are stored from registers on any instruction set
  const wp::Algorithm algorithm = GENERATE(wp::Algorithm::winograd, wp::Algorithm::direct);
  auto problem = test::Problem::square(2, channels, 7, 19, 3, random);
  for (float& weight : problem.weights) weight /= 2;
  auto x = random.tensor<T, layout>(problem.shape());
  x(0, 1, 6, 9) = T(NAN);  // every activation must keep it
  const auto skip = random.tensor<T, layout>({1, channels, {7, 19}});
  const auto sums = problem.exact(test::flatten(x));
  const auto skips = test::flatten(skip);

  for (const auto& which : test::activations(random.values(channels))) {
    wp::ConvOptions options = problem.options(algorithm);
    options.activation = which.activation;
    const wp::Conv<T, layout> conv(problem.filters(), problem.bias, options);
    INFO(which.name << " by " << conv.describe(x.shape()));
    const auto check = [&](const wp::Tensor<T, layout>& y, double before, double after) {
      std::vector<double> exact = sums;
      for (std::size_t i = 0; i < exact.size(); ++i)
        exact[i] = which.exact(sums[i] + before * skips[i], i / plane) + after * skips[i];
      CHECK(test::relative_error(test::flatten(y), exact) <= test::error_bound<T>(exact));
    };
    check(conv(x), 0, 0);
    check(conv(x, {.residual = skip}), 1, 0);
    check(conv(x, {.residual = skip, .residual_scale = -2, .residual_after_activation = true}), 0, -2);
    auto y = skip;
    conv(x, y, {.residual = y, .residual_scale = 0.5F});
    check(y, 0.5, 0);
  }
}

TEST_CASE("activations are accurate for each value, from tiny to infinite", "[conv]") {
  std::vector<float> values{0, INFINITY, -INFINITY, NAN};
  for (int i = -250; i < 250; ++i) {
    const float magnitude = std::pow(1.1F, static_cast<float>(i));
    values.insert(values.end(), {magnitude, -magnitude});
  }
  const std::vector<float> one{1};
  const wp::View<const float, wp::nchw> x(values, {1, 1, std::ssize(values)});
  for (const auto& which : test::activations({0.5F})) {
    const auto y =
        wp::Conv<float, wp::nchw>(wp::Filters(one, {1, 1, 1}), {.activation = which.activation})(x);
    Index wrong = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double exact = which.exact(values[i], 0);
      const bool negligible = std::abs(exact) < 1e-30 && std::abs(y.data()[i]) < 1e-30F;
      if (negligible || test::relative_error({y.data()[i]}, {exact}) <= 1e-5) continue;
      UNSCOPED_INFO(which.name << "(" << values[i] << ") gave " << y.data()[i] << " for " << exact);
      ++wrong;
    }
    CHECK(wrong == 0);
  }
}
