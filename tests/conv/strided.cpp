// Strided layers by Winograd, and depthwise layers of every shape.
#include "tests/conv/trial.hpp"

using test::Index;

namespace {

/// Its width's kernel is longer than its stride, so Winograd applies.
test::Problem strided_problem(test::Random& random) {
  const Index rank = random.pick({1, 2, 2, 2, 3});
  reference::Layer layer{.batch = random.pick({1, 2}),
                         .groups = random.pick({1, 1, 2}),
                         .inputs = random.pick({1, 3, 3, 8, 17, rank < 3 ? 70 : 4}),
                         .outputs = random.pick({3, 8, 19})};
  for (Index i = 3 - rank; i < 3; ++i) {
    reference::Axis& axis = layer.axes.at(static_cast<std::size_t>(i));
    axis.stride = i == 2 ? random.pick({2, 2, 3, 4}) : random.pick({1, 2, 2});
    axis.kernel = i == 2 ? axis.stride + random.pick({1, 1, 2, 4, 5, rank == 1 ? 19 : 1})
                         : random.pick({1, 2, 3, rank < 3 ? 7 : 3});
    axis.dilation = random.pick({1, 1, 1, 2});
    axis.before = random.between(0, axis.kernel / 2);
    axis.after = random.between(0, axis.kernel / 2);
    axis.input = (axis.kernel - 1) * axis.dilation + 1 + random.between(0, rank == 1 ? 150 : i == 0 ? 3 : 24);
  }
  return {layer, rank, random};
}

test::Problem depthwise_problem(test::Random& random) {
  const Index rank = random.pick({1, 2, 2, 3});
  reference::Layer layer{.batch = random.pick({1, 2}),
                         .groups = random.pick({3, 16, 35, rank < 3 ? 200 : 8})};
  for (Index i = 3 - rank; i < 3; ++i) {
    reference::Axis& axis = layer.axes.at(static_cast<std::size_t>(i));
    axis.kernel = i == 2 ? random.pick({1, 3, 3, 4, 5, 7, 9}) : random.pick({1, 3});
    axis.stride = random.pick({1, 1, 2, 2, 3});
    axis.dilation = random.pick({1, 1, 1, 2, i == 2 ? 9 : 1});
    axis.before = random.between(0, axis.kernel);
    axis.after = random.between(0, axis.kernel);
    axis.input = std::max<Index>((axis.kernel - 1) * axis.dilation + 1 - axis.before - axis.after, 1) +
                 random.between(0, i == 2 ? 30 : 4);
  }
  return {layer, rank, random};
}

}  // namespace

TEMPLATE_TEST_CASE("strided layers by Winograd agree with the reference", "[conv][strided]", ALL_FORMATS) {
  test::Random random(test::seed_of<TestType>());
  Index by_winograd = 0;
  for (int i = 0; i < 16; ++i) {
    const test::Problem problem = strided_problem(random);
    const wp::Extents tile = random.one_in(2) ? wp::Extents(random.between(2, 5)) : wp::Extents();
    const std::string ran = test::trial<wp::Conv, TestType>(
        problem, problem.options(wp::Algorithm::winograd, tile), test::Extras::any(problem, random), random);
    by_winograd += ran.starts_with("winograd") ? 1 : 0;
  }
  CHECK(by_winograd >= 12);
}

TEMPLATE_TEST_CASE("under a stride, NaNs and windows of zeros are where direct convolution has them",
                   "[guard][strided]", test::F32Nchw, test::F32Nhwc) {
  using Layer = wp::Conv<float, TestType::layout>;
  test::Random random(test::seed_of<TestType>());
  for (int i = 0; i < 30; ++i) {
    const test::Problem problem = strided_problem(random);
    INFO(problem.text());
    wp::Tensor<float, TestType::layout> x(problem.shape(), 0);
    for (const float value : {1.0F, -2.0F, 3.0F, i % 2 == 0 ? NAN : 1.0F})
      x.data()[random.between(0, x.size() - 1)] = value;
    x.data()[x.size() - 1] = i % 3 == 0 ? INFINITY : 0;  // which may lie past the last window
    const auto got = test::flatten(Layer(problem.filters(), problem.options(wp::Algorithm::winograd))(x));
    const auto want = test::flatten(Layer(problem.filters(), problem.options(wp::Algorithm::direct))(x));
    CHECK(test::relative_error(got, want) <= 1e-4);
    CHECK(std::ranges::equal(got, want, [](double a, double b) { return b != 0 || a == 0; }));
  }
}

TEST_CASE("the planner takes Winograd for a wide strided layer, but not after a ReLU on a small map",
          "[strided]") {
  const std::vector<float> weights(std::size_t{256} * 256 * 9);
  const auto plan = [&](Index size, const wp::Activation& activation) {
    const wp::Shape shape{1, 256, {size, size}};
    return wp::Conv<float, wp::nhwc>(
               wp::Filters(weights, {256, 256, {3, 3}}),
               {.stride = 2, .padding = 1, .activation = activation, .typical_input = shape})
        .describe(shape);
  };
  CHECK(test::mentions(plan(104, wp::silu()), "2x2) in 4 pieces"));
  CHECK(plan(8, wp::relu()).starts_with("direct"));
}

TEMPLATE_TEST_CASE("depthwise layers agree with the reference", "[conv][depthwise]", ALL_FORMATS) {
  test::Random random(test::seed_of<TestType>());
  for (int i = 0; i < 24; ++i) {
    const test::Problem problem = depthwise_problem(random);
    test::Extras extras = test::Extras::any(problem, random);
    if (i % 2 == 0) {  // so that f32 NHWC is read in place
      extras.input_activation = test::activations({}).front();
      extras.scale = extras.shift = {};
    }
    CHECK(test::trial<wp::Conv, TestType>(problem, problem.options(), extras, random)
              .starts_with("direct depthwise"));
  }
}

TEST_CASE("an infinite depthwise weight over padding gives NaN", "[conv][depthwise]") {
  std::vector<float> weights(std::size_t{16} * 3, 1);
  weights[0] = INFINITY;
  const wp::Tensor<float, wp::nhwc> x({1, 16, 9}, 1);
  const auto y = wp::Conv<float, wp::nhwc>(wp::Filters(weights, {16, 1, 3}), {.padding = 1, .groups = 16})(x);
  CHECK(std::isnan(y(0, 0, 0)));
  CHECK(y(0, 0, 1) == INFINITY);
  CHECK(y(0, 1, 0) == 2);
}
