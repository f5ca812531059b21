// The weight gradient's guard. The rounding error of the products at a point is in proportion to their size,
// so their sizes tell how far the transform back has cancelled. A NaN, an infinity or a wild value that the
// true gradient does not depend on all show there.
#pragma once

#include <cmath>

#include "wino/plan/accuracy.hpp"
#include "winopool/simd/lanes.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Of whole vectors, over the whole range of f32.
inline double sum_of_squares(const float* values, Index size) {
  constexpr Index together = 8;
  const auto sum = [=](const auto& scaled) WINOPOOL_INLINE {
    Array<Vec, together> sums{};
    const auto add = [&](Index j, Index offset) WINOPOOL_INLINE {
      const Vec value = scaled(load_vec(values + offset));
      sums[j] = xsimd::fma(value, value, sums[j]);
    };
    Index i = 0;
    for (; i + together * lanes <= size; i += together * lanes)
      unrolled<together>([&](Index j) WINOPOOL_INLINE { add(j, i + j * lanes); });
    for (; i < size; i += lanes) add(0, i);
    unrolled<together - 1>([&](Index j) WINOPOOL_INLINE { sums[0] += sums[j + 1]; });
    return double{xsimd::reduce_add(sums[0])};
  };
  const double plain = sum([](Vec v) WINOPOOL_INLINE { return v; });
  if (plain > 0x1p-80 && plain < 0x1p127) return plain;
  const float scale = plain > 1 ? 0x1p-80F : 0x1p90F;
  return sum([=](Vec v) WINOPOOL_INLINE { return v * scale; }) / scale / scale;
}

/// The squared norm of a point's column of A, by which the transform back magnifies its errors.
inline double squared_gain(const TileAxis& axis, Index point) {
  if (point == 0 || point == axis.points().finite) return 1;
  double sum = 0;
  for (Index tap = 0; tap < axis.taps; ++tap) sum += power(pair_points[(point - 1) / 2], 2 * tap);
  return sum;
}

/// Keeps the modelled error of a task's Winograd sums under the bound, as a share of those sums.
class NoiseBudget {
 public:
  /// For the squared norms of the products, times their gains, and of what they were transformed into.
  bool admits(double products, double sums, Index terms) {
    constexpr double most = 6e-6;  // 1e-5, less what the model was seen to miss by
    const double noise =
        noise_ + products * one_rounding * one_rounding * (real(terms) + transform_roundings);
    if (!std::isfinite(sums) || !(noise <= most * most * (signal_ + sums))) return false;
    noise_ = noise;
    signal_ += sums;
    return true;
  }

 private:
  double noise_ = 0;
  double signal_ = 0;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
