// The rules that frameworks disagree on or that shortcuts break, and the refusals.
#include "pool/compare.hpp"

using namespace test;
using enum wp::PoolKind;

namespace {

using Values = std::vector<double>;

/// Pools one row of one channel.
Values pool_row(const wp::PoolOptions& options, const std::vector<float>& row) {
  const wp::Pool<float, wp::nchw> pool(options);
  return flatten(pool({row, {1, 1, std::ssize(row)}}));
}

template <class Options>
concept BuildsWithoutKind = requires { Options{.kernel = 2}; };
static_assert(!BuildsWithoutKind<wp::PoolOptions>);

}  // namespace

TEST_CASE("pooling's stride defaults to the kernel", "[pool]") {
  CHECK(pool_row({.kind = max, .kernel = 2}, {1, 2, 4, 3, 9}) == Values{2, 4});
  CHECK(pool_row({.kind = l2, .kernel = 2}, {3, -4, 5, 12}) == Values{5, 13});
}

TEST_CASE("max pooling never picks padding", "[pool]") {
  CHECK(pool_row({.kind = max, .kernel = 2, .padding = 1}, {-3, -5}) == Values{-3, -5});
  CHECK(pool_row({.kind = max, .kernel = 3, .stride = 2, .padding = 1}, std::vector(4, -infinity)) ==
        Values(2, -HUGE_VAL));
}

TEST_CASE("ceil mode adds only windows that start on the input, and their overhang is not counted",
          "[pool]") {
  CHECK(pool_row({.kind = max, .kernel = 2, .ceil_mode = true}, {1, 2, 3}) == Values{2, 3});
  CHECK(pool_row({.kind = max, .kernel = 1, .stride = 2, .ceil_mode = true}, {1, 2, 3, 4}) == Values{1, 3});
  CHECK(pool_row({.kind = avg_include_pad, .kernel = 4, .stride = 3, .padding = 1, .ceil_mode = true},
                 {4, 4, 4, 4, 4, 4}) == Values{3, 4, 2});
}

TEST_CASE("the averages differ in whether padding counts, at both ends", "[pool]") {
  wp::PoolOptions options{.kind = avg_include_pad, .kernel = 4, .stride = 1, .padding = wp::same_lower};
  CHECK(pool_row(options, {4, 4, 4, 4}) == Values{2, 3, 4, 3});
  options.kind = avg_exclude_pad;
  CHECK(pool_row(options, {4, 4, 4, 4}) == Values{4, 4, 4, 4});
}

TEST_CASE("a window with no input gives minus infinity or 0", "[pool]") {
  for (const wp::PoolKind kind : all_kinds) {
    const double empty = kind == max ? -HUGE_VAL : 0;
    CHECK(pool_row({.kind = kind, .kernel = 1, .padding = 1}, {7}) == Values{empty, 7, empty});
    CHECK(pool_row({.kind = kind, .kernel = 2, .padding = 1, .dilation = 2}, {7}) == Values{empty});
  }
}

TEST_CASE("huge kernels and padding cost no more than the input does", "[pool]") {
  constexpr Index huge = wp::max_parameter;
  const wp::PoolOptions options{.kind = avg_exclude_pad, .kernel = huge, .stride = huge / 2, .padding = huge};
  CHECK(pool_row(options, {2, 4}) == Values{0, 3, 3});
  CHECK(wp::Pool<float, wp::nhwc>(options).workspace_bytes({1, 8, {5, 5, 5}}) < 1 << 20);
}

TEST_CASE("adaptive windows overlap where sizes do not divide", "[pool]") {
  CHECK(pool_row({.kind = max, .adaptive = 3}, {1, 9, 2, 8, 3}) == Values{9, 9, 8});
  CHECK(pool_row({.kind = avg_include_pad, .adaptive = 3}, {2, 4}) == Values{2, 3, 4});
}

TEMPLATE_TEST_CASE("a NaN wins wherever it stands in a window, and reaches no other", "[pool]", ALL_FORMATS) {
  using T = typename TestType::Element;
  Random random(5);
  for (const wp::Shape& shape : {wp::Shape{1, 19, {5, 7}}, wp::Shape{1, 1, {5, 67}}}) {
    auto x = random.tensor<T, TestType::layout>(shape);
    for (Index i = 0; i < x.size(); i += 11) {
      const T old = std::exchange(x.data()[i], T(i % 2 == 0 ? not_a_number : -not_a_number));
      check_against_reference({.kind = max, .kernel = 3, .stride = 2, .padding = 1}, x);
      check_against_reference({.kind = max, .kernel = 2}, x);
      x.data()[i] = old;
    }
  }
}

