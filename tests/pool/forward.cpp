// Forward pooling against the reference: random geometries, each method at size, views and threads.
#include <numeric>
#include <set>

#include "pool/compare.hpp"

using namespace test;
using enum wp::PoolKind;

namespace {

/// Large enough for several tiles, and between them they reach every method and kernel.
std::vector<Geometry> large_geometries() {
  return {
      {{.kind = max, .kernel = 3, .stride = 2, .padding = 1}, {2, 20, {37, 70}}},
      {{.kind = max, .kernel = 2}, {1, 9, {66, 132}}},
      {{.kind = max, .kernel = 5, .stride = 1, .padding = 2}, {1, 150, {11, 10}}},
      {{.kind = max, .kernel = {13, 9}, .stride = 1, .padding = {6, 4}}, {1, 70, {15, 9}}},
      {{.kind = max, .kernel = {3, 3, 3}, .stride = 1, .padding = 1}, {1, 9, {11, 9, 10}}},
      {{.kind = max, .kernel = {3, 3, 3}, .stride = 1, .padding = 1}, {1, 70, {4, 5, 6}}},
      {{.kind = max, .kernel = {2, 11}, .stride = 1, .padding = {0, 5}}, {1, 3, {4, 1500}}},
      {{.kind = max, .kernel = 70, .stride = 1, .padding = 30}, {1, 1, 4300}},
      {{.kind = max, .kernel = 4}, {1, 2, 20001}},
      {{.kind = max, .kernel = 2}, {1, 3, {50, 400}}},
      {{.kind = max, .kernel = 3, .stride = 1, .padding = 1}, {1, 2, {70, 80}}},
      {{.kind = max, .kernel = 3, .stride = 1, .padding = 1}, {1, 70, {20, 21}}},
      {{.kind = max, .kernel = 5, .stride = 3, .padding = 2}, {1, 1, {60, 301}}},
      {{.kind = max, .kernel = 3, .stride = 3, .padding = 1}, {1, 1, 9000}},
      {{.kind = max, .adaptive = 1}, {2, 300, {7, 7}}},
      {{.kind = max, .adaptive = 1}, {1, 3, {90, 101}}},
      {{.kind = max, .adaptive = {3, 5}}, {1, 2, {150, 161}}},
  };
}

void check_every_method(const std::string& plans, wp::Layout layout) {
  check_paths(plans, {"direct, tiles", "rolling down the columns, tiles", "across channels, tiles",
                      "along rows, tiles"});
  if (layout == wp::nchw) check_paths(plans, {"direct over whole planes", "transposed"});
}

namespace pooling = wp::detail::pooling;

/// The kernels that the driver calls for a geometry, by way of a table that only takes their names.
template <wp::Layout L>
std::string kernels_called(const Geometry& geometry) {
  static std::set<std::string> names;
  static constexpr pooling::FoldKernels spies{
      .size = sizeof(float),
      .width = wp::detail::lanes,
      .rest = &spies,
      .dense = [](const auto&, auto...) { names.insert("dense,"); },
      .few = [](const auto&, auto...) { names.insert("few,"); },
      .along = [](const auto&, auto...) { names.insert("along,"); },
      .streaming = [](const auto&, auto...) { names.insert("streaming,"); },
      .group = [](const auto&, auto...) { names.insert("group,"); },
      .halving = [](const auto&, auto...) { names.insert("halving,"); },
      .rolling = [](const auto&, auto...) { names.insert("rolling,"); },
      .rolling_one = [](const auto&, auto...) { names.insert("rolling_one,"); }};
  const pooling::Transposer skip = [](auto...) {};
  const pooling::ForwardPlan plan(geometry.options, geometry.shape, L, sizeof(float));
  const wp::Tensor<float, L> x(geometry.shape);
  wp::Tensor<float, L> y(wp::detail::pooled_shape(geometry.options, geometry.shape));
  const wp::detail::Buffer scratch(plan.scratch_bytes());
  names.clear();
  pooling::pool_tiles(plan, {&spies, skip, skip}, pooling::images_of(wp::detail::Grid<const float>(x.view())),
                      pooling::images_of(wp::detail::Grid<float>(y.view())), {0, plan.tiles()},
                      scratch.data());
  return std::accumulate(names.begin(), names.end(), std::string());
}

/// Where each element of a view lies.
template <class T, wp::Layout L>
std::vector<Index> offsets(const wp::View<T, L>& view) {
  std::vector<Index> all{0};
  const auto extend = [&](Index extent, Index stride) {
    const std::size_t inner = all.size();
    for (Index i = 1; i < extent; ++i)
      for (std::size_t j = 0; j < inner; ++j) all.push_back(all[j] + i * stride);
  };
  extend(view.shape().batch, view.strides().batch);
  extend(view.shape().channels, view.strides().channel);
  for (Index axis = 0; axis < view.shape().rank(); ++axis)
    extend(view.shape().spatial[axis], view.strides().spatial[axis]);
  return all;
}

}  // namespace

