// Shapes with paths of their own: few channels, columns, windows wider than the map, and long dilated rows.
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

TEMPLATE_TEST_CASE("few channels run along their rows", "[conv][odd]", test::F32Nchw, test::F32Nhwc,
                   test::Bf16Nhwc) {
  test::Random random(test::seed_of<TestType>());
  int along_rows = 0;
  for (int i = 0; i < 40; ++i) {
    const Index width = random.pick({17, 33, 150, 300, 2500});
    const bool lone = i % 4 == 0;
    reference::Layer layer{.batch = random.between(1, 2),
                           .groups = lone ? 1 : random.pick({1, 2, 7}),
                           .inputs = lone ? 1 : random.pick({1, 2, 5}),
                           .outputs = lone ? 1 : random.pick({1, 2, 3, 7})};
    if (width < 20) layer.axes[0] = any_axis(2, random.between(1, 2), random);
    if (width < 200) layer.axes[1] = any_axis(9, random.between(1, 2), random);
    layer.axes[2] = any_axis(width, lone ? 1 : random.pick({1, 1, 2, 3}), random);
    const std::string plan = run<TestType>(layer, wp::Algorithm::direct, random);
    if (lone && width >= 200) CHECK(test::mentions(plan, "direct along rows"));
    along_rows += !lone && test::mentions(plan, "along rows") ? 1 : 0;
  }
  CHECK(along_rows >= 3);
}

TEMPLATE_TEST_CASE("rows take padding modes, 16-bit filters and transposed phases", "[conv][odd]",
                   test::F32Nchw, test::F32Nhwc) {
  test::Random random(test::seed_of<TestType>());
  reference::Layer layer{.groups = 5, .inputs = 2, .axes = {{{}, {9, 5, 1, 1, 2, 1}, {200, 7, 1, 1, 3, 2}}}};
  for (const int mode : {1, 2, 3}) {
    layer.mode = static_cast<decltype(layer.mode)>(mode);
    CHECK(test::mentions(run<TestType>(layer, wp::Algorithm::direct, random), "along rows"));
  }

  layer.mode = {};
  test::Problem problem(layer, 2, random);
  problem.round_to_bf16();
  const auto x = random.tensor<float, TestType::layout>(problem.shape());
  const wp::Conv<float, TestType::layout> conv(problem.any_filters(), problem.bias,
                                               problem.options(wp::Algorithm::direct));
  CHECK(test::mentions(conv.describe(x.shape()), "along rows"));
  CHECK(test::relative_error(test::flatten(conv(x)), problem.exact(test::flatten(x))) <= 1e-5);

  layer.transposed = true;
  layer.axes[2].stride = 2;
  const test::Problem up(layer, 2, random);
  CHECK(test::mentions(test::trial<wp::TransposedConv, TestType>(up, up.options(wp::Algorithm::direct),
                                                                 test::Extras::any(up, random), random),
                       "along rows"));
}

TEMPLATE_TEST_CASE("innermost axes of extent 1 drop out", "[conv][odd]", test::F32Nchw, test::F32Nhwc) {
  test::Random random(test::seed_of<TestType>());
  for (int i = 0; i < 20; ++i) {
    reference::Layer layer{.batch = 2, .inputs = 9, .outputs = 20};
    layer.axes[0] = any_axis(random.between(1, 4), random.between(1, 2), random);
    if (i % 4 != 0)
      layer.axes[1] = {random.between(20, 60), random.pick({3, 5, 7, 11}), random.pick({1, 1, 2}), 1, 1, 2};
    run<TestType>(layer, i % 2 == 0 ? wp::Algorithm::direct : wp::Algorithm::winograd, random);
  }
  const reference::Layer column{.inputs = 9, .outputs = 20, .axes = {{{}, {50, 3}, {}}}};
  const test::Problem problem(column, 2, random);
  CHECK(test::mentions(
      test::trial<wp::Conv, TestType>(problem, problem.options(wp::Algorithm::winograd, 4), {}, random),
      "F(1x4, 1x3)"));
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
    CHECK(test::mentions(run<TestType>(layer, wp::Algorithm::direct, random), "direct"));
  }
}

TEST_CASE("taps that meet only padding are left out, unless a weight is not finite", "[conv][odd]") {
  std::vector<float> weights(std::size_t{8} * 8 * 9, 1.0F);
  const wp::Filters filters(weights, {8, 8, {3, 3}});
  const wp::Tensor<float, wp::nhwc> x({1, 8, {4, 4}}, 1.0F);
  const wp::ConvOptions options{.padding = 4, .dilation = 4, .algorithm = wp::Algorithm::direct};
  const wp::detail::Layer layer(filters.shape, options);
  const wp::detail::Weights sizes(layer, {});
  CHECK(wp::detail::Job(layer, {}, sizes, x.shape(), wp::nhwc).live_taps()[2].size() == 1);
  CHECK(wp::Conv<float, wp::nhwc>(filters, options)(x)(0, 0, 1, 1) == 8);
  weights[0] = INFINITY;
  CHECK(std::isnan(wp::Conv<float, wp::nhwc>(filters, options)(x)(0, 0, 1, 1)));
}

TEMPLATE_TEST_CASE("rows near the padding leave out their own taps", "[conv][odd]", test::F32Nchw,
                   test::F32Nhwc) {
  test::Random random(test::seed_of<TestType>());
  for (const Index stride : {1, 2}) {
    const test::Problem problem(
        {.batch = 2,
         .inputs = 90,
         .outputs = 33,
         .axes = {{{2, 3, 1, 1, 1, 1}, {6, 5, stride, 2, 4, 5}, {19, 3, 1, 1, 1, stride}}}},
        3, random);
    const wp::ConvOptions options = problem.options(wp::Algorithm::direct);
    CHECK(test::trial<wp::Conv, TestType>(problem, options, test::Extras::any(problem, random), random)
              .starts_with("direct,"));
    const wp::detail::Layer layer(problem.filter_shape(), options);
    const wp::detail::Weights sizes(layer, {});
    const wp::detail::Job job(layer, {}, sizes, problem.shape(), TestType::layout);
    CHECK((job.share_of_own_boxes(0) < 1 && job.share_of_own_boxes(1) < 1));
  }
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
