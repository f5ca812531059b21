// Division of sums by a window's count, in the cheapest way that gives the bits of a true division.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include "winopool/simd/float_mode.hpp"
#include "winopool/simd/lanes.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// Made once for many sums, on the thread that divides them.
class Divisor {
 public:
  /// Uninitialised, since arrays of these are made for every tile.
  Divisor() = default;
  /// For a whole number, 1 or more.
  Divisor(float count) : count_(count), reciprocal_(1 / count), way_(way_for(count)) {}

  [[nodiscard, gnu::always_inline]] float count() const { return count_; }

  template <Index n>
  [[gnu::always_inline]] void divide(Array<Vec, n>& sums) const {
    if (way_ == Way::multiply) {
      unrolled<n>([&](Index i) WINOPOOL_INLINE { sums[i] *= Vec(reciprocal_); });
    } else if (isa.slow_division && way_ == Way::correct) {
      unrolled<n>([&](Index i) WINOPOOL_INLINE { sums[i] = corrected(sums[i]); });
    } else {
      unrolled<n>([&](Index i) WINOPOOL_INLINE { sums[i] = quotient(sums[i], Vec(count_)); });
    }
  }

 private:
  enum class Way { multiply, correct, divide };

  static constexpr float most_corrected = 1 << 19;

  static Way way_for(float count) {
    constexpr std::uint32_t fraction = 0x7fffff;
    if ((std::bit_cast<std::uint32_t>(count) & fraction) == 0)
      return Way::multiply;  // the reciprocal is exact
    const bool safe =
        isa.slow_division && count < most_corrected && static_cast<int>(count) % 2 == 1 && float_mode() == 0;
    return safe ? Way::correct : Way::divide;
  }

  /// The remainder of a rough quotient is exact, so one step brings it within 2^-22 ulp. A quotient by an odd
  /// count, even a subnormal one, is 1 / (2 count) ulp or more from a tie. So the two round alike, in the
  /// default mode.
  [[nodiscard, gnu::always_inline]] Vec corrected(Vec sum) const {
    const Vec rough = sum * Vec(reciprocal_);
    const IntVec remainder = xsimd::bitwise_cast<std::int32_t>(xsimd::fma(rough, Vec(-count_), sum));
    // An infinite sum leaves Arm's default NaN, whose bits are above those of every finite number.
    const IntVec finite =
        xsimd::min(remainder, IntVec(std::bit_cast<std::int32_t>(std::numeric_limits<float>::max())));
    return xsimd::fma(xsimd::bitwise_cast<float>(finite), Vec(reciprocal_), rough);
  }

  float count_;
  float reciprocal_;
  Way way_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
