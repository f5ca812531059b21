// Every check and size query of convolution answers at once for any arguments. UBSan sees any overflow.
#include <climits>

#include "tests/conv/problem.hpp"
#include "tests/support/catch.hpp"
#include "tools/common/gradients.hpp"
#include "tools/common/transposed.hpp"
#include "wino/stages.hpp"

using test::Index;

namespace {

/// Mostly small, so that the other arguments get past the first checks.
Index any_size(test::Random& random, Index usual) {
  constexpr Index one = 1;
  if (!random.one_in(4)) return usual;
  if (random.one_in(8)) return random.pick({0, -1, INT64_MAX, INT64_MIN, one << 62, (one << 30) + 1});
  return random.pick(
      {1, 2, 7, 1000, one << 12, one << 16, one << 24, one << 30, one << 30, one << 36, one << 46});
}

wp::Extents any_extents(test::Random& random, Index rank, Index usual) {
  wp::Extents extents;
  while (extents.size() < rank) extents.push_back(any_size(random, usual));
  return extents;
}

template <wp::Layout L>
void query_training(const wp::FilterShape& shape, const wp::ConvOptions& options, wp::ConvKind kind,
                    const wp::Shape& input) {
  if (wp::ConvTraining<float, L>::check(shape, options, kind)) return;
  const wp::ConvTraining<float, L> layer(shape, options, kind);
  if (layer.check(input)) return;
  REQUIRE(!layer.describe(input).empty());
  REQUIRE(layer.workspace_bytes(input, INT_MAX) >= layer.workspace_bytes(input));
}

}  // namespace

TEST_CASE("a huge padding is within the limits", "[conv][extremes]") {
  const std::vector<float> weights(8);
  const wp::Filters filters(weights, {1, 1, {2, 2, 2}});
  CHECK(!wp::Conv<float, wp::nhwc>::check(filters, {}, {.padding = 1 << 30}));
  const wp::Conv<float, wp::nhwc> conv(filters, {.padding = 1 << 30});
  CHECK(test::mentions(conv.check({1, 1, {2, 2, 2}}).value_or(""), "too large"));
}

TEMPLATE_TEST_CASE("convolution's checks and size queries take extreme arguments", "[conv][extremes]",
                   test::F32Nchw, test::F32Nhwc) {
  using Conv = wp::Conv<float, TestType::layout>;
  using Stages = wp::ConvStages<float, TestType::layout>;
  test::Random random(1);
  const std::vector<float> weights(1 << 14);
  Index queries = 0;
  for (int i = 0; i < 3000; ++i) {
    const Index rank = random.between(1, 3);
    const wp::FilterShape shape{any_size(random, 4), any_size(random, 4), any_extents(random, rank, 3)};
    const wp::ConvOptions options{
        .stride = random.one_in(2) ? 1 : any_extents(random, rank, 1),
        .padding = wp::Sides{any_extents(random, rank, 1), any_extents(random, rank, 1)},
        .padding_mode = static_cast<wp::PaddingMode>(i % 4),
        .dilation = any_extents(random, rank, 1),
        .groups = any_size(random, 1)};
    const wp::Filters filters(weights.data(), shape);
    if (const wp::Refusal refusal = Conv::check(filters, {}, options)) {
      REQUIRE(test::error_from([&] { return Conv(filters, options); }) == *refusal);
      continue;
    }
    const wp::Shape input{any_size(random, 1), shape.inputs * options.groups, any_extents(random, rank, 9)};
    query_training<TestType::layout>(shape, options, wp::ConvKind::ordinary, input);
    if (!Stages::check(shape, input, options)) {
      const Stages stages(shape, input, options);
      REQUIRE(stages.gemms() >= stages.blocks());
      REQUIRE(stages.workspace_bytes() >= static_cast<std::size_t>(stages.blocks()));
    }
    if (shape.size() > std::ssize(weights)) continue;
    const Conv conv(filters, options);
    if (conv.check(input)) continue;
    REQUIRE(conv.output_shape(input).size() <= wp::max_elements);
    REQUIRE(!conv.describe(input).empty());
    REQUIRE(conv.workspace_bytes(input, INT_MAX) >= conv.workspace_bytes(input));
    ++queries;
  }
  CHECK(queries > 100);
}

TEMPLATE_TEST_CASE("a transposed layer's checks and size queries take extreme arguments",
                   "[transposed][extremes]", test::F32Nchw, test::F32Nhwc) {
  using Operator = wp::TransposedConv<float, TestType::layout>;
  test::Random random(2);
  const std::vector<float> weights(1 << 14);
  Index queries = 0;
  for (int i = 0; i < 3000; ++i) {
    const Index rank = random.between(1, 3);
    const wp::FilterShape shape{any_size(random, 4), any_size(random, 4), any_extents(random, rank, 4)};
    const wp::Shape input{any_size(random, 1), shape.inputs, any_extents(random, rank, 9)};
    const wp::ConvOptions options{
        .stride = any_extents(random, rank, 2),
        .padding = i % 4 == 0 ? wp::Padding(wp::same_lower)
                              : wp::Sides{any_extents(random, rank, 1), any_extents(random, rank, 1)},
        .output_padding = random.one_in(2) ? 0 : any_extents(random, rank, 1),
        .dilation = any_extents(random, rank, 1),
        .groups = any_size(random, 1),
        .typical_input = i % 3 == 0 ? std::optional(input) : std::nullopt};
    const wp::Filters filters(weights.data(), shape);
    if (const wp::Refusal refusal = Operator::check(filters, {}, options)) {
      REQUIRE(test::error_from([&] { return Operator(filters, options); }) == *refusal);
      continue;
    }
    if (i % 4 == 0) query_training<TestType::layout>(shape, options, wp::ConvKind::transposed, input);
    if (shape.size() > std::ssize(weights)) continue;
    const Operator up(filters, options);
    if (up.check(input)) continue;
    REQUIRE(up.output_shape(input).size() <= wp::max_elements);
    REQUIRE(!up.describe(input).empty());
    REQUIRE(up.workspace_bytes(input, INT_MAX) >= up.workspace_bytes(input));
    ++queries;
  }
  CHECK(queries > 100);
}
