// Argmax and backward against the reference, then their rules and refusals.
#include <numeric>

#include "pool/compare.hpp"

using namespace test;
using enum wp::PoolKind;

namespace {

using Values = std::vector<double>;

/// A view of `shape` that may have a margin on every side, in a tensor full of NaN.
template <class T, wp::Layout L>
struct Inset {
  Inset(const wp::Shape& shape, Index margin) {
    wp::Shape larger{shape.batch, shape.channels + 2 * margin};
    wp::Extents origin;
    for (const Index extent : shape.spatial) {
      origin.push_back(margin);
      larger.spatial.push_back(extent + 2 * margin);
    }
    whole = wp::Tensor<T, L>(larger, T(not_a_number));
    view = whole.view().channels(margin, shape.channels).crop(origin, shape.spatial);
  }

  /// Returns the values as T holds them, in NCHW order.
  template <class Generator>
  Values fill(const Generator& next) {
    const wp::detail::Grid<T> grid(view);
    for (Index image = 0; image < view.shape().batch; ++image)
      for (Index c = 0; c < view.shape().channels; ++c)
        for (Index z = 0; z < grid.extent[0]; ++z)
          for (Index y = 0; y < grid.extent[1]; ++y)
            for (Index x = 0; x < grid.extent[2]; ++x) *grid.at(image, c, z, y, x) = T(next());
    return flatten(view);
  }

  [[nodiscard]] Index numbers() const {
    return std::count_if(whole.begin(), whole.end(), [](T value) { return !std::isnan(float(value)); });
  }

  wp::Tensor<T, L> whole;
  wp::View<T, L> view;
};

/// Gradients of either sign cancel, so the error is one rounding to T plus f32's error on the terms' size.
template <class T>
Index count_wrong_gradients(const Values& got, const Values& want, const Values& sizes) {
  const double rounding = std::same_as<T, float> ? 0x1p-24 : std::same_as<T, wp::f16> ? 0x1p-11 : 0x1p-8;
  const double least_f16 = std::same_as<T, wp::f16> ? 0x1p-24 : 0;
  Index wrong = 0;
  for (std::size_t i = 0; i < want.size(); ++i)
    wrong +=
        std::abs(got[i] - want[i]) <= rounding * std::abs(want[i]) + 1e-6 * std::abs(sizes[i]) + least_f16
            ? 0
            : 1;
  return wrong;
}

/// For max, the input is full of ties, and may hold NaNs and infinities. Scratch starts full of NaN. Returns
/// the plan.
template <class T, wp::Layout L>
std::string check_training(const wp::PoolOptions& options, const wp::Shape& shape, Random& random) {
  if (wp::detail::check_pooling(options, shape)) return {};  // no window fits
  const wp::Pool<T, L> pool(options);
  INFO(describe(options, shape) + ": " + pool.describe_training(shape));
  const bool is_max = options.kind == max;
  const bool wild = is_max && random.one_in(3);
  const bool accumulate = random.one_in(4);
  const Index margin = random.pick({0, 0, 1});
  const wp::Shape pooled = pool.output_shape(shape);
  Inset<T, L> x(shape, margin), y(pooled, margin), dy(pooled, margin), dx(shape, margin);
  const auto normal = [&] { return random.normal(); };
  const Values input = x.fill([&] {
    if (wild && random.one_in(2))
      return random.one_in(20) ? not_a_number : random.one_in(20) ? infinity : -infinity;
    return is_max ? std::round(4 * normal()) : normal();
  });
  Values gradient = dy.fill(normal);
  const Values old = accumulate ? dx.fill(normal) : Values(input.size());

  std::vector<std::byte> scratch(pool.training_workspace_bytes(shape, 5) + 1, std::byte{0xff});
  const auto workspace = std::span(scratch).subspan(1);
  BackwardsPool workers{5};
  wp::PoolBackwardCall<T, L> call{.input = x.view, .accumulate = accumulate, .workspace = workspace};
  wp::Argmax argmax;
  if (is_max) {
    call.argmax = argmax = wp::Argmax(options, shape);
    pool(x.view, y.view, {.argmax = argmax, .executor = workers, .workspace = workspace});
    CHECK(count_wrong<T>(max, flatten(y.view), reference_pool(options, shape, input)) == 0);
    CHECK(count_wrong<T>(max, flatten(pool.indices(argmax)), reference_indices(options, shape, input)) == 0);
    CHECK((wild || y.numbers() == pooled.size()));
  }
  wp::Tensor<T, L> threaded = dx.whole;
  pool.backward(dy.view, dx.view, call);
  call.executor = workers;
  pool.backward(dy.view, {threaded.data() + (dx.view.data() - dx.whole.data()), shape, dx.view.strides()},
                call);
  CHECK(same_bits(threaded, dx.whole));
  CHECK(dx.numbers() == shape.size());

  Values want = reference_backward(options, shape, input, gradient);
  for (std::size_t i = 0; i < want.size(); ++i) want[i] += old[i];
  for (double& value : gradient) value = std::abs(value);
  CHECK(count_wrong_gradients<T>(flatten(dx.view), want,
                                 reference_backward(options, shape, input, gradient)) == 0);
  return pool.describe_training(shape);
}

void check_every_method(const std::string& plans) {
  check_paths(plans, {"argmax direct", "argmax separable", "backward direct", "backward separable"});
}

using Pool = wp::Pool<float, wp::nchw>;
using Tensor = wp::Tensor<float, wp::nchw>;

struct Trained {
  Values indices;
  Values dx;
};

/// One step on one channel, in which the outputs have the gradients 1, 2, 3 and so on.
Trained train(const wp::PoolOptions& options, const wp::Extents& size, const std::vector<float>& values) {
  const Pool pool(options);
  const wp::View<const float, wp::nchw> x(values, {1, 1, size});
  Tensor dy(pool.output_shape(x.shape())), dx(x.shape(), not_a_number);
  std::iota(dy.begin(), dy.end(), 1.0F);
  if (options.kind != max) {
    pool.backward(dy, dx, {.input = x});
    return {{}, flatten(dx)};
  }
  wp::Argmax argmax(options, x.shape());
  (void)pool(x, {.argmax = argmax});
  pool.backward(dy, dx, {.argmax = argmax});
  return {flatten(pool.indices(argmax)), flatten(dx)};
}

}  // namespace

