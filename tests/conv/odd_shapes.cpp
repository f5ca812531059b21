// Shapes with paths of their own: one channel, columns, windows wider than the map, and long dilated rows.
#include <cmath>

#include "tests/conv/trial.hpp"

using test::Index;

namespace {

/// With any operations fused into it.
template <class Format>
std::string run(const reference::Layer& layer, wp::Algorithm algorithm, test::Random& random) {
  const test::Problem problem(layer, 3, random);
  return test::trial<wp::Conv, Format>(problem, problem.options(algorithm),
                                       test::Extras::any(problem, random), random);
}

/// It has `outputs` outputs or a few more, if it is not given more padding.
reference::Axis any_axis(Index outputs, Index stride, test::Random& random) {
  const Index kernel = random.pick({1, 2, 3, 5, 9});
  const Index dilation = random.pick({1, 1, 2, 3, 11});
  const Index span = (kernel - 1) * dilation;
  const Index before = random.between(0, span);
  return {(outputs - 1) * stride + 1, kernel, stride, dilation, before, span - before};
}

}  // namespace

TEMPLATE_TEST_CASE("one channel runs along its rows", "[conv][odd]", test::F32Nchw, test::F32Nhwc,
                   test::Bf16Nhwc) {
  test::Random random(test::seed_of<TestType>());
  for (const Index width : {1, 7, 33, 150, 300, 2500}) {
    const reference::Layer layer{
        .batch = 2,
        .axes = {any_axis(width < 100 ? 3 : 1, 1, random),
                 any_axis(width < 1000 ? 11 : 1, random.between(1, 2), random), any_axis(width, 1, random)}};
    CHECK(test::mentions(run<TestType>(layer, wp::Algorithm::direct, random), "direct along rows"));
  }
}

TEMPLATE_TEST_CASE("depthwise lines run along any axis", "[conv][odd]", test::F32Nchw, test::F32Nhwc) {
  test::Random random(test::seed_of<TestType>());
  for (std::size_t i = 0; i < 30; ++i) {
    reference::Layer layer{.batch = 2, .groups = random.pick({2, 16, 37})};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const Index outputs = axis == i % 3 ? random.between(2, 130) : axis < i % 3 ? random.between(1, 4) : 1;
      if (axis == i % 3 || random.one_in(2))
        layer.axes.at(axis) = any_axis(outputs, random.pick({1, 1, 2, 3}), random);
    }
    CHECK(test::mentions(run<TestType>(layer, wp::Algorithm::automatic, random), "direct depthwise"));
  }
}

TEST_CASE("a depthwise layer that is large enough to prefetch agrees with the reference", "[conv][odd]") {
  test::Random random(2);
  const test::Problem problem({.groups = 48, .axes = {{{}, {150, 3, 1, 1, 1, 1}, {150, 1}}}}, 2, random);
  CHECK(test::mentions(test::trial<wp::Conv, test::F32Nhwc>(problem, problem.options(), {}, random),
                       "depthwise"));
}

TEMPLATE_TEST_CASE("windows wider than the map agree with the reference", "[conv][odd]", test::F32Nchw,
                   test::F32Nhwc) {
  test::Random random(test::seed_of<TestType>());
  for (int i = 0; i < 30; ++i) {
    reference::Layer layer{.batch = 3,
                           .groups = random.pick({1, 1, 3}),
                           .inputs = random.pick({3, 8, 70}),
                           .outputs = random.pick({5, 16, 70})};
    for (std::size_t axis = i % 4 == 0 ? 0 : 1; axis < 3; ++axis)
      layer.axes.at(axis) = any_axis(random.between(1, 3), random.between(1, 2), random);
    CHECK(test::mentions(run<TestType>(layer, wp::Algorithm::direct, random), "direct,"));
  }
}

TEST_CASE("taps that meet only padding are left out, unless a weight is not finite", "[conv][odd]") {
  std::vector<float> weights(std::size_t{8} * 8 * 9, 1.0F);
  const wp::Filters filters(weights, {8, 8, {3, 3}});
  const wp::Tensor<float, wp::nhwc> x({1, 8, {4, 4}}, 1.0F);
  const wp::ConvOptions options{.padding = 4, .dilation = 4, .algorithm = wp::Algorithm::direct};
  const wp::detail::Layer layer(filters.shape, options);
  const wp::detail::Weights sizes(layer, {});
  CHECK(wp::detail::Job(layer, {}, sizes, x.shape(), wp::nhwc).live_axes()[2].kernel == 1);
  CHECK(wp::Conv<float, wp::nhwc>(filters, options)(x)(0, 0, 1, 1) == 8);
  weights[0] = INFINITY;
  CHECK(std::isnan(wp::Conv<float, wp::nhwc>(filters, options)(x)(0, 0, 1, 1)));
}

TEST_CASE("the phases of a long dilated row take turns", "[conv][odd]") {
  test::Random random(1);
  const test::Problem problem(
      {.batch = 2, .inputs = 8, .outputs = 8, .axes = {{{}, {}, {4001, 3, 1, 3, 3, 3}}}}, 1, random);
  const wp::ConvOptions options = problem.options(wp::Algorithm::winograd, 2);
  CHECK(test::mentions(test::trial<wp::Conv, test::F32Nhwc>(problem, options, {}, random), "winograd"));

  const auto planned = wp::detail::PlannedLayer::choose(problem.filter_shape(), options, wp::nhwc);
  const wp::detail::Weights sizes(planned.layer, planned.plan);
  const wp::detail::Blocking blocking(planned.job(sizes, problem.shape(), wp::nhwc), 1);
  CHECK(blocking.tiles(1).begin == blocking.tiling.x.tiles);
  CHECK(blocking.tiles(3).begin == blocking.tiles(0).end);
}
