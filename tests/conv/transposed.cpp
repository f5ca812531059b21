// Transposed layers, against a scatter in f64.
#include "tests/conv/trial.hpp"

using test::Index;
using test::mentions;

namespace {

using Transposed = wp::TransposedConv<float, wp::nhwc>;

/// Two-dimensional, with the same window both ways.
test::Problem upsampling(reference::Layer layer, const reference::Axis& axis, test::Random& random) {
  layer.axes = {{{}, axis, axis}};
  layer.transposed = true;
  return {layer, 2, random};
}

}  // namespace

TEMPLATE_TEST_CASE("random transposed layers agree with the reference", "[transposed]", ALL_FORMATS) {
  test::Random random(test::seed_of<TestType>());
  Index by_winograd = 0;
  for (int i = 0; i < 40; ++i) {
    const test::Problem problem = test::random_transposed(random);
    wp::ConvOptions options =
        problem.options(wp::Algorithm::winograd, i % 4 == 0 ? random.between(2, 5) : wp::Extents());
    if (i % 2 == 1 || Transposed::check(problem.filters(), {}, options))
      options = problem.options(i % 4 == 1 ? wp::Algorithm::automatic : wp::Algorithm::direct);
    if (random.one_in(3)) options.typical_input.reset();
    const std::string ran = test::trial<wp::TransposedConv, TestType>(
        problem, options, test::Extras::any(problem, random), random);
    by_winograd += mentions(ran, "winograd") ? 1 : 0;
    if (options.algorithm == wp::Algorithm::direct) CHECK(!mentions(ran, "winograd"));
  }
  CHECK(by_winograd > 3);
}

TEMPLATE_TEST_CASE("each path of a transposed layer runs", "[transposed]", test::F32Nchw, test::F32Nhwc) {
  test::Random random(1);
  const auto ran = [&](const reference::Layer& layer, const reference::Axis& axis, wp::Algorithm algorithm,
                       const wp::Extents& tile = {}) {
    const test::Problem problem = upsampling(layer, axis, random);
    const wp::ConvOptions options = problem.options(algorithm, tile);
    test::trial<wp::TransposedConv, TestType>(problem, options, test::Extras::any(problem, random), random);
    return test::trial<wp::TransposedConv, TestType>(problem, options, {}, random);
  };
  using enum wp::Algorithm;
  const reference::Layer dense{.inputs = 9, .outputs = 32};
  CHECK(mentions(ran(dense, {11, 4, 2, 1, 1, 1}, winograd, 4), "winograd F(4x4, 2x2)"));
  CHECK(mentions(ran(dense, {11, 4, 2, 1, 1, 1}, direct), "direct"));
  CHECK(mentions(ran(dense, {11, 3, 1, 1, 1, 1}, winograd, 6), "winograd F(6x6, 3x3)"));
  CHECK(mentions(ran(dense, {11, 2, 2}, automatic), "direct"));
  CHECK(mentions(ran({.inputs = 2, .outputs = 260}, {3, 2, 3, 1, 0, 0, 2}, automatic), "direct"));
  CHECK(mentions(ran({.groups = 20}, {11, 4, 2, 1, 1, 1}, automatic), "direct depthwise"));
  const reference::Layer wide{.inputs = 130, .outputs = 70};  // blocks of outputs end inside a phase
  CHECK(mentions(ran(wide, {6, 4, 2, 1, 1, 1}, winograd), "winograd"));
  CHECK(mentions(ran(wide, {6, 2, 2}, automatic), "direct"));
  const std::string mixed = ran(dense, {11, 3, 2, 1, 1, 1, 1}, winograd);
  CHECK((mentions(mixed, "winograd") && mentions(mixed, "direct")));
}

TEST_CASE("same padding multiplies a transposed layer's size by the stride", "[transposed]") {
  test::Random random(2);
  const bool upper = GENERATE(true, false);
  struct Cropping {
    long kernel, stride, dilation, less, more;
  };
  // A kernel shorter than the stride leaves outputs to add, and they go at the end.
  for (const Cropping& crop :
       {Cropping{3, 2, 1, 0, 1}, {4, 2, 1, 1, 1}, {3, 2, 2, 1, 2}, {2, 2, 1, 0, 0}, {2, 5, 1, 0, -3}}) {
    const bool swapped = !upper && crop.more > 0;
    const test::Problem problem =
        upsampling({.inputs = 3, .outputs = 2},
                   {5, crop.kernel, crop.stride, crop.dilation, swapped ? crop.more : crop.less,
                    swapped ? crop.less : crop.more},
                   random);
    wp::ConvOptions options = problem.options();
    options.padding = upper ? wp::Padding(wp::same_upper) : wp::Padding(wp::same_lower);
    test::trial<wp::TransposedConv, test::F32Nhwc>(problem, options, {}, random);
    CHECK(Transposed(problem.filters(), options).output_shape(problem.shape()).spatial[0] == 5 * crop.stride);
  }
}

