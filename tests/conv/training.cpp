// `ConvTraining` on every geometry, and what it refuses.
#include "tests/conv/step.hpp"

using test::Index;
using test::mentions;

TEMPLATE_TEST_CASE("random training steps agree with the reference", "[training]", ALL_FORMATS) {
  using Training = wp::ConvTraining<float, wp::nhwc>;
  test::Random random(test::seed_of<TestType>());
  Index by_winograd = 0;
  for (int i = 0; i < (std::same_as<typename TestType::Element, float> ? 36 : 9); ++i) {
    const test::Problem problem =
        i % 3 == 2 ? test::random_transposed(random) : test::random_problem(random, i % 3 == 0);
    wp::ConvOptions options =
        problem.options(wp::Algorithm::winograd, i % 4 == 0 ? random.between(2, 5) : wp::Extents());
    if (i % 2 == 1 || Training::check(problem.filter_shape(), options, kind_of(problem)))
      options = problem.options(i % 4 == 1 ? wp::Algorithm::automatic : wp::Algorithm::direct);
    if (random.one_in(3)) options.typical_input.reset();
    test::Step<TestType> step(problem, options, random, static_cast<wp::FilterOrder>(random.between(0, 2)),
                              random.between(0, 1));
    step.accumulate = random.one_in(3);
    step.check(random);
    CHECK(mentions(step.weight_plan(), "winograd") == (step.counts.tiles > 0));
    by_winograd += step.counts.tiles > step.counts.direct_tiles ? 1 : 0;
  }
  CHECK(by_winograd > 0);
}

TEMPLATE_TEST_CASE("each path of the weight gradient runs", "[training]", test::F32Nchw, test::F32Nhwc) {
  test::Random random(3);
  const auto runs = [&](std::string_view path, reference::Layer layer, const reference::Axis& axis,
                        wp::Algorithm algorithm, const wp::Extents& tile = {}) {
    layer.axes = {{{}, axis, axis}};
    const test::Problem problem(layer, 2, random);
    test::Step<TestType> step(problem, problem.options(algorithm, tile), random);
    step.check(random);
    CHECK(mentions(step.weight_plan(), path));
    CHECK(step.counts.direct_tiles == 0);
  };
  using enum wp::Algorithm;
  runs("F(6x6, 3x3)", {.batch = 5, .inputs = 17, .outputs = 20}, {27, 3, 1, 1, 1, 1}, winograd, 6);
  runs("F(4x4, 3x3)", {.inputs = 135, .outputs = 261}, {5, 3, 1, 1, 1, 1}, winograd, 4);  // several blocks
  runs("in 4 pieces", {.batch = 2, .inputs = 35, .outputs = 9}, {21, 3, 2, 1, 1, 1}, winograd, 4);
  runs("F(4x4, 3x3)", {.groups = 2, .inputs = 8, .outputs = 8}, {23, 3, 1, 2, 2, 2}, winograd, 4);
  runs("direct", {.inputs = 1100, .outputs = 270}, {2}, automatic);
  runs("direct", {.batch = 40, .inputs = 3, .outputs = 5}, {33, 3, 2}, direct);
  runs("direct depthwise", {.batch = 2, .groups = 300}, {9, 3, 1, 1, 1, 1}, automatic);
  runs("direct depthwise", {.groups = 19}, {30, 5, 2, 1, 2, 2}, automatic);
}

TEST_CASE("the planner takes Winograd for all three products of a 3x3 layer", "[training]") {
  const wp::Shape shape{16, 128, {28, 28}};
  const std::string plan =
      wp::ConvTraining<float, wp::nhwc>({128, 128, {3, 3}}, {.padding = 1}).describe(shape);
  INFO(plan);
  CHECK((mentions(plan, "forward: winograd") && mentions(plan, "input gradient: winograd") &&
         mentions(plan, "weight gradient: winograd")));
}

TEST_CASE("one operator trains on inputs of any size, with same padding too", "[training]") {
  test::Random random(4);
  for (const wp::Padding& padding : {wp::same_upper, wp::same_lower}) {
    const wp::ConvTraining<float, wp::nhwc> layer({6, 5, 4}, {.stride = 3, .padding = padding});
    for (Index size = 1; size < 12; ++size) {
      const Index total = std::max<Index>((size - 1) / 3 * 3 + 4 - size, 0);
      const Index before = padding == wp::same_upper ? total / 2 : total - total / 2;
      const test::Problem problem(
          {.inputs = 5, .outputs = 6, .axes = {{{}, {}, {size, 4, 3, 1, before, total - before}}}}, 1,
          random);
      test::Step<test::F32Nhwc> step(problem, problem.options(), random);
      step.layer = layer;
      step.check(random);
    }
  }
}

