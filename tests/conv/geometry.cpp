// Seeded random layers of every rank, type and layout, against the f64 reference.
#include "tests/conv/problem.hpp"
#include "tests/support/catch.hpp"

using test::Index;

namespace {

/// Returns what ran.
template <class T, wp::Layout L>
std::string check_against_reference(const test::Problem& problem, const wp::ConvOptions& options,
                                    test::Random& random) {
  const wp::Conv<T, L> conv(problem.filters(), problem.bias, options);
  INFO(problem.text() << " by " << conv.describe(problem.shape()));
  const auto x = random.tensor<T, L>(problem.shape());
  wp::PhaseTimes counts;
  const auto y = conv(x, {.times = &counts});
  const bool winograd = conv.describe(x.shape()).starts_with("winograd");
  CHECK(winograd == (counts.tiles > 0));
  const auto exact = problem.exact(test::flatten(x));
  CHECK(test::relative_error(test::flatten(y), exact) <= test::error_bound<T>(exact));

  test::BackwardsPool pool{static_cast<int>(random.between(2, 64))};
  CHECK(test::same_bits(conv(x, {.executor = pool}), y));
  return winograd && counts.small_tiles + counts.direct_tiles == counts.tiles ? "turned away"
                                                                              : conv.describe(x.shape());
}

}  // namespace

TEMPLATE_TEST_CASE("random layers agree with the reference, for any number of workers", "[conv]",
                   ALL_FORMATS) {
  using T = typename TestType::Element;
  test::Random random(static_cast<unsigned>(wp::element_name<T>[1] + static_cast<int>(TestType::layout)));
  for (int i = 0; i < 20; ++i) {
    const test::Problem dense = test::random_problem(random, true);
    const wp::Extents tile = random.one_in(2) ? wp::Extents(random.between(2, 5)) : wp::Extents();
    check_against_reference<T, TestType::layout>(dense, dense.options(wp::Algorithm::winograd, tile), random);
    const test::Problem any = test::random_problem(random, false);
    check_against_reference<T, TestType::layout>(
        any, any.options(i % 4 == 0 ? wp::Algorithm::automatic : wp::Algorithm::direct), random);
  }
}

TEMPLATE_TEST_CASE("each path runs, and agrees with the reference", "[conv]", test::F32Nchw, test::F32Nhwc,
                   test::Bf16Nhwc) {
  test::Random random(9);
  const auto runs = [&](std::string_view path, const reference::Layer& layer, Index rank,
                        wp::Algorithm algorithm, const wp::Extents& tile = {}) {
    const test::Problem problem(layer, rank, random);
    const std::string ran = check_against_reference<typename TestType::Element, TestType::layout>(
        problem, problem.options(algorithm, tile), random);
    INFO(ran);
    CHECK(test::mentions(ran, path));
  };
  const auto square = [](Index kernel, Index stride = 1, Index dilation = 1) {
    const reference::Axis axis{19, kernel, stride, dilation, kernel / 2, kernel / 2};
    return std::array{reference::Axis{}, axis, axis};
  };
  using enum wp::Algorithm;
  runs("F(6x6, 3x3)", {.inputs = 70, .outputs = 70, .axes = square(3)}, 2, winograd, 6);
  runs("F(4x4, 3x3)", {.groups = 2, .inputs = 9, .outputs = 9, .axes = square(3, 1, 2)}, 2, winograd, 4);
  runs("F(5x5, 4x4) in 4 pieces", {.inputs = 40, .outputs = 40, .axes = square(7)}, 2, winograd, 5);
  runs("in 3 pieces", {.inputs = 9, .outputs = 9, .axes = {{{4, 3}, {9, 3}, {9, 3}}}}, 3, winograd, 4);
  // Long sums and tiny maps go across channels in either layout.
  const std::array<reference::Axis, 3> tiny{{{}, {2, 3, 1, 1, 1, 1}, {3, 3, 1, 1, 1, 1}}};
  for (const Index outputs : {5, 16, 70}) {
    runs(test::direct_plan<TestType>(outputs), {.inputs = 600, .outputs = outputs, .axes = square(1)}, 2,
         automatic);
    runs("direct,", {.batch = 3, .inputs = 500, .outputs = outputs, .axes = tiny}, 2, direct);
  }
  for (const Index outputs : {1, 2})
    runs("direct,", {.batch = 7, .inputs = 459, .outputs = outputs, .axes = tiny}, 2,
         direct);  // by dot products
  runs(test::direct_plan<TestType>(32), {.inputs = 3, .outputs = 32, .axes = square(7, 2)}, 2, direct);
  runs("direct", {.groups = 9, .inputs = 4, .outputs = 4, .axes = square(3)}, 2, direct);
  runs("direct,", {.batch = 5, .groups = 9, .inputs = 4, .outputs = 13, .axes = {{{}, {}, {2}}}}, 2, direct);
  for (const Index kernel : {2, 3, 5, 7})
    for (const Index stride : {1, 2, 3})
      runs("direct depthwise", {.groups = 35, .axes = square(kernel, stride)}, 2, automatic);
}

