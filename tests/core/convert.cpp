// Conversion between layouts and element types, which also covers the vector loads and stores.
#include "winopool/convert.hpp"

#include <bit>
#include <cstdint>

#include "tests/support/catch.hpp"
#include "tests/support/data.hpp"

using test::Index;

TEMPLATE_TEST_CASE("changing layout keeps every element", "[core]", float, wp::f16) {
  test::Random random(1);
  test::BackwardsPool pool{3};
  for (const wp::Shape& shape : {wp::Shape{2, 3, {50, 31}}, {1, 70, {3, 17, 19}}, {3, 33, 5}, {1, 1, 1}}) {
    const auto x = random.tensor<TestType, wp::nchw>(shape);
    const auto y = wp::to_layout<wp::nhwc>(x, pool);
    CHECK(test::flatten(y) == test::flatten(x));
    CHECK(test::same_bits(wp::to_layout<wp::nchw>(y), x));
  }
  auto x = random.tensor<TestType, wp::nhwc>({2, 21, {9, 30}});
  const auto part = x.view().channels(1, 18).crop({1, 2}, {7, 19});
  CHECK(test::flatten(wp::to_layout<wp::nchw>(part)) == test::flatten(part));
}

TEMPLATE_TEST_CASE("16-bit values widen exactly, and round to nearest even", "[core]", wp::f16, wp::bf16) {
  constexpr Index count = 1 << 16;
  wp::Tensor<TestType, wp::nchw> all({1, 1, count});
  for (Index i = 0; i < count; ++i)
    all.data()[i] = Eigen::numext::bit_cast<TestType>(static_cast<std::uint16_t>(i));
  wp::Tensor<float, wp::nchw> wide(all.shape());
  wp::convert(all.view(), wide.view());
  CHECK(test::relative_error(test::flatten(wide), test::flatten(all)) == 0);

  // Ties, their neighbours, and NaNs whose payload lies only in the bits that are dropped.
  constexpr std::uint32_t half_step = std::same_as<TestType, wp::f16> ? 0x1000 : 0x8000;
  for (const std::uint32_t offset : {half_step - 1, half_step, half_step + 1}) {
    auto between = wide;
    for (float& value : between) value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) + offset);
    auto expected = all;
    std::transform(between.begin(), between.end(), expected.begin(),
                   [](float value) { return TestType(value); });
    wp::convert(between.view(), all.view());
    CHECK(test::relative_error(test::flatten(all), test::flatten(expected)) == 0);
  }
}
