// Every check and size query of pooling, conversion, tensors and views answers extreme arguments at once. A
// query throws exactly when its check refuses. Under UBSan, these tests also find any overflow on the way.
#include <climits>

#include "pool/opencl/plan.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/data.hpp"
#include "tests/support/pool.hpp"
#include "winopool/convert.hpp"

namespace extremes_pool {
namespace {

using test::Index;

constexpr int rounds = 5000;

/// Arguments that are often legal, so that they get past the first check, and seldom ordinary.
class Extremes : public test::Random {
 public:
  using Random::Random;

  Index wild() {
    constexpr Index one = 1;
    return pick({0, -1, one << 30, (one << 30) + 1, one << 31, one << 32, one << 48, (one << 48) + 1,
                 one << 62, INT64_MAX, INT64_MIN, INT64_MIN + 1});
  }
  /// Up to 2^bits, and now and then anything.
  Index number(Index bits) {
    if (one_in(40)) return wild();
    if (one_in(2)) return pick({1, 1, 1, 2, 3, 7});
    return std::max<Index>((Index{1} << (one_in(3) ? bits : between(0, bits))) - between(0, 1), 1);
  }
  wp::Extents extents(Index rank, Index bits) {
    wp::Extents result;
    for (Index axis = 0; axis < rank; ++axis) result.push_back(number(bits));
    return result;
  }
  wp::Shape shape() {
    const Index rank = one_in(50) ? 0 : between(1, 3);
    const Index bits = pick({48, 30, 24, 16, 9});
    return {one_in(2) ? between(0, 1) : number(bits), number(bits), extents(rank, bits)};
  }
  wp::PoolOptions options(Index rank) {
    wp::PoolOptions result{.kind = static_cast<wp::PoolKind>(one_in(50) ? 4 : between(0, 3))};
    const auto option = [&] { return extents(one_in(20) ? between(0, 3) : rank, 30); };
    if (one_in(5)) {
      result.adaptive = option();
      return result;
    }
    result.kernel = option();
    if (!one_in(4)) result.stride = option();
    if (one_in(3)) result.dilation = option();
    if (one_in(2)) result.padding = wp::Sides{option(), option()};
    if (one_in(3)) result.padding = one_in(2) ? wp::same_upper : wp::same_lower;
    result.ceil_mode = one_in(3);
    return result;
  }
  int threads() { return static_cast<int>(pick({1, 1, 2, 64, 1 << 30, INT_MAX})); }