TEMPLATE_TEST_CASE("argmax and backward of random geometries match the reference", "[training]",
                   ALL_FORMATS) {
  Random random(5);
  std::string plans;
  for (int i = 0; i < 200; ++i) {
    auto [options, shape] = random_geometry(random);
    if (random.one_in(3)) options.kind = max;
    plans += check_training<typename TestType::Element, TestType::layout>(options, shape, random);
  }
  check_every_method(plans);
}

TEMPLATE_TEST_CASE("argmax and backward of long windows match the reference", "[training]", F32Nhwc,
                   Bf16Nchw) {
  std::vector<Geometry> geometries{
      {{.kind = max, .kernel = 300, .stride = 1, .padding = 100}, {1, 2, 700}},
      {{.kind = max, .kernel = 70, .stride = 1}, {1, 64, 900}},
  };
  Random random(9);
  for (int i = 0; i < 40; ++i) {
    const Index kernel = random.between(16, 90);
    geometries.push_back({{.kind = max,
                           .kernel = {random.pick({1, 1, 2}), kernel},
                           .stride = {1, random.pick({1, 1, 2, 3})},
                           .padding = {random.between(0, 1), random.between(0, kernel + 3)},
                           .dilation = {1, random.pick({1, 1, 1, 2, 3})},
                           .ceil_mode = random.one_in(3)},
                          {1, random.pick({1, 3, 16, 19}), {random.between(1, 3), random.between(40, 250)}}});
  }
  std::string plans;
  for (auto [options, shape] : geometries)
    for (const wp::PoolKind kind : {max, avg_exclude_pad, l2}) {
      options.kind = kind;
      plans += check_training<typename TestType::Element, TestType::layout>(options, shape, random);
    }
  const wp::PoolOptions dilated{.kind = max, .kernel = 30, .stride = 2, .padding = 40, .dilation = 3};
  check_paths(check_training<typename TestType::Element, TestType::layout>(dilated, {1, 19, 200}, random),
              {"argmax separable by scanning"});
  check_paths(plans, {"argmax separable by scanning", "backward separable by scanning",
                      "backward separable by scattering"});
}

