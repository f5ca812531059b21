// An exact sum gives the correctly rounded mean, by every method, and backward's shares are as exact.
#include <bit>
#include <cfenv>

#include "pool/compare.hpp"

using namespace test;
using enum wp::PoolKind;

namespace {

/// Random averages, and some whose windows are long enough for groups, pyramids and trees.
std::vector<Geometry> averages(Random& random) {
  std::vector<Geometry> all{
      {{.kind = max, .kernel = 3, .stride = 1, .padding = 1}, {1, 70, {9, 80}}},
      {{.kind = max, .kernel = {13, 11}, .stride = 1, .padding = {6, 5}}, {1, 70, {15, 12}}},
      {{.kind = max, .kernel = {3, 11, 13}, .stride = 1, .padding = {1, 5, 6}}, {1, 1, {3, 14, 150}}},
      {{.kind = max, .kernel = 3, .stride = 2, .padding = 1}, {1, 2, {9, 150}}},
      {{.kind = max, .adaptive = 1}, {2, 40, {7, 7}}},
      {{.kind = max, .adaptive = 1}, {1, 3, {90, 101}}},
      {{.kind = max, .adaptive = {3, 5}}, {1, 2, {50, 161}}},
  };
  for (int i = 0; i < 200; ++i) all.push_back(random_geometry(random));
  for (Geometry& one : all) one.options.kind = random.one_in(2) ? avg_include_pad : avg_exclude_pad;
  return all;
}

}  // namespace

TEMPLATE_TEST_CASE("an exact sum gives the correctly rounded mean", "[pool]", ALL_FORMATS) {
  using T = typename TestType::Element;
  Random random(1);
  std::string plans;
  for (const auto& [options, shape] : averages(random)) {
    // At the small unit, means are subnormal.
    const float unit = std::same_as<T, float> && random.one_in(4) ? 0x1p-149F : 1;
    const auto x = whole_numbers<T, TestType::layout>(random, shape, unit);
    const std::vector<double> want = reference_pool(options, shape, flatten(x));
    if (want.empty()) continue;
    const wp::Pool<T, TestType::layout> pool(options);
    INFO(describe(options, shape) << ": " << pool.describe(shape));
    CHECK(count_misrounded<T>(flatten(pool(x)), want) == 0);
    plans += pool.describe(shape);
  }
  for (const char* method : {"direct,", "rolling", "across channels", "along rows"})
    CHECK(mentions(plans, method));
  CHECK(mentions(plans, "whole planes") == (TestType::layout == wp::nchw));
}

TEMPLATE_TEST_CASE("a window's share of a gradient is correctly rounded", "[pool]", ALL_FORMATS) {
  using T = typename TestType::Element;
  Random random(2);
  std::string plans;
  for (const auto& [options, shape] : averages(random)) {
    const std::vector<double> x(static_cast<std::size_t>(shape.size()));
    const wp::Pool<T, TestType::layout> pool(options);
    if (pool.check(shape)) continue;
    // One window in each plane has a gradient, so no input adds two shares.
    wp::Tensor<T, TestType::layout> dy(pool.output_shape(shape), T(0));
    const Index pixels = dy.shape().spatial.volume();
    const wp::Strides step = dy.view().strides();
    for (Index image = 0; image < shape.batch; ++image)
      for (Index c = 0; c < shape.channels; ++c)
        dy.data()[image * step.batch + c * step.channel +
                  random.between(0, pixels - 1) * step.spatial[shape.rank() - 1]] =
            T(static_cast<float>(random.between(1, 99)));
    wp::Tensor<T, TestType::layout> dx(shape);
    pool.backward(dy, dx);
    INFO(describe(options, shape) << ": " << pool.describe_training(shape));
    CHECK(count_misrounded<T>(flatten(dx), reference_backward(options, shape, x, flatten(dy))) == 0);
    plans += pool.describe_training(shape);
  }
  for (const char* method : {"direct", "separable"}) CHECK(mentions(plans, method));
}

TEST_CASE("a mean is a true division, for sums of every size and in every rounding mode", "[pool]") {
  Random random(3);
  std::vector<float> sums{infinity, -infinity, not_a_number, 0, 9, 49, std::numeric_limits<float>::max()};
  while (sums.size() < 2048) {
    const auto bits =
        static_cast<std::uint32_t>(random.between(0, random.pick({0xff, 0x3ffffff, 0xffffffff})));
    sums.push_back(std::bit_cast<float>(bits));
  }
  const wp::View<const float, wp::nhwc> x(sums, {1, std::ssize(sums), 1});
  for (const int rounding : {FE_UPWARD, FE_TOWARDZERO, FE_TONEAREST})
    for (const Index count : {1, 3, 4, 6, 9, 25, 49, 121, 196, 4095, (1 << 19) - 1, (1 << 24) - 1}) {
      const wp::Pool<float, wp::nhwc> pool(
          {.kind = avg_include_pad, .kernel = count, .padding = wp::same_upper});
      std::fesetround(rounding);
      const std::vector<double> got = flatten(pool(x));
      std::vector<double> want(sums.size());
      std::ranges::transform(sums, want.begin(), [&](float sum) { return sum / static_cast<float>(count); });
      std::fesetround(FE_TONEAREST);
      INFO(count << " in mode " << rounding);
      CHECK(count_wrong<float>(max, got, want) == 0);
    }
}
