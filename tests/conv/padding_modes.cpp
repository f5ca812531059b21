// Reflect, replicate and circular padding, against convolution of a padded copy.
#include "tests/conv/trial.hpp"
#include "wino/stages.hpp"

using test::Index;
using test::mentions;

namespace {

constexpr std::array copying_modes{reference::Mode::reflect, reference::Mode::replicate,
                                   reference::Mode::circular};

/// Widens the input where the mode needs it.
test::Problem with_mode(test::Problem problem, reference::Mode mode) {
  problem.layer.mode = mode;
  for (reference::Axis& axis : problem.layer.axes)
    if (mode != reference::Mode::replicate)
      axis.input = std::max(axis.input,
                            std::max(axis.before, axis.after) + (mode == reference::Mode::reflect ? 1 : 0));
  return problem;
}

}  // namespace

TEMPLATE_TEST_CASE("random layers with a padding mode agree with the reference", "[padding]", ALL_FORMATS) {
  test::Random random(test::seed_of<TestType>());
  for (std::size_t i = 0; i < 18; ++i) {
    const bool winograd = i % 2 == 0;
    const auto problem = with_mode(test::random_problem(random, winograd), copying_modes.at(i % 3));
    const auto options = problem.options(winograd ? wp::Algorithm::winograd : wp::Algorithm::direct);
    test::trial<wp::Conv, TestType>(problem, options,
                                    i < 6 ? test::Extras{} : test::Extras::any(problem, random), random);
  }
}

TEMPLATE_TEST_CASE("each padding mode runs on each path", "[padding]", test::F32Nchw, test::F32Nhwc,
                   test::F16Nchw) {
  test::Random random(1);
  const Index channels = GENERATE(3, 16, 37);
  for (const reference::Mode mode : copying_modes) {
    const auto ran = [&](reference::Layer layer, Index kernel, Index stride, wp::Algorithm algorithm,
                         const wp::Extents& tile = {}) {
      layer.axes = {{{}, {8, kernel, stride, 1, 1, 2}, {19, kernel, stride, 1, 2, 1}}};
      layer.mode = mode;
      const test::Problem problem(layer, 2, random);
      return test::trial<wp::Conv, TestType>(problem, problem.options(algorithm, tile), {}, random);
    };
    using enum wp::Algorithm;
    const reference::Layer dense{.inputs = channels, .outputs = 5};
    CHECK(ran(dense, 3, 1, winograd, 2).starts_with("winograd F(2x2, 3x3)"));
    CHECK(ran(dense, 3, 1, winograd, 6).starts_with("winograd F(6x6, 3x3)"));
    CHECK(mentions(ran(dense, 7, 1, winograd, 4), "pieces"));
    for (const Index outputs : {5, 17})
      for (const auto& [kernel, stride] : {std::pair{3, 1}, {3, 2}, {1, 1}})
        CHECK(ran({.inputs = channels, .outputs = outputs}, kernel, stride, direct)
                  .starts_with(test::direct_plan<TestType>(outputs)));
    CHECK(ran({.groups = channels}, 3, 1, automatic).starts_with("direct depthwise"));
    CHECK(ran({.groups = channels}, 5, 2, automatic).starts_with("direct depthwise"));
  }
}

TEST_CASE("the widest padding of each mode works on the smallest maps", "[padding]") {
  test::Random random(2);
  const Index size = GENERATE(1, 2, 3);
  for (const reference::Mode mode : copying_modes) {
    const Index width = mode == reference::Mode::reflect    ? size - 1
                        : mode == reference::Mode::circular ? size
                                                            : 9;
    const reference::Axis axis{size, std::min<Index>(3, size + 2 * width), 1, 1, width, width};
    const test::Problem problem({.inputs = 9, .outputs = 8, .axes = {{{}, axis, axis}}, .mode = mode}, 2,
                                random);
    test::trial<wp::Conv, test::F32Nhwc>(problem, problem.options(wp::Algorithm::direct), {}, random);
    if (axis.kernel > 1)
      test::trial<wp::Conv, test::F32Nchw>(problem, problem.options(wp::Algorithm::winograd), {}, random);
  }
}

TEST_CASE("the stages pad and activate their input, and a NaN is copied with the padding",
          "[padding][stages]") {
  test::Random random(3);
  for (const reference::Mode mode : copying_modes) {
    const auto problem = with_mode(test::Problem::square(5, 6, 13, 20, 3, random), mode);
    wp::ConvOptions options = problem.options();
    options.input_activation = wp::relu();
    const wp::ConvStages<float, wp::nhwc> stages(problem.filter_shape(), problem.shape(), options);
    std::vector<std::byte> storage(stages.packed_bytes());
    std::vector<std::byte> workspace(stages.workspace_bytes());
    const auto weights = stages.transform_weights(problem.filters(), problem.bias, storage);
    auto x = random.tensor<float, wp::nhwc>(problem.shape());
    x(0, 1, 0, 1) = NAN;
    wp::Tensor<float, wp::nhwc> y(stages.output_shape());
    stages.transform_input(weights, x, workspace);
    stages.multiply(weights, workspace);
    stages.transform_output(weights, x, y, workspace);
    const test::Extras relu{.input_activation = test::activations({}).at(1)};
    CHECK(test::relative_error(test::flatten(y), relu.exact(problem, test::flatten(x), {}, {})) <= 1e-5);
  }
}

TEST_CASE("padding that a mode cannot give is refused with the output untouched", "[padding]") {
  const std::vector<float> weights(1);
  const wp::Filters filters(weights, {1, 1, 1});
  const wp::Tensor<float, wp::nchw> x({1, 1, 4}, 1);
  const auto refused = [&](wp::PaddingMode mode, Index before, Index after) {
    const wp::Conv<float, wp::nchw> conv(filters,
                                         {.padding = wp::Sides{before, after}, .padding_mode = mode});
    wp::Tensor<float, wp::nchw> y({1, 1, 4 + before + after}, 7);
    std::string reason = test::error_from([&] { conv(x, y); });
    CHECK(conv.check(x.shape()).value_or("") == reason);
    CHECK(std::count(y.begin(), y.end(), 7.0F) == (reason.empty() ? 0 : y.size()));
    return reason;
  };
  using enum wp::PaddingMode;
  CHECK(refused(reflect, 3, 3).empty());
  CHECK(mentions(refused(reflect, 4, 0), "allows 3"));
  CHECK(mentions(refused(reflect, 0, 4), "allows 3"));
  CHECK(refused(circular, 4, 4).empty());
  CHECK(mentions(refused(circular, 0, 5), "allows 4"));
  CHECK(refused(replicate, 50, 50).empty());
  CHECK(mentions(wp::Conv<float, wp::nchw>::check(filters, {}, {.output_padding = 1}).value_or(""),
                 "only a transposed"));
}