TEMPLATE_TEST_CASE("pooling of random geometries matches the reference", "[pool]", ALL_FORMATS) {
  using T = typename TestType::Element;
  Random random(1);
  for (int i = 0; i < 500; ++i) {
    const auto [options, shape] = random_geometry(random);
    auto x = random.tensor<T, TestType::layout>(shape);
    if (random.one_in(4))
      for (const float special : {not_a_number, -not_a_number, infinity, -infinity})
        x.data()[random.between(0, x.size() - 1)] = T(special);
    check_against_reference(options, x);
  }
}

TEMPLATE_TEST_CASE("pooling over many tiles matches the reference on any number of threads", "[pool]",
                   ALL_FORMATS) {
  using T = typename TestType::Element;
  Random random(2);
  std::string plans;
  for (auto [options, shape] : large_geometries()) {
    const auto x = random.tensor<T, TestType::layout>(shape);
    for (const wp::PoolKind kind : {max, avg_exclude_pad}) {
      options.kind = kind;
      check_against_reference(options, x);
      const wp::Pool<T, TestType::layout> pool(options);
      plans += pool.describe(shape);
      for (BackwardsPool workers : {BackwardsPool{2}, BackwardsPool{64}})
        CHECK(same_bits(pool(x, {.executor = workers}), pool(x)));
    }
  }
  check_every_method(plans, TestType::layout);
}

TEMPLATE_TEST_CASE("windows of any length share their work", "[pool]", F32Nchw, F32Nhwc, F16Nhwc) {
  using T = typename TestType::Element;
  const std::vector<Geometry> geometries{
      {{.kind = max, .kernel = 1025, .stride = 1}, {1, 1, 1400}},
      {{.kind = max, .kernel = 1100, .stride = 1}, {1, 67, 1200}},
      {{.kind = max, .kernel = 1030, .stride = 13, .padding = 500}, {1, 35, 1400}},
      {{.kind = max, .kernel = 70, .stride = 1, .padding = 80}, {1, 67, 200}},
      {{.kind = max, .kernel = {1025, 1}, .stride = 1}, {1, 2, {1070, 33}}},
  };
  Random random(5);
  for (auto [options, shape] : geometries) {
    auto x = random.tensor<T, TestType::layout>(shape);
    x.data()[0] = T(infinity);
    x.data()[x.size() - 1] = T(not_a_number);
    for (const wp::PoolKind kind : {max, avg_exclude_pad}) {
      options.kind = kind;
      check_against_reference(options, x);
      check_paths(wp::Pool<T, TestType::layout>(options).describe(shape), {"separable"});
    }
  }
  check_paths(kernels_called<wp::nhwc>(geometries[1]), {"group,"});
}

TEMPLATE_TEST_CASE("dilated and strided long windows share their work", "[pool]", F32Nchw, F32Nhwc, F16Nhwc) {
  Random random(9);
  for (int i = 0; i < 60; ++i) {
    const Index kernel = random.between(8, 70);
    const Index dilation = random.pick({1, 2, 3, 4, 50});
    const wp::PoolOptions options{.kind = all_kinds[static_cast<std::size_t>(i % 4)],
                                  .kernel = kernel,
                                  .stride = random.pick({1, 1, 2, 3, 6}),
                                  .padding = random.between(0, (kernel + 2) * std::min<Index>(dilation, 4)),
                                  .dilation = dilation,
                                  .ceil_mode = random.one_in(3)};
    const wp::Shape shape{1, random.pick({1, 3, 35, 67}),
                          random.between(1, 200) + (kernel - 1) * dilation * (i % 3) / 2};
    check_against_reference(options, random.tensor<typename TestType::Element, TestType::layout>(shape));
  }
  check_paths(
      kernels_called<wp::nhwc>({{.kind = max, .kernel = 30, .stride = 2, .dilation = 3}, {1, 67, 300}}),
      {"group,"});
  const wp::PoolOptions strided{.kind = avg_exclude_pad, .kernel = 500, .stride = 3, .padding = 70};
  check_against_reference(strided, random.tensor<typename TestType::Element, TestType::layout>({1, 3, 900}));
  check_paths(wp::Pool<float, TestType::layout>(strided).describe({1, 1, 900}), {"along rows"});
}

