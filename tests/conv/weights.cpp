// How weights are kept: packed for a tile, compact, or in 16 bits. And which plan a call takes from them.
#include "tests/conv/trial.hpp"
#include "wino/stages.hpp"

using test::Index;

namespace {

using F32Conv = wp::Conv<float, wp::nhwc>;

std::size_t source_bytes(const test::Problem& problem) { return problem.weights.size() * sizeof(float); }

/// The least that forced Winograd can be packed in, which is compact.
wp::ConvOptions compact_options(const test::Problem& problem, const wp::Extents& tile = {}) {
  wp::ConvOptions options = problem.options(wp::Algorithm::winograd, tile);
  options.max_packed_bytes = 1;
  const std::string refusal = F32Conv::check(problem.filters(), problem.bias, options).value_or("");
  options.max_packed_bytes = std::stoull(refusal.substr(refusal.rfind(' ')));
  return options;
}

}  // namespace

TEMPLATE_TEST_CASE("compact weights agree with the reference", "[conv][weights]", test::F32Nchw,
                   test::F32Nhwc, test::Bf16Nhwc) {
  test::Random random(test::seed_of<TestType>());
  Index compact = 0;
  for (int i = 0; i < 10; ++i) {
    const test::Problem problem =
        i == 0 ? test::Problem::square(530, 70, 5, 6, 3, random) : test::random_problem(random, true);
    const std::string ran =
        test::trial<wp::Conv, TestType>(problem, compact_options(problem, i == 0 ? 4 : 3), {}, random);
    compact += test::mentions(ran, "on compact weights") ? 1 : 0;
  }
  CHECK(compact >= 8);
}

TEST_CASE("a cap of 1.1 times the source still gives Winograd on a wide layer", "[conv][weights]") {
  test::Random random(1);
  const auto problem = test::Problem::square(256, 256, 56, 56, 3, random);
  wp::ConvOptions options = problem.options();
  options.max_packed_bytes = source_bytes(problem) * 11 / 10;
  const F32Conv conv(problem.filters(), options);
  CHECK(conv.packed_bytes() <= options.max_packed_bytes);
  CHECK(test::mentions(conv.describe(problem.shape()), "on compact weights"));
}

TEST_CASE("compact weights keep the guard, and the stages' bits", "[guard][weights]") {
  test::Random random(2);
  auto problem = test::Problem::square(GENERATE(8, 530), 40, 6, 12, 3, random);
  const Index inputs = problem.layer.inputs;
  for (Index i = 0; i < 40 * inputs * 9; ++i)  // each filter reads one of two channels
    if (i / 9 % inputs != i / 9 / inputs % 2) problem.weights[static_cast<std::size_t>(i)] = 0;
  auto x = random.tensor<float, wp::nhwc>(problem.shape());
  for (Index i = 0; i < x.size(); i += inputs) x.data()[i] *= 1e6F;
  x(0, 1, 2, 2) = 1e6F;
  const wp::ConvOptions options = compact_options(problem, 6);
  wp::PhaseTimes counts;
  const auto y = F32Conv(problem.filters(), options)(x, {.times = &counts});
  CHECK((counts.tiles == 2 && counts.small_tiles + counts.direct_tiles == 1));

  const wp::ConvStages<float, wp::nhwc> stages(problem.filter_shape(), x.shape(), options);
  std::vector<std::byte> storage(stages.packed_bytes());
  std::vector<std::byte> workspace(stages.workspace_bytes());
  const wp::PackedWeights weights = stages.transform_weights(problem.filters(), {}, storage);
  wp::Tensor<float, wp::nhwc> staged(y.shape());
  stages.transform_input(weights, x, workspace);
  stages.multiply(weights, workspace, wp::Range{9, stages.gemms()});
  stages.multiply(weights, workspace, wp::Range{0, 9});
  stages.transform_output(weights, x, staged, workspace);
  CHECK(test::same_bits(staged, y));
}

