// 16-bit arithmetic: bf16 by default, and f16 on request. Where the processor lacks it, f32 must pass the
// same.
#include "tests/conv/trial.hpp"

using test::Index;
using test::mentions;

namespace {

template <class T>
constexpr bool is_available = wp::detail::has_narrow_arithmetic<T>;

/// With filters and options that allow the format's own arithmetic.
template <class Format>
wp::ConvOptions allow_narrow(test::Problem& problem, wp::Algorithm algorithm = wp::Algorithm::direct) {
  wp::ConvOptions options = problem.options(algorithm);
  options.f16_arithmetic = true;
  if (std::same_as<typename Format::Element, wp::bf16>) problem.round_to_bf16();
  return options;
}

/// A layer on an input that a test may change.
template <class T>
struct Scene {
  using Format = test::Format<T, wp::nhwc>;

  test::Problem problem;
  wp::Tensor<T, wp::nhwc> x;

  Scene(const reference::Layer& layer, test::Random& random)
      : problem(layer, 2, random), x(random.tensor<T, wp::nhwc>(problem.shape())) {
    std::fill(problem.bias.begin(), problem.bias.end(), 0.0F);
  }

  void scale(float inputs, float weights) {
    for (T& value : x) value = T(static_cast<float>(value) * inputs);
    for (float& weight : problem.weights) weight *= weights;
  }

  /// Checks the bound, and that workers change no bit.
  wp::PhaseTimes check() {
    const wp::ConvOptions options = allow_narrow<Format>(problem);
    const wp::Conv<T, wp::nhwc> conv(problem.any_filters(), problem.bias, options);
    wp::PhaseTimes counts;
    const auto y = conv(x, {.times = &counts});
    const auto exact = problem.exact(test::flatten(x));
    const bool asked = std::same_as<T, wp::f16> && is_available<T>;
    CHECK(test::relative_error(test::flatten(y), exact) <=
          (asked ? test::f16_arithmetic_bound : test::error_bound<T>(exact)));
    test::BackwardsPool pool{7};
    CHECK(test::relative_error(test::flatten(conv(x, {.executor = pool})), test::flatten(y)) == 0);
    return counts;
  }
};

const reference::Layer pointwise{.batch = 2, .inputs = 128, .outputs = 72, .axes = {{{}, {9}, {13}}}};
const reference::Layer depthwise{.groups = 64, .axes = {{{}, {19, 3, 1, 1, 1, 1}, {30, 3, 1, 1, 1, 1}}}};

bool fell_back(const wp::PhaseTimes& counts) { return counts.dense_boxes + counts.sparse_boxes > 0; }

}  // namespace

TEMPLATE_TEST_CASE("random layers in 16-bit arithmetic agree with the reference", "[narrow]", test::F16Nchw,
                   test::F16Nhwc, test::Bf16Nchw, test::Bf16Nhwc) {
  test::Random random(test::seed_of<TestType>());
  Index narrow = 0;
  for (int i = 0; i < 24; ++i) {
    reference::Layer layer{.batch = random.between(1, 2),
                           .groups = random.pick({1, 1, 2}),
                           .inputs = random.pick({32, 33, 46, 64, 100}),
                           .outputs = random.pick({24, 37, 64, 70}),
                           .transposed = i % 4 == 3};
    for (std::size_t axis = 1; axis < 3; ++axis) {
      const Index kernel = random.pick({1, 1, 2, 3});
      layer.axes.at(axis) = {random.between(3, 8),          kernel,
                             random.pick({1, 1, 2}),        1,
                             random.between(0, kernel / 2), random.between(0, kernel / 2)};
    }
    test::Problem problem(layer, 2, random);
    const wp::ConvOptions options = allow_narrow<TestType>(problem);
    test::Extras extras = test::Extras::any(problem, random);
    if (i % 6 != 0)
      extras = {.activation = extras.activation, .residual = i % 5 == 0, .margin = extras.margin};
    const std::string ran = layer.transposed
                                ? test::trial<wp::TransposedConv, TestType>(problem, options, extras, random)
                                : test::trial<wp::Conv, TestType>(problem, options, extras, random);
    narrow += mentions(ran, "16 arithmetic") ? 1 : 0;
  }
  CHECK((is_available<typename TestType::Element> ? narrow >= 8 : narrow == 0));
}

TEST_CASE("depthwise layers in f16 arithmetic agree with the reference", "[narrow]") {
  test::Random random(1);
  for (int i = 0; i < 16; ++i) {
    const Index kernel = random.pick({2, 3, 3, 5, 7});
    const reference::Axis axis{random.between(7, 20), kernel, random.pick({1, 1, 2, 3}), 1, kernel / 2,
                               random.between(0, 2)};
    test::Problem problem({.groups = 16 * random.pick({1, 3, 9}), .axes = {{{}, axis, axis}}}, 2, random);
    test::Extras extras = test::Extras::any(problem, random);
    if (i % 8 != 0) extras = {.activation = extras.activation, .residual = i % 5 == 0, .margin = i % 3};
    const std::string ran =
        test::trial<wp::Conv, test::F16Nhwc>(problem, allow_narrow<test::F16Nhwc>(problem), extras, random);
    if (i % 8 != 0) CHECK(mentions(ran, "depthwise in f16") == is_available<wp::f16>);
  }
}

