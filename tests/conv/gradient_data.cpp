// The weight gradient on the data that training gives it: sparse, of mixed size, wild, or not finite.
#include "tests/conv/step.hpp"

using test::Index;

namespace {

using Step = test::Step<test::F32Nhwc>;

test::Problem layer_3x3(test::Random& random) {
  const reference::Axis axis{20, 3, 1, 1, 1, 1};
  return {{.batch = 3, .inputs = 9, .outputs = 12, .axes = {{{}, axis, axis}}}, 2, random};
}

/// Multiplies each run of `together` elements by a factor of its own.
template <class Factor>
void scale(wp::Tensor<float, wp::nhwc>& tensor, Index together, const Factor& factor) {
  float own = 0;
  for (Index i = 0; i < tensor.size(); ++i) tensor.data()[i] *= i % together == 0 ? own = factor() : own;
}

}  // namespace

TEST_CASE("sparse gradients, and those of very mixed size, keep the bound", "[training][guard]") {
  test::Random random(1);
  const test::Problem problem = layer_3x3(random);
  Index by_winograd = 0;
  for (int i = 0; i < 24; ++i) {
    Step step(problem, problem.options(wp::Algorithm::winograd, i % 3 == 0 ? 4 : 6), random);
    const Index together = i % 2 == 0 ? 1 : 12;
    if (i % 4 < 2) scale(step.dy.whole, together, [&] { return std::exp(5 * random.normal()); });
    if (i % 4 >= 2)
      scale(step.dy.whole, together, [&] { return random.one_in(i < 12 ? 10 : 500) ? 1.0F : 0.0F; });
    if (i % 5 == 0) scale(step.x.whole, 9, [&] { return std::exp(3 * random.normal()); });
    if (i % 5 == 1)
      for (float& value : step.x.whole) value = std::max(value, 0.0F);
    step.check(random);
    by_winograd += step.counts.direct_tiles == 0 ? 1 : 0;
  }
  CHECK(by_winograd > 12);
}

TEST_CASE("a wild pixel under a masked gradient does not reach the weights", "[training][guard]") {
  test::Random random(2);
  const test::Problem problem = layer_3x3(random);
  for (const float size : {1e-25F, 1.0F, 1e20F}) {
    for (const float wild : {-9999.0F, 1e12F}) {
      Step step(problem, problem.options(wp::Algorithm::winograd, 6), random);
      scale(step.dy.whole, 1, [=] { return size; });
      step.x.whole(1, 4, 8, 8) = wild;
      for (Index i = 0; i < 9 * 12; ++i) step.dy.whole(1, i / 9, 7 + i / 3 % 3, 7 + i % 3) = 0;
      step.check(random);
      CHECK(step.counts.direct_tiles > 0);
    }
  }
}

TEST_CASE("NaNs and infinities land where direct convolution puts them", "[training][guard]") {
  test::Random random(3);
  for (int i = 0; i < 24; ++i) {
    test::Problem problem = layer_3x3(random);
    problem.layer.axes[2].stride = i % 4 == 3 ? 2 : 1;
    Step step(problem, problem.options(i % 3 == 0 ? wp::Algorithm::direct : wp::Algorithm::winograd), random);
    for (float& value : step.x.whole) value = std::max(value, 0.0F);
    auto& tensor = i % 2 == 0 ? step.x.whole : step.dy.whole;
    tensor(random.between(0, 2), random.between(0, 8), random.pick({0, 5, 19}), random.between(0, 9)) =
        i % 5 == 0 ? NAN : INFINITY;
    step.check(random);
    CHECK((i % 3 == 0 || step.counts.direct_tiles > 0));
  }
}

TEMPLATE_TEST_CASE("a direct weight gradient skips zeros, unless dy is not finite", "[training]",
                   test::F32Nchw, test::F32Nhwc) {
  test::Random random(4);
  const Index outputs = wp::detail::skipping_width * 3 / 2 + 5;
  const test::Problem problem({.inputs = 65, .outputs = outputs, .axes = {{{}, {}, {GENERATE(47, 141), 2}}}},
                              1, random);
  test::Step<TestType> step(problem, problem.options(wp::Algorithm::direct), random);
  for (float& value : step.x.whole) value = random.one_in(10) ? value : 0;
  step.check(random);
  CHECK((step.counts.sparse_boxes > 0 && step.counts.dense_boxes == 0));
  step.dy.whole(0, 3, 20) = INFINITY;
  step.check(random);
  CHECK(step.counts.dense_boxes > 0);
}