  /// For checks only: it leads nowhere. Views in different `region`s cannot overlap.
  template <class T, wp::Layout L>
  wp::View<T, L> view(const wp::Shape& of, Index region) {
    wp::Strides strides = wp::dense_strides(of, L);
    if (one_in(4)) {
      strides = {number(48), L == wp::nhwc ? 1 : number(48), extents(of.rank(), 30)};
      if (L == wp::nchw && of.rank() > 0) strides.spatial[of.rank() - 1] = 1;
    }
    return {address<T>((region << 56) + 8 * between(0, 1000)), of, strides};
  }
  template <class T>
  static T* address(Index number) {
    return reinterpret_cast<T*>(number);  // NOLINT(performance-no-int-to-ptr)
  }
};

template <class Query>
bool throws(const Query& query) {
  return !test::error_from([&] { (void)query(); }).empty();
}

template <class T, wp::Layout L>
void check_sizes(const wp::Pool<T, L>& pool, const wp::Shape& shape, int threads) {
  const std::size_t plain = pool.workspace_bytes(shape, threads);
  const std::size_t training = pool.training_workspace_bytes(shape, threads);
  CHECK(pool.workspace_bytes(shape) <= plain);
  CHECK(plain <= training);
  CHECK(training < std::size_t{1} << 49);
  CHECK(pool.output_shape(shape).size() <= wp::max_elements);
  CHECK(test::mentions(pool.describe(shape) + pool.describe_training(shape), "tiles of"));
  CHECK(throws([&] { return pool.workspace_bytes(shape, INT_MIN); }));
}

/// A workspace of one byte makes each check go as far as its plan.
template <class T, wp::Layout L>
void check_calls(Extremes& random, const wp::Pool<T, L>& pool, const wp::Shape& shape) {
  const wp::Shape output = pool.output_shape(shape);
  const auto x = random.view<T, L>(shape, 1);
  const auto y = random.view<T, L>(output, 2);
  const std::span workspace(Extremes::address<std::byte>(64), 1);
  test::BackwardsPool workers{random.threads()};
  if (pool.workspace_bytes(shape, workers.count) > 1)
    CHECK(pool.check(x, y, {.executor = workers, .workspace = workspace}));
  typename wp::Pool<T, L>::BackwardCall call{
      .input = random.view<T, L>(shape, 3), .executor = workers, .workspace = workspace};
  const bool recordable = !wp::Argmax::check(pool.options(), shape);
  CHECK(throws([&] { return wp::Argmax::bytes(pool.options(), shape); }) != recordable);
  wp::Argmax argmax;
  if (recordable) {
    const std::size_t bytes = wp::Argmax::bytes(pool.options(), shape);
    CHECK(bytes >= static_cast<std::size_t>(output.size()));
    argmax = wp::Argmax(pool.options(), shape, {Extremes::address<std::byte>(Index{4} << 56), bytes});
    call.argmax = argmax;
  }
  if (shape.batch == 0) return;
  CHECK(pool.check(x, y, {.argmax = argmax, .executor = workers, .workspace = workspace}));
  CHECK(pool.check_backward(y, x, call));
  const wp::View<std::int64_t, L> indices(Extremes::address<std::int64_t>(64), output);
  CHECK(pool.check_indices(argmax, indices).has_value() != recordable);
}

/// What `opencl::Pool::check` works out once the buffers have passed, which needs no device.
void check_launch(const wp::PoolOptions& options, const wp::Shape& input, const wp::Shape& output,
                  wp::Layout layout) {
  const wp::detail::gpu::DevicePlan plan{options, input.rank(), layout, "f32", 4};
  const auto launch = plan.launch(input, {0, wp::dense_strides(input, layout), true},
                                  {0, wp::dense_strides(output, layout), true}, 256);
  CHECK(launch.job.items <= output.size());
  CHECK(launch.team() <= 256);
}

TEMPLATE_TEST_CASE("pooling answers extreme arguments", "[extremes]", test::F32Nchw, test::F32Nhwc,
                   test::F16Nchw, test::Bf16Nhwc) {
  using Pool = wp::Pool<typename TestType::Element, TestType::layout>;
  Extremes random(sizeof(typename TestType::Element));
  int accepted = 0;
  for (int i = 0; i < rounds; ++i) {
    const wp::Shape shape = random.shape();
    const wp::PoolOptions options = random.options(shape.rank());
    INFO("round " << i << ": " << to_string(shape));
    if (Pool::check(options)) {
      CHECK(throws([&] { return Pool(options); }));
      CHECK(wp::Argmax::check(options, shape));
    } else if (const Pool pool(options); pool.check(shape)) {
      CHECK(throws([&] { return pool.output_shape(shape); }));
      CHECK(throws([&] { return pool.training_workspace_bytes(shape); }));
      CHECK(throws([&] { return pool.describe(shape); }));
    } else {
      check_sizes(pool, shape, random.threads());
      check_calls(random, pool, shape);
      check_launch(options, shape, pool.output_shape(shape), TestType::layout);
      ++accepted;
    }
  }
  CHECK(accepted > 500);
}

TEMPLATE_TEST_CASE("tensors, views and conversion answer extreme arguments", "[extremes]", test::F32Nchw,
                   test::F32Nhwc) {
  constexpr wp::Layout layout = TestType::layout;
  Extremes random(3);
  std::vector<float> few(8);
  for (int i = 0; i < rounds; ++i) {
    wp::Shape shape = random.shape();
    if (random.one_in(8)) shape.channels = random.wild();
    INFO("round " << i << ": " << to_string(shape));
    const auto x = random.view<float, layout>(shape, 1);
    const auto y = random.view<wp::f16, wp::nhwc>(shape, random.between(1, 2));
    const bool refused = wp::check_convert(x, y).has_value();
    if (wp::detail::check_shape("", shape)) {
      CHECK(refused);
      CHECK(throws([&] { return wp::Tensor<float, layout>(shape); }));
    }
    CHECK(throws([&] { return wp::View<float, layout>(few, shape); }) == (shape.size() > 8));

    const Index count = random.number(4);
    const wp::Extents size = random.extents(shape.rank(), 2);
    wp::View<float, layout> part;
    if (!throws([&] { return part = x.channels(random.number(48), count); }))
      CHECK(part.shape().channels == count);
    if (!throws([&] { return part = x.crop(random.extents(shape.rank(), 30), size); }))
      CHECK(part.shape().spatial == size);
  }
}

TEST_CASE("the overlap check answers for huge views that interleave", "[extremes]") {
  const auto pixels = [](Index start, Index stride) {
    return wp::View<float, wp::nhwc>(Extremes::address<float>(4 * start), {1, 1, Index{1} << 23},
                                     {0, 1, stride});
  };
  CHECK(!wp::check_convert(pixels(64, 4), pixels(65, 6)));
  CHECK(wp::check_convert(pixels(64, 4), pixels(66, 6)) == "output overlaps input");
  const Index far = Index{1} << 24;
  CHECK(test::mentions(wp::check_convert(pixels(64, far), pixels(65, far + 1)).value_or(""),
                       "too intricately"));
}

TEST_CASE("Pool::check tells a braced shape from braced options", "[extremes]") {
  using Pool = wp::Pool<float, wp::nchw>;
  const Pool pool({.kind = wp::PoolKind::max, .kernel = 3});
  CHECK(!pool.check({1, 8, {3, 3}}));
  CHECK(test::mentions(pool.check({.channels = 8, .spatial = {2, 3}}).value_or(""), "does not fit"));
  CHECK(!Pool::check({wp::PoolKind::max, 3}));
  CHECK(Pool::check({.kind = wp::PoolKind::max}) == "kernel is missing");
}

}  // namespace
}  // namespace extremes_pool