TEMPLATE_TEST_CASE("16-bit arithmetic keeps its bound at 2048 channels, on 16-bit weights", "[narrow]",
                   wp::f16, wp::bf16) {
  test::Random random(2);
  Scene<TestType> scene({.inputs = 2048, .outputs = 64, .axes = {{{}, {3}, {4}}}}, random);
  if (GENERATE(false, true)) {  // sums that only grow
    for (TestType& value : scene.x) value = TestType(std::abs(static_cast<float>(value)));
    for (float& weight : scene.problem.weights) weight = std::abs(weight);
  }
  const wp::PhaseTimes counts = scene.check();
  CHECK((counts.narrow_boxes > 0 && !fell_back(counts)) == is_available<TestType>);
  const wp::ConvOptions options = allow_narrow<test::Format<TestType, wp::nhwc>>(scene.problem);
  const wp::Conv<TestType, wp::nhwc> conv(scene.problem.any_filters(), options);
  if (is_available<TestType>) CHECK(conv.packed_bytes() < scene.problem.weights.size() * 21 / 10);
}

TEST_CASE("f32 filters, and f16 tensors without the option, keep f32 arithmetic", "[narrow]") {
  test::Random random(3);
  const test::Problem problem(pointwise, 2, random);
  const std::vector<wp::f16> halves(problem.weights.begin(), problem.weights.end());
  const wp::ConvOptions asked{.f16_arithmetic = true};
  CHECK(!mentions(wp::Conv<wp::bf16, wp::nhwc>(problem.filters(), asked).describe(problem.shape()),
                  "arithmetic"));
  CHECK(
      !mentions(wp::Conv<float, wp::nhwc>(problem.filters(), asked).describe(problem.shape()), "arithmetic"));
  CHECK(!mentions(
      wp::Conv<wp::f16, wp::nhwc>(wp::Filters(halves, problem.filter_shape())).describe(problem.shape()),
      "arithmetic"));
}

TEST_CASE("bf16 arithmetic loses nothing at the ends of the range", "[narrow]") {
  test::Random random(4);
  for (const auto& [inputs, weights] :
       {std::pair{1e-39F, 1e6F}, {1e-30F, 1e-8F}, {1e6F, 1e-39F}, {1e35F, 1.0F}}) {
    Scene<wp::bf16> scene(pointwise, random);
    scene.scale(inputs, weights);
    CHECK(fell_back(scene.check()));
  }
  Scene<wp::bf16> scene(pointwise, random);
  scene.x(0, 5, 1, 2) = wp::bf16(1e-40F);
  scene.x(1, 9, 8, 12) = wp::bf16(INFINITY);
  scene.x(1, 127, 0, 0) = wp::bf16(NAN);
  const wp::PhaseTimes counts = scene.check();
  CHECK((fell_back(counts) && (counts.narrow_boxes > 0) == is_available<wp::bf16>));
}

TEST_CASE("f16 arithmetic neither overflows nor underflows on the way", "[narrow]") {
  test::Random random(5);
  for (const reference::Layer& layer : {pointwise, depthwise}) {
    for (const auto& [inputs, weights] :
         {std::pair{1e4F, 1e-2F}, {1e-4F, 1e5F}, {1e3F, 1e-6F}, {1e-2F, 1e4F}}) {
      INFO(inputs << " times " << weights);
      Scene<wp::f16> scene(layer, random);
      scene.scale(inputs, weights);
      CHECK((scene.check().narrow_boxes > 0) == is_available<wp::f16>);
    }
    Scene<wp::f16> scene(layer, random);
    scene.x(0, 5, 1, 2) = wp::f16(-INFINITY);
    scene.x(0, 63, 8, 12) = wp::f16(NAN);
    scene.x(0, 9, 4, 4) = wp::f16(-9999.0F);
    scene.check();
    scene.problem.weights[7] = INFINITY;
    scene.x(0, 5, 1, 2) = wp::f16(0.0F);
    if (layer.groups == 1) CHECK(scene.check().narrow_boxes == 0);
  }
}

TEST_CASE("f16 sums finish with the same bits in registers and in f32", "[narrow]") {
  test::Random random(6);
  for (const reference::Layer& layer : {pointwise, depthwise}) {
    test::Problem problem(layer, 2, random);
    wp::ConvOptions options = allow_narrow<test::F16Nhwc>(problem);
    options.activation = wp::clamp(-0.3F, 6.1F);
    const wp::Conv<wp::f16, wp::nhwc> conv(problem.filters(), problem.bias, options);
    const auto x = random.tensor<wp::f16, wp::nhwc>(problem.shape());
    const wp::Tensor<wp::f16, wp::nhwc> zeros(conv.output_shape(x.shape()), wp::f16(0.0F));
    CHECK(test::flatten(conv(x)) == test::flatten(conv(x, {.residual = zeros})));
  }
}