TEMPLATE_TEST_CASE("max pooling orders every 16-bit pattern", "[pool]", F16Nchw, F16Nhwc, Bf16Nchw,
                   Bf16Nhwc) {
  using T = typename TestType::Element;
  for (const wp::Shape& shape : {wp::Shape{1, 1, {256, 256}}, wp::Shape{1, 1024, {8, 8}}}) {
    wp::Tensor<T, TestType::layout> x(shape);
    for (const Index step :
         {1, 40503}) {  // odd, so each pattern comes once: beside its like, then beside any
      for (Index i = 0; i < x.size(); ++i)
        x.data()[i] = Eigen::numext::bit_cast<T>(static_cast<std::uint16_t>(i * step));
      check_against_reference({.kind = max, .kernel = 1}, x);
      check_against_reference({.kind = max, .kernel = 2}, x);
    }
  }
}

TEMPLATE_TEST_CASE("a wild pixel stays in its windows of an average", "[pool]", F32Nchw, F32Nhwc) {
  Random random(6);
  for (const Index channels : {3, 64}) {
    auto x = random.tensor<float, TestType::layout>({1, channels, {20, 30}});
    x(0, 1, 4, 5) = 1e30F;
    check_against_reference({.kind = avg_exclude_pad, .kernel = {9, 12}, .stride = 1}, x);
  }
}

TEMPLATE_TEST_CASE("long averages keep f32's accuracy", "[pool]", ALL_FORMATS) {
  using T = typename TestType::Element;
  // Added in sequence, these would stall a 16-bit sum and put an error of 1e-4 or more into an f32 one.
  for (const wp::Shape& shape : {wp::Shape{1, 2, {196, 196}}, wp::Shape{1, 1, 1 << 18}})
    check_against_reference({.kind = avg_exclude_pad, .adaptive = 1},
                            wp::Tensor<T, TestType::layout>(shape, T(1.1F)));
}

TEST_CASE("pooling refuses bad options by name", "[pool]") {
  using Pool = wp::Pool<float, wp::nhwc>;
  const auto refuses = [](const wp::PoolOptions& options, std::string_view word) {
    const std::string reason = Pool::check(options).value_or("");
    return mentions(reason, word) && error_from([&] { (void)Pool(options); }) == reason;
  };
  CHECK(refuses({.kind = max}, "kernel"));
  CHECK(refuses({.kind = max, .kernel = -1}, "kernel"));
  CHECK(refuses({.kind = max, .kernel = 2, .stride = 0}, "stride"));
  CHECK(refuses({.kind = max, .kernel = 2, .padding = -1}, "padding"));
  CHECK(refuses({.kind = max, .kernel = 2, .dilation = 0}, "dilation"));
  CHECK(refuses({.kind = max, .adaptive = 0}, "adaptive"));
  CHECK(refuses({.kind = max, .kernel = 2, .adaptive = 1}, "adaptive"));
  CHECK(refuses({.kind = max, .padding = 1, .adaptive = 1}, "adaptive"));
  CHECK_FALSE(Pool::check({.kind = max, .kernel = 2}));
}

TEST_CASE("pooling refuses a bad call and writes nothing", "[pool]") {
  using Tensor = wp::Tensor<float, wp::nhwc>;
  const wp::Pool<float, wp::nhwc> pool({.kind = max, .kernel = {7, 7}, .stride = 1, .padding = 1});
  Tensor x({1, 4, {12, 12}}, 1);
  Tensor y({1, 4, {8, 8}}, 5);
  const auto refuses = [&](wp::View<const float, wp::nhwc> input, wp::View<float, wp::nhwc> output,
                           const wp::PoolCall<float, wp::nhwc>& call, std::string_view word) {
    const std::string reason = pool.check(input, output, call).value_or("");
    return mentions(reason, word) && error_from([&] { pool(input, output, call); }) == reason;
  };
  std::vector<std::byte> workspace(pool.workspace_bytes(x.shape()));
  CHECK(refuses(x.view().crop({0, 0}, {4, 4}), y, {}, "does not fit"));
  CHECK(refuses(Tensor({1, 4, 12}, 1), y, {}, "spatial axes"));
  CHECK(refuses(x.view().channels(0, 3), y, {}, "output has shape"));
  CHECK(refuses({nullptr, x.shape()}, y, {}, "null"));
  CHECK(refuses(x, x.view().crop({0, 0}, {8, 8}), {}, "overlaps"));
  CHECK(refuses(x, y, {.workspace = std::span(workspace).subspan(1)}, "workspace has"));
  CHECK(refuses(x, y, {.workspace = std::as_writable_bytes(std::span(x))}, "overlaps"));
  CHECK(mentions(error_from([&] { (void)pool.workspace_bytes(x.shape(), 0); }), "threads"));
  CHECK(flatten(y) == Values(256, 5));
  CHECK_FALSE(pool.check(x, y, {.workspace = workspace}));
}

TEST_CASE("pooling a batch of 0 does nothing", "[pool]") {
  const wp::Pool<float, wp::nchw> pool({.kind = max, .kernel = 2});
  CHECK(pool({nullptr, {0, 3, {4, 4}}}).shape() == wp::Shape{0, 3, {2, 2}});
}