TEST_CASE("an empty batch has gradients of 0, and either gradient may be left out", "[training]") {
  const wp::ConvTraining<float, wp::nchw> layer({3, 2, {3, 3}});
  std::vector<float> dw(54, 7);
  std::vector<float> db(3, 7);
  const wp::Tensor<float, wp::nchw> x({0, 2, {9, 9}});
  const wp::Tensor<float, wp::nchw> dy({0, 3, {7, 7}});
  layer.backward_weights(x, dy, dw, db, {.accumulate = true});
  layer.backward_weights(x, dy, {}, db);
  CHECK((dw == std::vector<float>(54, 7) && db == std::vector<float>(3, 0)));
  layer.backward_weights(x, dy, dw);
  CHECK(dw == std::vector<float>(54, 0));
}

TEST_CASE("the workspace of training does not grow with the batch", "[training]") {
  for (const Index kernel : {1, 3}) {
    const wp::ConvTraining<float, wp::nhwc> layer({64, 64, {kernel, kernel}});
    CHECK(layer.workspace_bytes({1 << 20, 64, {56, 56}}) <= layer.workspace_bytes({256, 64, {56, 56}}));
  }
}

TEST_CASE("training refuses bad arguments, and writes nothing", "[training]") {
  using Training = wp::ConvTraining<float, wp::nhwc>;
  const wp::FilterShape shape{4, 2, {3, 3}};
  const auto refusal = [&](const wp::ConvOptions& options) {
    return test::error_from([&] { return Training(shape, options); });
  };
  CHECK(mentions(refusal({.padding_mode = wp::PaddingMode::reflect}), "only zeros"));
  CHECK(mentions(refusal({.activation = wp::relu()}), "no activation"));
  CHECK(mentions(refusal({.output_padding = 1}), "only a transposed layer"));
  CHECK(mentions(refusal({.groups = 3}), "groups"));
  CHECK(mentions(refusal({.stride = 3, .algorithm = wp::Algorithm::winograd}), "winograd needs"));

  const Training layer(shape);
  wp::Tensor<float, wp::nhwc> x({1, 2, {6, 6}}, 1.0F);
  wp::Tensor<float, wp::nhwc> y({1, 4, {4, 4}}, 1.0F);
  std::vector<float> weights(72, 1.0F);
  std::vector<float> three(3, 1.0F);
  std::vector<std::byte> small(10);
  const wp::Filters filters(weights, shape);
  const auto refuses = [](std::string_view why, const auto& call) {
    CHECK(mentions(test::error_from(call), why));
  };
  refuses("filters are", [&] { layer.forward({weights, {2, 4, {3, 3}}}, {}, x, y); });
  refuses("bias has 3", [&] { layer.forward(filters, three, x, y); });
  refuses("output has shape", [&] { layer.forward(filters, {}, x, y.view().crop({0, 0}, {3, 4})); });
  refuses("overlaps filters", [&] { layer.forward(filters, {}, x, {weights, y.shape()}); });
  refuses("workspace has 10", [&] { layer.forward(filters, {}, x, y, {.workspace = small}); });
  refuses("output_gradient has shape", [&] { layer.backward_input(filters, y.view().channels(0, 2), x); });
  refuses("workspace has 10", [&] { layer.backward_input(filters, y, x, {.workspace = small}); });
  refuses("weight_gradient has 3", [&] { layer.backward_weights(x, y, three); });
  refuses("bias_gradient has 3", [&] { layer.backward_weights(x, y, weights, three); });
  refuses("overlaps input", [&] { layer.backward_weights(x, y, {x.data(), 72}); });
  refuses("workspace has 10", [&] { layer.backward_weights(x, y, weights, {}, {.workspace = small}); });
  CHECK((weights == std::vector<float>(72, 1.0F) && test::flatten(x) == std::vector<double>(72, 1) &&
         test::flatten(y) == std::vector<double>(64, 1)));
}
