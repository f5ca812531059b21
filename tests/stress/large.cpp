// Sizes past what 32-bit indices and f32 positions can hold. This needs 5 GiB, so it runs only on request.
#include "tests/conv/gradient_reference.hpp"
#include "tests/conv/problem.hpp"
#include "tests/stress/operations.hpp"
#include "tests/support/catch.hpp"
#include "tools/common/gradients.hpp"
#include "tools/common/threads.hpp"

using test::Index;

TEMPLATE_TEST_CASE("over 2^31 elements, along an axis of over 2^24", "[.large]", test::Bf16Nhwc,
                   test::Bf16Nchw) {
  using Tensor = wp::Tensor<wp::bf16, TestType::layout>;
  using Conv = wp::Conv<wp::bf16, TestType::layout>;
  constexpr Index length = (Index{1} << 25) + 1001;
  constexpr Index channels = 64;
  const auto signal = [](Index i) { return static_cast<float>(i < length ? i % 61 + 1 : 0); };
  const auto count_wrong = [](Index size, const auto& is_right) {
    Index wrong = 0;
    for (Index i = size - 1; i >= 0; i -= i > size - 2000 ? 1 : 9973) wrong += is_right(i) ? 0 : 1;
    return wrong;
  };
  const wp::Executor executor = tools::executor(4);
  Tensor x({1, 1, length});
  for (Index i = 0; i < length; ++i) x.data()[i] = wp::bf16(signal(i));

  // Direct convolution writes the large tensor: each channel is the signal, and the last is twice that.
  std::vector<float> copy(channels, 1);
  copy.back() = 2;
  const Tensor large = Conv(wp::Filters(copy, {channels, 1, 1}))(x, {.executor = executor});
  REQUIRE(large.size() > Index{1} << 31);
  CHECK(count_wrong(length, [&](Index i) {
          return static_cast<float>(large(0, channels - 1, i)) == 2 * signal(i);
        }) == 0);

  // Winograd reads it: the one weight picks the last channel's next value.
  std::vector<float> shift(channels * 3, 0);
  shift.back() = 1;
  const Tensor shifted =
      Conv(wp::Filters(shift, {1, channels, 3}), {.padding = 1, .tile = 4})(large, {.executor = executor});
  CHECK(count_wrong(length - 1,
                    [&](Index i) { return static_cast<float>(shifted(0, 0, i)) == 2 * signal(i + 1); }) == 0);

  // So does pooling, whose windows each hold one period.
  const wp::PoolOptions options{.kind = wp::PoolKind::max, .kernel = 61};
  const wp::Pool<wp::bf16, TestType::layout> pool(options);
  wp::Argmax argmax(options, large.shape());
  const Tensor peaks = pool(large, {.executor = executor});
  CHECK(test::same_bits(pool(large, {.argmax = argmax, .executor = executor}), peaks));
  const auto indices = pool.indices(argmax);
  CHECK(count_wrong(length / 61, [&](Index i) {
          return static_cast<float>(peaks(0, channels - 1, i)) == 122 &&
                 indices(0, channels - 1, i) == 61 * i + 60;
        }) == 0);
}

TEMPLATE_TEST_CASE("scratch stops growing once an input is large", "[memory]", test::F32Nhwc, test::F32Nchw) {
  const std::vector<float> weights(std::size_t{16} * 16 * 9);
  const wp::Conv<float, TestType::layout> conv(wp::Filters(weights, {16, 16, {3, 3}}));
  const wp::Pool<float, TestType::layout> pool({.kind = wp::PoolKind::max, .kernel = 7, .stride = 1});
  const wp::Shape large{8, 16, {1000, 1000}};
  const wp::Shape larger{80, 16, {10'000, 10'000}};
  CHECK(conv.workspace_bytes(larger) <= 2 * conv.workspace_bytes(large));
  CHECK(pool.training_workspace_bytes(larger) <= 2 * pool.training_workspace_bytes(large));
}

TEST_CASE("a weight gradient of ten million terms keeps the bound", "[.large]") {
  test::Random random(5);
  // The images repeat, by a batch stride of 0, so that the exact sums are those of one image times the batch.
  const test::Problem problem = test::Problem::square(8, 8, 100, 100, 3, random);
  constexpr wp::Index batch = 1000;
  auto x = random.tensor<float, wp::nhwc>(problem.shape());
  auto dy = random.tensor<float, wp::nhwc>(problem.shape());
  if (GENERATE(false, true)) {  // equal terms round alike, which is the worst for a long sum
    std::fill(x.begin(), x.end(), 0.7F);
    std::fill(dy.begin(), dy.end(), 0.1F);
  }
  const auto repeated = [](const wp::Tensor<float, wp::nhwc>& image) {
    return wp::View<const float, wp::nhwc>(image.data(), {batch, 8, {100, 100}},
                                           {0, 1, image.view().strides().spatial});
  };
  const auto exact = reference::gradients(problem.layer, test::flatten(x),
                                          std::vector<double>(problem.weights.size()), test::flatten(dy));
  const auto per_image = [](const std::vector<float>& sums) {
    std::vector<double> result(sums.begin(), sums.end());
    for (double& sum : result) sum /= batch;
    return result;
  };
  for (const auto algorithm : {wp::Algorithm::winograd, wp::Algorithm::direct}) {
    std::vector<float> dw(problem.weights.size());
    std::vector<float> db(8);
    wp::PhaseTimes counts;
    wp::ConvTraining<float, wp::nhwc>(problem.filter_shape(), problem.options(algorithm))
        .backward_weights(repeated(x), repeated(dy), dw, db, {.times = &counts});
    CHECK(test::relative_error(per_image(dw), exact.weights) <= 1e-5);
    CHECK(test::relative_error(per_image(db), exact.bias) <= 1e-5);
    CHECK((counts.tiles > counts.direct_tiles) == (algorithm == wp::Algorithm::winograd));
  }
}
