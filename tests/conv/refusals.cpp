// Bad arguments are refused by name, with nothing written. Plans obey their limits.
#include <algorithm>

#include "tests/conv/problem.hpp"
#include "tests/support/catch.hpp"

using test::Index;
using test::mentions;
using Conv = wp::Conv<float, wp::nhwc>;

TEST_CASE("a bad layer is refused with the reason, by both the constructor and check", "[conv]") {
  const std::vector<float> weights(std::size_t{8} * 4 * 9);
  const auto refused = [&](const wp::FilterShape& shape, const wp::ConvOptions& options,
                           const wp::Values& bias = {}) {
    const wp::Filters filters(weights, shape);
    std::string reason = test::error_from([&] { return Conv(filters, bias, options); });
    CHECK(Conv::check(filters, bias, options).value_or("") == reason);
    return reason;
  };
  const wp::FilterShape shape{.outputs = 8, .inputs = 4, .kernel = {3, 3}};
  const std::vector<float> three(3);
  CHECK(refused(shape, {}).empty());
  CHECK(mentions(refused(shape, {.stride = 0}), "stride is 0"));
  CHECK(mentions(refused(shape, {.stride = {1, 1, 1}}), "3 values"));
  CHECK(mentions(refused(shape, {.padding = -1}), "padding is -1"));
  CHECK(mentions(refused(shape, {.dilation = Index{1} << 40}), "dilation"));
  CHECK(mentions(refused(shape, {.groups = 3}), "groups is 3"));
  CHECK(mentions(refused(shape, {.groups = 0}), "groups is 0"));
  CHECK(mentions(refused(shape, {.activation = wp::clamp(1, 0)}), "clamps"));
  CHECK(mentions(refused(shape, {.activation = wp::prelu(three)}), "3 slopes"));
  CHECK(mentions(refused(shape, {.typical_input = wp::Shape{1, 5, {9, 9}}}), "5 channels"));
  CHECK(mentions(refused(shape, {.stride = 3, .algorithm = wp::Algorithm::winograd}), "stride is 3"));
  CHECK(mentions(refused(shape, {.stride = 3, .tile = 4}), "stride is 3"));
  CHECK(mentions(refused(shape, {.algorithm = wp::Algorithm::direct, .tile = 4}), "tile is 4"));
  CHECK(mentions(refused(shape, {.tile = 9}), "no tile of 9"));
  CHECK(mentions(refused(shape, {.max_packed_bytes = 100}), "max_packed_bytes is 100"));
  CHECK(mentions(refused(shape, {}, three), "bias has 3"));
  CHECK(mentions(refused({8, 36, {1, 1}}, {.algorithm = wp::Algorithm::winograd}), "kernel is 1x1"));
  CHECK(
      mentions(refused({32, 1, {3, 3}}, {.groups = 32, .algorithm = wp::Algorithm::winograd}), "depthwise"));
  CHECK(mentions(refused({8, 4, {3, 4}}, {}), "384 weights"));
  CHECK(mentions(refused({8, 4}, {}), "kernel is missing"));
  CHECK(mentions(refused({-8, 4, {3, 3}}, {}), "-8 outputs"));
  CHECK(mentions(refused({Index{1} << 62, Index{1} << 62, {3, 3}}, {}), "too large"));
}