TEST_CASE("a transposed layer takes its filters in any order and type", "[transposed]") {
  test::Random random(3);
  auto problem = upsampling({.groups = GENERATE(1, 2), .inputs = 3, .outputs = 5}, {6, 3, 2}, random);
  for (float& weight : problem.weights) weight = static_cast<float>(wp::bf16(weight));
  const auto x = random.tensor<float, wp::nhwc>(problem.shape());
  const auto expected = Transposed(problem.filters(), problem.options())(x);
  for (const wp::FilterOrder order : {wp::FilterOrder::ohwi, wp::FilterOrder::hwio}) {
    const auto inputs = static_cast<std::size_t>(x.shape().channels);
    std::vector<wp::bf16> weights(problem.weights.size());
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const std::size_t input = i / 45;
      const std::size_t output = i / 9 % 5;
      const std::size_t tap = i % 9;
      weights[order == wp::FilterOrder::ohwi ? (input * 9 + tap) * 5 + output
                                             : (tap * 5 + output) * inputs + input] =
          wp::bf16(problem.weights[i]);
    }
    wp::FilterShape shape = problem.filter_shape();
    shape.order = order;
    CHECK(test::same_bits(Transposed(wp::Filters(weights, shape), problem.options())(x), expected));
  }
}

TEMPLATE_TEST_CASE("a wild pixel reaches only the outputs that it is scattered to", "[transposed][guard]",
                   test::F32Nchw, test::F32Nhwc) {
  test::Random random(4);
  const float wild = GENERATE(NAN, INFINITY, 1e30F, -99999.0F);
  for (const Index kernel : {3, 4, 6}) {
    const auto problem = upsampling({.inputs = 5, .outputs = 7}, {14, kernel, 2, 1, 1, 1}, random);
    const wp::TransposedConv<float, TestType::layout> up(problem.filters(), problem.bias,
                                                         problem.options(wp::Algorithm::winograd, 4));
    auto x = random.tensor<float, TestType::layout>(problem.shape());
    const auto clean = problem.exact(test::flatten(x));
    x(0, 2, 6, 7) = x(0, 4, 13, 0) = wild;
    auto exact = problem.exact(test::flatten(x));
    wp::PhaseTimes counts;
    auto got = test::flatten(up(x, {.times = &counts}));
    CHECK(counts.small_tiles + counts.direct_tiles > 0);
    CHECK(test::relative_error(got, exact) <= 1e-5);
    for (std::size_t i = 0; i < exact.size(); ++i)
      if (exact[i] != clean[i]) got[i] = exact[i] = 0;
    CHECK(test::relative_error(got, exact) <= 1e-5);
  }
}

TEST_CASE("a transposed layer obeys the cap on packed weights", "[transposed]") {
  test::Random random(5);
  const auto problem = upsampling({.inputs = 32, .outputs = 32}, {8, 5, 2}, random);
  wp::ConvOptions options = problem.options();
  options.typical_input = wp::Shape{1, 32, {48, 48}};
  std::vector<std::string> plans;
  while (!Transposed::check(problem.filters(), {}, options)) {
    const std::size_t bytes = Transposed(problem.filters(), options).packed_bytes();
    REQUIRE(bytes <= options.max_packed_bytes);
    plans.push_back(test::trial<wp::TransposedConv, test::F32Nhwc>(problem, options, {}, random));
    options.max_packed_bytes = bytes * 2 / 3;
  }
  REQUIRE(plans.size() > 2);
  CHECK(mentions(plans[1], "winograd"));
  CHECK(mentions(Transposed::check(problem.filters(), {}, options).value_or(""), "max_packed_bytes"));
}

TEST_CASE("a transposed layer does nothing for an empty batch", "[transposed]") {
  test::Random random(6);
  const auto problem = upsampling({.inputs = 3, .outputs = 4}, {5, GENERATE(1, 4), 2}, random);
  const Transposed up(problem.filters(), {.stride = 2, .padding = wp::same_upper});
  const wp::Tensor<float, wp::nhwc> x({0, 3, {5, 5}});
  CHECK(up(x).shape() == wp::Shape{0, 4, {10, 10}});
  CHECK(up.workspace_bytes(x.shape()) == 0);
}