TEST_CASE("every tile handles every size of its last row and column", "[conv]") {
  test::Random random(1);
  for (const Index kernel : {3, 5, 7}) {
    for (Index tile = 2; tile <= 6; ++tile) {
      for (Index size = 1; size <= tile; ++size) {
        const auto problem = test::Problem::square(3, 5, size, 2 * tile + 1 - size, kernel, random);
        const std::string ran = check_against_reference<float, wp::nhwc>(
            problem, problem.options(wp::Algorithm::winograd, tile), random);
        if (size >= kernel) CHECK(ran.starts_with(wp::detail::concat("winograd F(", tile, "x", tile)));
      }
    }
  }
}

TEST_CASE("padding may be far wider than the kernel", "[conv]") {
  test::Random random(2);
  auto problem = test::Problem::square(4, 6, 5, 7, 3, random);
  for (reference::Axis& axis : std::span(problem.layer.axes).subspan(1)) axis.before = axis.after = 40;
  check_against_reference<float, wp::nchw>(problem, problem.options(wp::Algorithm::winograd), random);
  check_against_reference<float, wp::nhwc>(problem, problem.options(wp::Algorithm::direct), random);
}

TEST_CASE("the error bound holds at 2048 channels for every tile that is accepted", "[conv]") {
  test::Random random(3);
  for (const Index kernel : {3, 7}) {
    const auto problem = test::Problem::square(2048, 1, kernel == 3 ? 12 : 7, 12, kernel, random);
    const auto x = random.tensor<float, wp::nhwc>(problem.shape());
    const auto exact = problem.exact(test::flatten(x));
    for (Index tile = 4; tile <= 8; ++tile) {
      const wp::ConvOptions options = problem.options(wp::Algorithm::winograd, tile);
      const bool refused =
          wp::Conv<float, wp::nhwc>::check(problem.filters(), problem.bias, options).has_value();
      INFO("kernel " << kernel << ", tile " << tile);
      CHECK(refused == (tile > (kernel == 3 ? 6 : 5)));
      if (refused) continue;
      const wp::Conv<float, wp::nhwc> conv(problem.filters(), problem.bias, options);
      CHECK(test::relative_error(test::flatten(conv(x)), exact) <= 1e-5);
    }
  }
}

TEST_CASE("the error bound holds on maps smaller than the kernel", "[conv]") {
  test::Random random(7);
  for (int i = 0; i < 30; ++i) {
    const auto problem =
        test::Problem::square(256, 2, random.between(1, 2), random.between(1, 12), 7, random);
    check_against_reference<float, wp::nhwc>(problem, {.padding = 3, .algorithm = wp::Algorithm::winograd},
                                             random);
  }
}

TEST_CASE("long direct sums give the same bits from the tensor and from a padded copy", "[conv]") {
  test::Random random(8);
  for (const Index channels : {24, 128, 320}) {
    test::Problem problem({.inputs = channels,
                           .outputs = 4,
                           .axes = {{{}, {.input = 9, .kernel = 3}, {.input = 27, .kernel = 7}}}},
                          2, random);
    const auto x = random.tensor<float, wp::nhwc>(problem.shape());
    const auto run = [&](const wp::Padding& padding) {
      return wp::Conv<float, wp::nhwc>(problem.filters(),
                                       {.padding = padding, .algorithm = wp::Algorithm::direct})(x);
    };
    const auto padded = run(1);
    CHECK(test::flatten(padded.view().crop({1, 1}, {7, 21})) == test::flatten(run(0)));
  }
}

