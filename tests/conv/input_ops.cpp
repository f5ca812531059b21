// The scale, shift and activation of the input, and accumulation into the output.
#include "tests/conv/trial.hpp"

using test::Index;
using test::mentions;

TEMPLATE_TEST_CASE("random layers with fused operations agree with the reference", "[input]", ALL_FORMATS) {
  test::Random random(test::seed_of<TestType>() + 1000);
  for (int i = 0; i < 14; ++i) {
    const bool winograd = i % 2 == 0;
    const test::Problem problem = test::random_problem(random, winograd);
    const auto options = problem.options(winograd ? wp::Algorithm::winograd : wp::Algorithm::direct);
    test::trial<wp::Conv, TestType>(problem, options, test::Extras::any(problem, random), random);
  }
}

TEMPLATE_TEST_CASE("each path takes each operation on the input, and accumulates", "[input]", test::F32Nchw,
                   test::F32Nhwc, test::Bf16Nhwc) {
  test::Random random(1);
  const Index channels = GENERATE(3, 16, 21);
  const auto runs = [&](std::string_view path, reference::Layer layer, Index kernel,
                        wp::Algorithm algorithm) {
    const reference::Axis axis{7, kernel, 1, 1, kernel / 2, kernel / 2};
    layer.batch = 2;
    layer.axes = {{{}, axis, axis}};
    const test::Problem problem(layer, 2, random);
    std::vector<test::Extras> all{
        {.scale = random.values(channels)},
        {.shift = random.values(channels)},
        {.scale = random.values(2 * channels), .shift = random.values(channels)},
        {.shift = random.values(2 * channels)},
        {.accumulate = true},
        {.activation = test::activations({}).at(1), .residual = true, .accumulate = true}};
    // The sigmoid of 0 is not 0, so it shows whether padding comes afterwards.
    for (const auto& which : test::activations(random.values(channels)))
      all.push_back({.input_activation = which});
    for (const test::Extras& extras : all)
      CHECK(test::trial<wp::Conv, TestType>(problem, problem.options(algorithm), extras, random)
                .starts_with(path));
  };
  runs("winograd", {.inputs = channels, .outputs = 4}, 3, wp::Algorithm::winograd);
  for (const auto& [outputs, kernel] : {std::pair{4, 3}, {17, 3}, {16, 1}})
    runs(test::direct_plan<TestType>(outputs), {.inputs = channels, .outputs = outputs}, kernel,
         wp::Algorithm::direct);
  runs("direct depthwise", {.groups = channels}, 3, wp::Algorithm::automatic);
}

TEMPLATE_TEST_CASE("the guard sees the input after its operations", "[input][guard]", test::F32Nchw,
                   test::F32Nhwc) {
  test::Random random(2);
  const auto problem = test::Problem::square(5, 4, 18, 18, 3, random);
  wp::ConvOptions options = problem.options(wp::Algorithm::winograd, 6);
  const test::Extras extras{.input_activation = test::activations({}).at(1), .scale = {1, 1, -1, 1, 1}};
  options.input_activation = extras.input_activation.activation;
  const wp::Conv<float, TestType::layout> conv(problem.filters(), problem.bias, options);
  for (const float pixel : {1e30F, -1e30F, -INFINITY}) {
    auto x = random.tensor<float, TestType::layout>(problem.shape());
    x(0, 2, 9, 9) = pixel;
    wp::PhaseTimes counts;
    const auto y = conv(x, {.input_scale = extras.scale, .times = &counts});
    CHECK(test::relative_error(test::flatten(y), extras.exact(problem, test::flatten(x), {}, {})) <= 1e-5);
    CHECK((counts.small_tiles + counts.direct_tiles > 0) == (pixel < 0));
  }
}

TEST_CASE("bad operations on the input are refused with the output untouched", "[input]") {
  using Operator = wp::Conv<float, wp::nhwc>;
  test::Random random(3);
  const auto problem = test::Problem::square(4, 3, 8, 8, 3, random);
  const Operator conv(problem.filters());
  const auto x = random.tensor<float, wp::nhwc>({2, 4, {8, 8}});
  wp::Tensor<float, wp::nhwc> y(conv.output_shape(x.shape()), 7);
  const auto refused = [&](const Operator::Call& call) {
    std::string reason = test::error_from([&] { conv(x, y, call); });
    CHECK(conv.check(x, y, call).value_or("") == reason);
    CHECK(std::count(y.begin(), y.end(), 7.0F) == y.size());
    return reason;
  };
  const std::vector<float> three(3);
  CHECK(mentions(refused({.input_scale = three}), "input_scale has 3"));
  CHECK(mentions(refused({.input_shift = three}), "input_shift has 3"));
  CHECK(mentions(refused({.input_scale = {y.data(), 4}}), "output overlaps input_scale"));
  CHECK(mentions(refused({.input_shift = {y.data(), 8}}), "output overlaps input_shift"));
  CHECK(mentions(test::error_from([&] { return conv(x, {.accumulate = true}); }), "accumulate"));
  for (const wp::Activation& bad : {wp::prelu(three), wp::clamp(1, 0)})
    CHECK(mentions(Operator::check(problem.filters(), {}, {.input_activation = bad}).value_or(""),
                   "input_activation"));
}