TEMPLATE_TEST_CASE("argmax and backward over many tiles match the reference", "[training]", F32Nhwc,
                   Bf16Nchw) {
  const std::vector<Geometry> geometries{
      {{.kind = max, .kernel = 3, .stride = 2, .padding = 1}, {1, 40, {37, 40}}},
      {{.kind = max, .kernel = 2}, {2, 16, {41, 52}}},
      {{.kind = max, .kernel = 5, .stride = 1, .padding = 2}, {1, 208, {11, 10}}},
      {{.kind = max, .kernel = 3, .stride = 1, .padding = 1}, {1, 7, {17, 18, 19}}},
      {{.kind = max, .kernel = 3, .stride = 1, .padding = 1}, {1, 80, {9, 10, 17}}},
      {{.kind = max, .kernel = 5, .stride = 1, .padding = 2}, {1, 1040, {11, 10}}},
      {{.kind = max, .kernel = 2}, {1, 32, {4, 30, 34}}},
      {{.kind = max, .kernel = {2, 7}, .stride = 1, .padding = {0, 5}, .dilation = {1, 2}},
       {1, 3, {4, 3000}}},
      {{.kind = max, .kernel = 3, .stride = 6, .padding = 3000, .dilation = 4}, {1, 16, 2500}},
      {{.kind = max, .adaptive = {33, 5}}, {1, 2, {150, 161}}},
      {{.kind = max, .adaptive = 2501}, {1, 19, 1000}},
      {{.kind = max, .adaptive = 1}, {1, 1, {300, 301}}},
  };
  Random random(6);
  std::string plans;
  for (auto [options, shape] : geometries)
    for (const wp::PoolKind kind : {max, avg_exclude_pad, l2}) {
      options.kind = kind;
      plans += check_training<typename TestType::Element, TestType::layout>(options, shape, random);
    }
  check_every_method(plans);
  check_paths(plans, {"argmax plane by plane", "backward plane by plane"});
}

TEMPLATE_TEST_CASE("argmax and backward run lanes across tiny images", "[training]", ALL_FORMATS) {
  Random random(11);
  for (auto [options, shape] : tiny_images())
    for (const wp::PoolKind kind : {max, avg_exclude_pad, l2}) {
      options.kind = kind;
      check_paths(check_training<typename TestType::Element, TestType::layout>(options, shape, random),
                  {" images"});
    }
}

TEST_CASE("an input from main memory gives the results of its images alone", "[training]") {
  const wp::PoolOptions options{.kind = max, .kernel = 2};
  const wp::Pool<float, wp::nhwc> pool(options);
  const auto image = Random(10).tensor<float, wp::nhwc>({1, 32, {64, 64}});
  wp::Strides strides = image.view().strides();
  strides.batch = 0;
  const wp::Shape shape{130, 32, {64, 64}};
  namespace pooling = wp::detail::pooling;
  REQUIRE(pooling::TrainingPlan(pooling::Direction::forward, options, shape, wp::nhwc).prefetches());
  REQUIRE(pooling::ForwardPlan(options, shape, wp::nhwc, sizeof(float)).prefetches);
  const wp::View<const float, wp::nhwc> x(image.data(), shape, strides);
  wp::Argmax all(options, shape), one(options, image.shape());
  const auto y = pool(x, {.argmax = all});
  const auto want = pool(image, {.argmax = one});
  CHECK(same_bits(y, pool(x)));
  CHECK(std::equal(want.begin(), want.end(), y.end() - want.size()));
  CHECK(std::ranges::equal(one.memory(), all.memory().last(one.memory().size())));
}

TEST_CASE("ties go to the first element, also at minus infinity, and the last NaN wins", "[training]") {
  const wp::PoolOptions square{.kind = max, .kernel = 2};
  CHECK(train(square, {2, 2}, {0, 7, 7, 7}).indices == Values{1});
  CHECK(train(square, {2, 2}, {0, not_a_number, not_a_number, infinity}).indices == Values{2});
  CHECK(train({.kind = max, .kernel = 3, .stride = 2, .padding = 1}, {4, 4}, std::vector(16, -infinity))
            .indices == Values{0, 1, 4, 5});
}

TEST_CASE("a window with no input has index -1 and no gradient", "[training]") {
  const Trained result = train({.kind = max, .kernel = 1, .padding = 1}, 2, {5, 6});
  CHECK(result.indices == Values{-1, 0, 1, -1});
  CHECK(result.dx == Values{2, 3});
}

TEST_CASE("L2's gradient is 0 where its output is, and where no window reaches", "[training]") {
  CHECK(train({.kind = l2, .kernel = 2}, 5, {0, 0, -4, 0, infinity}).dx == Values{0, 0, -2, 0, 0});
}

TEST_CASE("L2's gradient keeps f32's accuracy over a long window", "[training]") {
  const Values dx = train({.kind = l2, .adaptive = 1}, 250'000, std::vector(250'000, 0.3F)).dx;
  CHECK(std::abs(dx.back() * 500 - 1) < 1e-6);
}