TEST_CASE("long sums that share their work keep f32's accuracy", "[pool]") {
  const Geometry geometry{{.kind = avg_exclude_pad, .kernel = 8000, .stride = 1}, {1, 64, 8015}};
  check_paths(kernels_called<wp::nhwc>(geometry), {"group,"});
  check_against_reference(geometry.options, wp::Tensor<float, wp::nhwc>(geometry.shape, 1.1F));
}

TEMPLATE_TEST_CASE("large windows stream through their channels", "[pool]", F32Nhwc, F16Nhwc, Bf16Nhwc) {
  using T = typename TestType::Element;
  const std::vector<Geometry> geometries{
      {{.kind = max, .adaptive = 1}, {1, 1100, {7, 7}}},
      {{.kind = max, .adaptive = 1}, {1, 2100, {7, 7}}},
      {{.kind = max, .adaptive = 1}, {2, 35, {29, 30}}},
      {{.kind = max, .kernel = {3, 4, 11}, .padding = 1}, {1, 33, {5, 9, 35}}},
  };
  Random random(6);
  for (auto [options, shape] : geometries) {
    auto x = random.tensor<T, wp::nhwc>(shape);
    for (const float special : {not_a_number, infinity, -infinity})
      x.data()[random.between(0, x.size() - 1)] = T(special);
    for (const wp::PoolKind kind : all_kinds) {
      options.kind = kind;
      check_against_reference(options, x);
      check_paths(kernels_called<wp::nhwc>({options, shape}), {"streaming,"});
    }
  }
  check_against_reference({.kind = avg_exclude_pad, .adaptive = 1},
                          wp::Tensor<T, wp::nhwc>({1, 17, {196, 196}}, T(1.1F)));
}