TEST_CASE("one operator takes any input size", "[conv]") {
  test::Random random(4);
  auto problem = test::Problem::square(16, 16, 1, 1, 3, random);
  const wp::Conv<float, wp::nchw> conv(problem.filters(), problem.bias, {.padding = 1});
  CHECK(test::mentions(conv.describe({1, 16, {56, 56}}), "winograd"));
  for (const Index width : {1, 7, 300}) {
    problem.layer.axes[2].input = width;
    const auto x = random.tensor<float, wp::nchw>(problem.shape());
    CHECK(test::relative_error(test::flatten(conv(x)), problem.exact(test::flatten(x))) <= 1e-5);
  }
  CHECK(conv(wp::View<const float, wp::nchw>(nullptr, {0, 16, {9, 9}})).shape() == wp::Shape{0, 16, {9, 9}});
}

TEMPLATE_TEST_CASE("slices of one buffer can be the input and the output", "[conv]", test::F32Nchw,
                   test::F32Nhwc, test::F16Nhwc) {
  using T = typename TestType::Element;
  test::Random random(5);
  for (const wp::Algorithm algorithm : {wp::Algorithm::winograd, wp::Algorithm::direct}) {
    auto problem = test::Problem::square(9, 11, 10, 13, 3, random);
    problem.layer.batch = 2;
    auto buffer = random.tensor<T, TestType::layout>({2, 23, {14, 17}});
    auto before = buffer;
    const auto output_of = [](auto& tensor) { return tensor.view().channels(10, 11).crop({3, 1}, {10, 13}); };
    const auto x = buffer.view().channels(1, 9).crop({1, 2}, {10, 13});
    const wp::Conv<T, TestType::layout> conv(problem.filters(), problem.bias, problem.options(algorithm));
    conv(x, output_of(buffer));
    const auto exact = problem.exact(test::flatten(x));
    CHECK(test::relative_error(test::flatten(output_of(buffer)), exact) <= test::error_bound<T>(exact));

    for (Index i = 0; i < Index{2} * 11 * 10 * 13; ++i) {
      const auto element = [i](const auto& view) -> T& {
        return view(i % 2, i / 2 % 11, i / 22 % 10, i / 220);
      };
      element(output_of(before)) = element(output_of(buffer));
    }
    CHECK(test::same_bits(buffer, before));  // nothing else was written
  }
}

TEST_CASE("weights may have any order and element type", "[conv]") {
  test::Random random(6);
  test::Problem problem({.groups = 2,
                         .inputs = 3,
                         .outputs = 5,
                         .axes = {{{}, {.input = 9, .kernel = 3}, {.input = 8, .kernel = 2}}}},
                        2, random);
  for (float& weight : problem.weights) weight = std::round(weight * 8) / 8;  // exact in every type
  std::vector<wp::f16> ohwi(problem.weights.size());
  std::vector<wp::bf16> hwio(problem.weights.size());
  for (std::size_t i = 0; i < problem.weights.size(); ++i) {
    const std::size_t tap = i % 6;
    const std::size_t input = i / 6 % 3;
    const std::size_t output = i / 18;
    ohwi[(output * 6 + tap) * 3 + input] = wp::f16(problem.weights[i]);
    hwio[(tap * 3 + input) * 10 + output] = wp::bf16(problem.weights[i]);
  }
  const auto x = random.tensor<float, wp::nhwc>(problem.shape());
  const auto run = [&](const wp::AnyFilters& filters) {
    return wp::Conv<float, wp::nhwc>(filters, problem.options(wp::Algorithm::winograd))(x);
  };
  const auto y = run(problem.filters());
  CHECK(test::same_bits(run(wp::Filters(ohwi, {10, 3, {3, 2}, wp::FilterOrder::ohwi})), y));
  CHECK(test::same_bits(run(wp::Filters(hwio.data(), {10, 3, {3, 2}, wp::FilterOrder::hwio})), y));
}