TEMPLATE_TEST_CASE("16-bit filters stay 16-bit, and give the bits of their f32 copy", "[conv][weights]",
                   wp::f16, wp::bf16) {
  test::Random random(3);
  for (int i = 0; i < 16; ++i) {
    test::Problem problem = i < 4 ? test::Problem::square(150, 200, 4, 5, i < 2 ? 1 : 3, random)
                                  : test::random_problem(random, i % 2 == 0);
    INFO(problem.text());
    const std::vector<TestType> halves(problem.weights.begin(), problem.weights.end());
    std::ranges::transform(halves, problem.weights.begin(), [](TestType w) { return static_cast<float>(w); });
    auto x = random.tensor<float, wp::nhwc>(problem.shape());
    for (float& value : x) value = i % 2 == 1 && !random.one_in(6) ? 0 : value;  // for the skipping kernel
    x.data()[0] = i % 4 == 2 ? INFINITY : 1;                                     // for the fallback
    const wp::ConvOptions options = i > 1 && i % 2 == 0 ? problem.options(wp::Algorithm::winograd, 2)
                                                        : problem.options(wp::Algorithm::direct);
    const F32Conv narrow(wp::Filters(halves, problem.filter_shape()), options);
    const F32Conv wide(problem.filters(), options);
    CHECK(narrow.describe(x.shape()) == wide.describe(x.shape()));
    CHECK(test::relative_error(test::flatten(narrow(x)), test::flatten(wide(x))) == 0);
    if (i < 2) CHECK(narrow.packed_bytes() < source_bytes(problem) * 6 / 10);
  }
}

TEST_CASE("without a hint, a call takes the tile for its map, and an image's bits do not depend on its batch",
          "[conv][weights]") {
  test::Random random(4);
  auto problem = test::Problem::square(192, 192, 1, 1, 3, random);
  const F32Conv conv(problem.filters(), problem.bias, {.padding = 1});
  const std::string packed = conv.describe({1, 192, {56, 56}});
  CHECK(packed.starts_with("winograd"));
  for (const Index size : {2, 7, 9}) {
    problem.layer.axes[1].input = problem.layer.axes[2].input = size;
    INFO(size << " by " << conv.describe(problem.shape()));
    CHECK(conv.describe(problem.shape()) != packed);
    const auto batch = random.tensor<float, wp::nhwc>({5, 192, {size, size}});
    const wp::View<const float, wp::nhwc> last(&batch(4, 0, 0, 0), problem.shape());
    const auto alone = conv(last);
    CHECK(test::relative_error(test::flatten(alone), problem.exact(test::flatten(last))) <= 1e-5);
    test::BackwardsPool pool{3};
    const auto together = conv(batch, {.executor = pool});
    CHECK(std::equal(alone.begin(), alone.end(), &together(4, 0, 0, 0)));
  }
  CHECK(conv.describe({1, 192, {9, 9}}).starts_with("winograd"));
}

TEMPLATE_TEST_CASE("any operator gives an image the same bits in any batch", "[conv][weights]", test::F32Nchw,
                   test::F32Nhwc) {
  test::Random random(5);
  for (int i = 0; i < 24; ++i) {
    test::Problem problem = test::random_problem(random, i % 2 == 0);
    problem.layer.batch = 1;
    INFO(problem.text());
    const wp::Conv<float, TestType::layout> conv(
        problem.filters(), problem.bias,
        problem.options(i % 2 == 0 ? wp::Algorithm::winograd : wp::Algorithm::automatic));
    const wp::Shape one = problem.shape();
    auto batch = random.tensor<float, TestType::layout>({3, one.channels, one.spatial});
    batch.data()[random.between(0, batch.size() - 1)] = 1e9F;
    const auto alone = conv(wp::View<const float, TestType::layout>(batch.data() + one.size(), one));
    CHECK(std::equal(alone.begin(), alone.end(), conv(batch).begin() + alone.size()));
  }
}

TEST_CASE("small tiles inside tiles of odd width give the same bits wherever a block ends",
          "[guard][weights]") {
  test::Random random(6);
  const auto problem = test::Problem::square(64, 64, 35, 35, 3, random);
  const F32Conv conv(problem.filters(), problem.options(wp::Algorithm::winograd, 5));
  auto x = random.tensor<float, wp::nhwc>(problem.shape());
  for (Index y = 2; y < 35; y += 5)
    for (Index column = 2; column < 35; column += 5) x(0, 0, y, column) = 1e6F;
  wp::PhaseTimes counts;
  const auto alone = conv(x, {.times = &counts});
  CHECK(counts.small_tiles > 0);
  for (const int workers : {2, 3, 4}) {
    test::BackwardsPool pool{workers};
    CHECK(test::same_bits(conv(x, {.executor = pool}), alone));
  }
}