TEST_CASE("a bad transposed layer is refused with the reason", "[transposed]") {
  const std::vector<float> weights(std::size_t{2} * 65 * 65);
  const auto refused = [&](const wp::FilterShape& shape, const wp::ConvOptions& options,
                           const wp::Values& bias = {}) {
    const wp::Filters filters(weights.data(), shape);
    std::string reason = test::error_from([&] { return Transposed(filters, bias, options); });
    CHECK(Transposed::check(filters, bias, options).value_or("") == reason);
    return reason;
  };
  const wp::FilterShape shape{.outputs = 3, .inputs = 4, .kernel = {2, 2}};
  const std::vector<float> three(3);
  CHECK(refused(shape, {.stride = 2, .output_padding = 1}, three).empty());
  CHECK(mentions(refused(shape, {.groups = 2}, three), "6 output channels"));
  CHECK(mentions(refused(shape, {.groups = 3}), "4 input channels"));
  CHECK(mentions(refused(shape, {.groups = 0}), "groups is 0"));
  CHECK(mentions(refused(shape, {.stride = 0}), "stride is 0"));
  CHECK(mentions(refused(shape, {.padding = -1}), "padding is -1"));
  CHECK(mentions(refused(shape, {.stride = 2, .output_padding = 2}), "output_padding is 2"));
  CHECK(mentions(refused(shape, {.output_padding = -1}), "output_padding is -1"));
  CHECK(mentions(refused(shape, {.output_padding = {0, 0, 0}}), "3 values"));
  CHECK(mentions(refused(shape, {.padding_mode = wp::PaddingMode::reflect}), "only zeros"));
  CHECK(mentions(refused(shape, {.input_activation = wp::prelu(three)}), "4 input channels"));
  CHECK(mentions(refused(shape, {.typical_input = wp::Shape{1, 3, {9, 9}}}), "3 channels"));
  CHECK(mentions(refused(shape, {.stride = 2, .algorithm = wp::Algorithm::winograd}), "kernel is 1x1"));
  CHECK(mentions(refused({1, 2, {65, 65}}, {.stride = 65, .groups = 2}), "too many phases"));
  CHECK(mentions(refused({0, 4, {2, 2}}, {}), "0 outputs"));
  CHECK(mentions(refused({3, 4}, {}), "kernel is missing"));
  CHECK(mentions(Transposed::check(wp::Filters(three, shape), {}).value_or(""), "48 weights"));
}

TEST_CASE("a bad call of a transposed layer is refused with the output untouched", "[transposed]") {
  test::Random random(7);
  const auto problem = upsampling({.inputs = 4, .outputs = 4}, {6, 4, 2, 1, 2, 2}, random);
  const Transposed up(problem.filters(), problem.options(wp::Algorithm::winograd));
  const auto x = random.tensor<float, wp::nhwc>(problem.shape());
  wp::Tensor<float, wp::nhwc> y(up.output_shape(x.shape()), 7);
  const auto refused = [&](wp::View<const float, wp::nhwc> input, const Transposed::Call& call = {}) {
    std::string reason = test::error_from([&] { up(input, y, call); });
    CHECK(up.check(input, y, call).value_or("") == reason);
    CHECK(std::count(y.begin(), y.end(), 7.0F) == y.size());
    return reason;
  };
  std::vector<std::byte> short_workspace(up.workspace_bytes(x.shape()) - 1);
  CHECK(mentions(refused(x.view().channels(0, 3)), "3 channels"));
  CHECK(mentions(refused(x.view().crop({0, 0}, {5, 6})), "output has shape"));
  CHECK(mentions(refused(x.view().crop({0, 0}, {1, 6})), "crops all"));
  CHECK(mentions(refused({y.data(), x.shape()}), "output overlaps input"));
  CHECK(mentions(refused(x, {.residual = x}), "residual has shape"));
  CHECK(mentions(refused(x, {.input_shift = problem.weights}), "input_shift has 256"));
  CHECK(mentions(refused(x, {.workspace = short_workspace}), "workspace has"));
  CHECK(mentions(test::error_from([&] { return up(x, {.accumulate = true}); }), "accumulate"));
}

TEST_CASE("a wide transposed layer takes a map on which the padding crops a whole phase", "[transposed]") {
  test::Random random(8);
  const auto problem = upsampling({.inputs = 256, .outputs = 256}, {1, 3, 2, 1, 1, 1}, random);
  wp::ConvOptions options = problem.options(wp::Algorithm::winograd);
  options.typical_input = wp::Shape{1, 256, {28, 28}};
  test::trial<wp::TransposedConv, test::F32Nhwc>(problem, options, {}, random);
}