TEST_CASE("a bad call is refused with the output untouched", "[conv]") {
  test::Random random(1);
  const auto problem = test::Problem::square(4, 4, 8, 8, 3, random);
  const Conv conv(problem.filters(), {.padding = 1});
  const Conv unpadded(problem.filters());
  auto x = random.tensor<float, wp::nhwc>(problem.shape());
  wp::Tensor<float, wp::nhwc> y(problem.shape(), 7);
  using Input = wp::View<const float, wp::nhwc>;
  const auto refused = [&](const Conv& which, Input input, wp::View<float, wp::nhwc> output,
                           const Conv::Call& call = {}) {
    std::string reason = test::error_from([&] { which(input, output, call); });
    CHECK(which.check(input, output, call).value_or("") == reason);
    CHECK(std::count(y.begin(), y.end(), 7.0F) == y.size());
    return reason;
  };
  std::vector<std::byte> short_workspace(conv.workspace_bytes(x.shape()) - 1);
  const auto* const null = static_cast<const float*>(nullptr);
  CHECK(mentions(refused(conv, x.view().channels(0, 3), y), "3 channels"));
  CHECK(mentions(refused(conv, {x.data(), {1, 4, 64}}, y), "spatial axes"));
  CHECK(mentions(refused(conv, {x.data(), {1, 4, {0, 8}}}, y), "1 or more"));
  CHECK(mentions(refused(conv, {x.data(), {1, 4, {Index{1} << 40, Index{1} << 40}}}, y), "too large"));
  CHECK(mentions(refused(conv, {null, x.shape()}, y), "null"));
  CHECK(mentions(refused(conv, {x.data(), x.shape(), {256, 2, {32, 4}}}, y), "innermost stride"));
  CHECK(mentions(refused(unpadded, x, y), "output has shape"));
  CHECK(mentions(refused(unpadded, x.view().crop({0, 0}, {2, 8}), y), "does not fit"));
  CHECK(mentions(refused(conv, y, y), "output overlaps input"));
  CHECK(mentions(refused(conv, x, {y.data(), y.shape(), {256, 1, {4, 4}}}), "overlap"));
  CHECK(mentions(refused(conv, x, y, {.residual = x.view().channels(0, 2)}), "residual has shape"));
  CHECK(mentions(refused(conv, x, y, {.residual = {y.data() + 1, y.shape()}}), "output overlaps residual"));
  CHECK(mentions(refused(conv, x, y, {.workspace = short_workspace}), "workspace has"));
  CHECK(mentions(refused(conv, x, y, {.workspace = std::as_writable_bytes(std::span(y))}), "workspace"));
}

TEST_CASE("the planner obeys the cap on packed weights", "[conv]") {
  test::Random random(2);
  const auto problem = test::Problem::square(32, 32, 48, 48, 3, random);
  wp::ConvOptions options = problem.options();
  std::vector<std::string> plans;
  while (!Conv::check(problem.filters(), {}, options)) {
    const Conv conv(problem.filters(), options);
    CHECK(conv.packed_bytes() <= options.max_packed_bytes);
    plans.push_back(conv.describe(problem.shape()));
    options.max_packed_bytes = conv.packed_bytes() * 3 / 4;
  }
  REQUIRE(plans.size() >= 2);
  for (const std::string& plan : plans) CHECK(mentions(plan, "winograd"));
  CHECK(!mentions(plans.front(), "compact"));
  CHECK(mentions(plans.back(), "compact"));
}

TEST_CASE("scratch is at most 8 MiB a thread, whatever the image", "[conv]") {
  const std::vector<float> weights(std::size_t{2048} * 49 * 4);
  for (const wp::Extents& kernel : {wp::Extents(3, 3), {1, 1}, {7, 7}, {3, 3, 3}}) {
    for (const Index dilation : {1, 36}) {
      for (const wp::Algorithm algorithm : {wp::Algorithm::winograd, wp::Algorithm::direct}) {
        if (algorithm == wp::Algorithm::winograd && kernel.volume() == 1) continue;
        const Conv conv(wp::Filters(weights.data(), {1, 2048, kernel}),
                        {.padding = wp::same_upper, .dilation = dilation, .algorithm = algorithm});
        const wp::Shape shape{64, 2048,
                              kernel.size() == 2 ? wp::Extents(4000, 6000) : wp::Extents(99, 99, 99)};
        CHECK(conv.workspace_bytes(shape, 1) <= std::size_t{8} << 20);
        CHECK(conv.workspace_bytes(shape, 64) <= std::size_t{64 * 8} << 20);
      }
    }
  }
}