TEMPLATE_TEST_CASE("a large global window is cut into parts, alike on any number of threads", "[pool]",
                   F32Nchw, F32Nhwc, F16Nchw, Bf16Nhwc) {
  using T = typename TestType::Element;
  const std::vector<Geometry> geometries{
      {{.kind = max, .adaptive = 1}, {2, 1, {3, 87'401}}},
      {{.kind = max, .kernel = {521, 511}, .padding = {1, 2}}, {1, 3, {519, 507}}},
  };
  Random random(7);
  for (auto [options, shape] : geometries) {
    const auto x = random.tensor<T, TestType::layout>(shape);
    for (const wp::PoolKind kind : all_kinds) {
      options.kind = kind;
      const wp::Pool<T, TestType::layout> pool(options);
      check_against_reference(options, x);
      check_paths(pool.describe(shape), {"parts to a window"});
      BackwardsPool workers{3};
      CHECK(same_bits(pool(x, {.executor = workers}), pool(x)));
    }
  }
}

TEST_CASE("the parts of a large batch are merged a few images at a time", "[pool]") {
  const wp::Shape shape{70, 17, {128, 128}};
  const wp::Pool<float, wp::nhwc> pool({.kind = max, .adaptive = 1});
  check_paths(pool.describe(shape), {"parts to a window"});
  CHECK(pool.workspace_bytes(shape) == pool.workspace_bytes({1, 17, {128, 128}}));
  // Each image starts one pixel after the last, on a rising ramp.
  std::vector<float> ramp(17 * (128 * 128 + 69));
  std::iota(ramp.begin(), ramp.end(), 0.0F);
  const auto y = pool({ramp.data(), shape, {.batch = 17, .channel = 1, .spatial = {128 * 17, 17}}});
  CHECK(std::equal(y.begin(), y.end(), ramp.end() - y.size()));
}

TEMPLATE_TEST_CASE("lanes run across tiny images", "[pool]", ALL_FORMATS) {
  Random random(8);
  for (auto [options, shape] : tiny_images()) {
    const auto x = random.tensor<typename TestType::Element, TestType::layout>(shape);
    for (const wp::PoolKind kind : all_kinds) {
      options.kind = kind;
      const wp::Pool<typename TestType::Element, TestType::layout> pool(options);
      check_against_reference(options, x);
      check_paths(pool.describe(shape), {" images"});
      CHECK(pool.workspace_bytes(shape) == pool.workspace_bytes({1, shape.channels, shape.spatial}));
    }
  }
}

TEST_CASE("the geometries with many tiles reach every kernel", "[pool]") {
  std::string called;
  for (const Geometry& geometry : large_geometries())
    called += kernels_called<wp::nchw>(geometry) + kernels_called<wp::nhwc>(geometry);
  check_paths(called, {"dense,", "few,", "along,", "group,", "halving,", "rolling,", "rolling_one,"});
}

TEMPLATE_TEST_CASE("pooling reads and writes only its strided views", "[pool]", ALL_FORMATS) {
  using T = typename TestType::Element;
  constexpr wp::Layout layout = TestType::layout;
  Random random(3);
  // A view of `shape` inside a larger tensor, which is filled with `value`.
  const auto inset = [&](wp::Tensor<T, layout>& whole, const wp::Shape& shape, T value) {
    wp::Shape larger{shape.batch, shape.channels + random.pick({0, 2})};
    wp::Extents origin;
    for (const Index extent : shape.spatial) {
      origin.push_back(random.between(0, 1));
      larger.spatial.push_back(extent + 2 * origin[origin.size() - 1]);
    }
    whole = wp::Tensor<T, layout>(larger, value);
    return whole.view()
        .channels((larger.channels - shape.channels) / 2, shape.channels)
        .crop(origin, shape.spatial);
  };
  for (int i = 0; i < 150; ++i) {
    const auto [options, shape] = random_geometry(random);
    INFO(describe(options, shape));
    wp::Tensor<T, layout> input;
    const auto x = inset(input, shape, T(not_a_number));
    for (const Index offset : offsets(x)) x.data()[offset] = T(random.normal());
    const std::vector<double> want = reference_pool(options, shape, flatten(x));
    if (want.empty()) continue;

    const wp::Pool<T, layout> pool(options);
    const T untouched(1024);
    wp::Tensor<T, layout> output;
    const auto y = inset(output, pool.output_shape(shape), untouched);
    pool(x, y);
    CHECK(count_wrong<T>(options.kind, flatten(y), want) == 0);
    CHECK(std::count(output.begin(), output.end(), untouched) == output.size() - y.shape().size());
  }
}

TEMPLATE_TEST_CASE("pooling takes an input that is broadcast by strides of 0", "[pool]", F32Nchw, F32Nhwc) {
  constexpr wp::Layout layout = TestType::layout;
  Random random(4);
  const auto row = random.tensor<float, layout>({1, 40, {1, 40}});
  wp::Strides strides = row.view().strides();
  strides.batch = strides.spatial[0] = 0;
  const wp::View<const float, layout> x(row.data(), {2, 40, {9, 40}}, strides);
  for (const Index kernel : {2, 7})
    check_against_reference({.kind = avg_include_pad, .kernel = kernel, .stride = 1, .padding = 1}, x);
}

TEMPLATE_TEST_CASE("one image of few channels is shared among threads", "[pool]", F32Nchw, F32Nhwc) {
  struct CountingPool {
    int used = 0;
    [[nodiscard]] static int workers() { return 64; }
    void run(int shares, wp::Task task) {
      used = shares;
      for (int i = 0; i < shares; ++i) task(i);
    }
  } workers;
  const wp::Tensor<float, TestType::layout> x({1, 1, {2048, 2048}}, 1);
  const wp::Pool<float, TestType::layout> pool({.kind = max, .kernel = 3, .stride = 1});
  const auto y = pool(x, {.executor = workers});
  CHECK(workers.used == 64);
  CHECK(std::count(y.begin(), y.end(), 1.0F) == y.size());
}
