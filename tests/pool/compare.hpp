// Runs a pooling in hostile surroundings and compares it with the reference.
#pragma once

#include <limits>

#include "pool/reference.hpp"
#include "support/catch.hpp"
#include "support/data.hpp"
#include "support/pool.hpp"

namespace test {

inline constexpr std::array all_kinds{wp::PoolKind::max, wp::PoolKind::avg_include_pad,
                                      wp::PoolKind::avg_exclude_pad, wp::PoolKind::l2};
inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
inline constexpr float infinity = std::numeric_limits<float>::infinity();

inline std::string describe(const wp::PoolOptions& options, const wp::Shape& shape) {
  return wp::detail::concat(shape, " kernel ", options.kernel, " stride ", options.stride, " padding ",
                            options.padding.before, " and ", options.padding.after, " dilation ",
                            options.dilation, options.ceil_mode ? " ceil" : "", " adaptive ",
                            options.adaptive);
}

/// How many outputs are off by more than one rounding to T, plus f32's error on sums of values near 1.
/// A maximum must be exact.
template <class T>
Index count_wrong(wp::PoolKind kind, const std::vector<double>& got, const std::vector<double>& want) {
  if (got.size() != want.size()) return std::ssize(want) + 1;
  // Spelt out, because Eigen 3.4 has wrong numeric_limits for the 16-bit types.
  const int digits = std::same_as<T, float> ? 24 : std::same_as<T, wp::f16> ? 11 : 8;
  const double rounding = std::ldexp(1.0, -digits);
  Index wrong = 0;
  for (std::size_t i = 0; i < want.size(); ++i) {
    const bool exact = kind == wp::PoolKind::max || !std::isfinite(want[i]);
    const bool right = exact ? got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))
                             : std::abs(got[i] - want[i]) <= (rounding + 1e-6) * std::abs(want[i]) + 1e-6;
    wrong += right ? 0 : 1;
  }
  return wrong;
}

/// Small multiples of `unit`, whose sums are exact in any order.
template <class T, wp::Layout L>
wp::Tensor<T, L> whole_numbers(Random& random, const wp::Shape& shape, float unit = 1) {
  wp::Tensor<T, L> x(shape);
  for (T& value : x) value = T(unit * static_cast<float>(random.between(-20, 99)));
  return x;
}

/// How many outputs are not the wanted value, rounded to f32 and then to T.
template <class T>
Index count_misrounded(const std::vector<double>& got, std::vector<double> want) {
  for (double& value : want) value = static_cast<double>(T(static_cast<float>(value)));
  return count_wrong<T>(wp::PoolKind::max, got, want);
}

/// The output and a misaligned workspace start full of NaN, so nothing may depend on what they held.
template <class T, wp::Layout L>
void check_against_reference(const wp::PoolOptions& options, wp::View<const T, L> x) {
  const std::vector<double> want = reference_pool(options, x.shape(), flatten(x));
  const wp::Pool<T, L> pool(options);
  INFO(describe(options, x.shape()));
  if (want.empty()) {
    CHECK(mentions(error_from([&] { (void)pool(x); }), "does not fit"));
    return;
  }
  INFO(pool.describe(x.shape()));
  wp::Tensor<T, L> y(pool.output_shape(x.shape()), T(not_a_number));
  std::vector<std::byte> workspace(pool.workspace_bytes(x.shape()) + 1, std::byte{0xff});
  pool(x, y, {.workspace = std::span(workspace).subspan(1)});
  CHECK(count_wrong<T>(options.kind, flatten(y), want) == 0);
}

template <class T, wp::Layout L>
void check_against_reference(const wp::PoolOptions& options, const wp::Tensor<T, L>& x) {
  check_against_reference<T, L>(options, x.view());
}

/// Fails if the planner has stopped taking one of these paths, which would leave its kernels untested.
inline void check_paths(const std::string& descriptions, std::initializer_list<const char*> paths) {
  for (const char* path : paths) {
    INFO(path);
    const bool taken = descriptions.find(path) != std::string::npos;
    CHECK(taken);
  }
}

struct Geometry {
  wp::PoolOptions options;
  wp::Shape shape;
};

/// Batches of images that are tiny on every instruction set.
inline std::vector<Geometry> tiny_images() {
  using enum wp::PoolKind;
  return {{{.kind = max, .kernel = 2}, {301, 1, {2, 2}}},
          {{.kind = max, .kernel = 3, .stride = 2, .padding = 1}, {160, 3, {4, 5}}},
          {{.kind = max, .kernel = 3, .stride = 1, .padding = 1}, {131, 1, {8, 8}}},
          {{.kind = max, .adaptive = 1}, {128, 1, {1, 1}}},
          {{.kind = max, .adaptive = {1, 2, 3}}, {70, 2, {2, 3, 5}}}};
}

/// Mostly the windows that networks use, at sizes on both sides of every vector width, and some of any kind.
inline Geometry random_geometry(Random& random) {
  const Index rank = random.pick({1, 2, 2, 2, 3});
  const Index style = random.between(0, 5);
  wp::PoolOptions options{.kind = all_kinds[static_cast<std::size_t>(random.between(0, 3))]};
  wp::Shape shape{.batch = random.pick({1, 1, 2}), .channels = random.pick({1, 1, 2, 3, 5, 8, 17, 32, 67})};
  wp::Extents dilation;
  wp::Sides sides{{}, {}};
  Index room = 6000 / shape.channels;
  for (Index axis = 0; axis < rank; ++axis) {
    const bool last = axis == rank - 1;
    const Index size =
        random.between(1, std::min<Index>(room, last ? random.pick({20, 150, 300}) : 36 / rank));
    room = std::max<Index>(room / size, 1);
    shape.spatial.push_back(size);
    if (style == 0) {
      options.adaptive.push_back(random.pick({1, 1, 2, 3, 7, 40 / rank}));
      continue;
    }
    const Index kernel = random.between(1, style == 1 ? 40 / (rank * rank - rank + 1) : 4);
    const Index most_padding = style == 2 ? 0 : style == 3 ? kernel + 3 : kernel / 2;
    options.kernel.push_back(kernel);
    options.stride.push_back(style == 2 ? kernel : random.pick({1, 1, 1, 2, 2, 3, 4, 9}));
    dilation.push_back(style == 3 || random.one_in(8) ? random.between(1, 3) : 1);
    sides.before.push_back(random.between(0, most_padding));
    sides.after.push_back(random.between(0, most_padding));
  }
  if (style == 0) return {options, shape};
  options.dilation = dilation;
  options.padding = random.one_in(8) ? (random.one_in(2) ? wp::same_upper : wp::same_lower) : sides;
  options.ceil_mode = random.one_in(3);
  return {options, shape};
}

}  // namespace test