TEST_CASE("the argmax record widens past 256 and 65,536 positions", "[training]") {
  for (const auto& [size, bytes] : {std::pair{256, 1U}, {257, 2U}, {65536, 2U}, {65537, 4U}}) {
    const wp::PoolOptions options{.kind = max, .kernel = size};
    CHECK(wp::Argmax::bytes(options, {1, 1, size}) == bytes);
    std::vector<float> rising(static_cast<std::size_t>(size));
    std::iota(rising.begin(), rising.end(), 0.0F);
    const Trained result = train(options, size, rising);
    CHECK(result.indices == Values{size - 1.0});
    CHECK(result.dx.back() == 1);
  }
  Random random(7);
  check_training<float, wp::nhwc>({.kind = max, .kernel = 17, .stride = 1}, {1, 3, {20, 21}}, random);
}

TEST_CASE("an argmax in the caller's memory outlives its handle, and suits any format", "[training]") {
  const wp::PoolOptions options{.kind = max, .kernel = 17, .stride = 2};
  const auto x = Random(8).tensor<float, wp::nchw>({2, 3, {20, 21}});
  std::vector<std::byte> storage(wp::Argmax::bytes(options, x.shape()) + 1);
  {
    wp::Argmax argmax(options, x.shape(), std::span(storage).subspan(1));
    (void)Pool(options)(x, {.argmax = argmax});
  }
  const wp::Argmax again(options, x.shape(), std::span(storage).subspan(1));
  CHECK(flatten(wp::Pool<wp::f16, wp::nhwc>(options).indices(again)) ==
        reference_indices(options, x.shape(), flatten(x)));
  CHECK(mentions(wp::Argmax::check(options, x.shape(), std::span(storage).subspan(2)).value_or(""), "bytes"));
}

TEST_CASE("training refuses a bad call and writes nothing", "[training]") {
  const wp::Shape shape{1, 2, {6, 6}};
  const Pool pool({.kind = max, .kernel = 2});
  const Pool norm({.kind = l2, .kernel = 2});
  Tensor x(shape, 1), y(pool.output_shape(shape), 7), dx(shape, 7);
  wp::Argmax good(pool.options(), shape), empty;
  wp::Argmax other_input(pool.options(), {1, 2, {7, 7}});
  wp::Argmax other_windows({.kind = max, .kernel = 3, .stride = 2, .ceil_mode = true}, shape);
  wp::Argmax inside_dx(pool.options(), shape, std::as_writable_bytes(std::span(dx)));
  std::array<std::byte, 8> tiny{};
  const auto refuses = [&](const Pool& by, const Tensor& dy, const Pool::BackwardCall& call,
                           std::string_view words) {
    CHECK(mentions(by.check_backward(dy, dx, call).value_or(""), words));
    CHECK(mentions(error_from([&] { by.backward(dy, dx, call); }), words));
  };
  refuses(pool, y, {}, "needs forward's argmax");
  refuses(pool, y, {.argmax = empty}, "argmax is empty");
  refuses(pool, y, {.argmax = other_input}, "7x7");
  refuses(pool, y, {.argmax = other_windows}, "kernel 3");
  refuses(pool, y, {.argmax = inside_dx}, "dx overlaps argmax");
  refuses(pool, y, {.argmax = good, .workspace = tiny}, "training_workspace_bytes");
  refuses(pool, x, {.argmax = good}, "dy has shape");
  refuses(norm, y, {}, "needs forward's input");
  refuses(norm, y, {.input = y}, "input has shape");
  refuses(norm, y, {.input = dx}, "dx overlaps input");
  refuses(norm, y, {.argmax = good, .input = x}, "for max pooling");
  CHECK(mentions(error_from([&] { pool(x, y, {.argmax = other_windows}); }), "kernel 3"));
  CHECK(mentions(pool.check(dx, y, {.argmax = inside_dx}).value_or(""), "argmax overlaps input"));
  CHECK(mentions(error_from([&] { (void)pool.indices(other_windows); }), "kernel 3"));
  CHECK(flatten(y) == Values(18, 7));
  CHECK(flatten(dx) == Values(72, 7));
}

TEST_CASE("training takes a batch of 0, and its scratch grows with threads but not with the batch",
          "[training]") {
  const Pool pool({.kind = max, .kernel = 3, .stride = 1});
  Tensor x({0, 2, {6, 6}});
  wp::Argmax argmax(pool.options(), x.shape());
  pool.backward(pool(x, {.argmax = argmax}), x, {.argmax = argmax});
  CHECK(pool.indices(argmax).size() == 0);
  const std::size_t one = pool.training_workspace_bytes({1, 1, {1000, 1000}});
  CHECK(pool.training_workspace_bytes({64, 1, {1000, 1000}}) == one);
  CHECK(pool.training_workspace_bytes({1, 1, {1000, 1000}}, 8) > 7 * one);
}
