// Direct layers skip zero inputs, and give what the dense kernel gives.
#include "tests/conv/trial.hpp"

using test::Index;

namespace {

/// Wide enough for the skipping kernels of any instruction set, with a ragged end.
test::Problem wide_problem(test::Random& random) {
  const Index rank = random.pick({1, 2});
  reference::Layer layer{.batch = random.pick({1, 2}),
                         .groups = random.pick({1, 1, 2}),
                         .inputs = random.pick({64, 70, 150, 600}),
                         .outputs = random.pick({64, 77, 128, 200})};
  const Index kernel = layer.inputs < 100 ? random.pick({1, 2, 3}) : 1;
  for (Index i = 3 - rank; i < 3; ++i)
    layer.axes.at(static_cast<std::size_t>(i)) = {
        .input = random.between(3, 5), .kernel = kernel, .stride = random.pick({1, 2}), .before = kernel / 2};
  return {layer, rank, random};
}

template <class T, wp::Layout L>
wp::Tensor<T, L> mostly_zeros(const wp::Shape& shape, test::Random& random) {
  auto x = random.tensor<T, L>(shape);
  for (T& value : x) value = random.one_in(6) ? value : T(random.one_in(2) ? 0.0F : -0.0F);
  return x;
}

}  // namespace

TEMPLATE_TEST_CASE("skipping zeros gives the dense kernel's bits", "[conv][skipping]", ALL_FORMATS) {
  using T = typename TestType::Element;
  using Layer = wp::Conv<T, TestType::layout>;
  test::Random random(test::seed_of<TestType>());
  for (int i = 0; i < 8; ++i) {
    test::Problem problem = wide_problem(random);
    INFO(problem.text());
    wp::ConvOptions options = problem.options(wp::Algorithm::direct);
    options.activation = i % 2 == 0 ? wp::relu() : wp::leaky_relu();
    auto x = mostly_zeros<T, TestType::layout>(problem.shape(), random);
    if (i % 4 == 0) x.data()[random.between(0, x.size() - 1)] = T(i == 0 ? NAN : INFINITY);
    const Layer conv(problem.filters(), problem.bias, options);
    const auto skip = random.tensor<T, TestType::layout>(conv.output_shape(x.shape()));
    wp::PhaseTimes counts;
    auto y = skip;
    conv(x, y, {.residual = y, .times = &counts});
    CHECK((counts.sparse_boxes > 0 && counts.dense_boxes == 0));
    test::BackwardsPool pool{static_cast<int>(random.between(2, 9))};
    CHECK(test::relative_error(test::flatten(conv(x, {.residual = skip, .executor = pool})),
                               test::flatten(y)) == 0);

    // A weight that is not finite makes the layer dense, and its own filter's outputs NaN or infinite.
    problem.weights[0] = NAN;
    counts = {};
    const auto dense =
        Layer(problem.filters(), problem.bias, options)(x, {.residual = skip, .times = &counts});
    CHECK((counts.sparse_boxes == 0 && counts.dense_boxes > 0));
    const auto others = [](const auto& tensor) {
      return test::flatten(tensor.view().channels(1, tensor.shape().channels - 1));
    };
    CHECK(test::relative_error(others(y), others(dense)) == 0);
    CHECK(std::ranges::all_of(test::flatten(dense.view().channels(0, 1)),
                              [](double v) { return std::isnan(v); }));
  }
}

TEST_CASE("each box chooses from its own zeros", "[conv][skipping]") {
  test::Random random(1);
  const test::Problem problem({.batch = 2, .inputs = 64, .outputs = 128, .axes = {{{}, {}, {.input = 112}}}},
                              1, random);
  auto x = random.tensor<float, wp::nhwc>(problem.shape());
  const auto sparse = mostly_zeros<float, wp::nhwc>({1, 64, 112}, random);
  std::copy(sparse.begin(), sparse.end(), x.begin());
  wp::PhaseTimes counts;
  const auto y = wp::Conv<float, wp::nhwc>(problem.filters(), problem.bias)(x, {.times = &counts});
  CHECK((counts.sparse_boxes == 1 && counts.dense_boxes == 1));
  CHECK(test::relative_error(test::flatten(y), problem.exact(test::flatten(x))) <= 1e-5);
}

TEST_CASE("a transposed layer skips zeros too", "[conv][skipping]") {
  test::Random random(2);
  const reference::Axis axis{.input = 5, .kernel = 2, .stride = 2};
  const test::Problem problem({.inputs = 64, .outputs = 48, .axes = {{{}, axis, axis}}, .transposed = true},
                              2, random);
  const auto x = mostly_zeros<float, wp::nhwc>(problem.shape(), random);
  wp::PhaseTimes counts;
  const auto y = wp::TransposedConv<float, wp::nhwc>(problem.filters(), problem.bias, problem.options())(
      x, {.times = &counts});
  CHECK(counts.sparse_boxes > 0);
  CHECK(test::relative_error(test::flatten(y), problem.exact(test::flatten(x))) <= 1e-5);
}
