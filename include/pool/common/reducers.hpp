// The arithmetic of each kind of pooling. Kernels see it through a format, which needs this:
//
//   State                   a partial result for each lane
//   empty                   the result of a window with no element
//   State lift(Vec)         the partial result of one element
//   State merge(a, b[, c])  associative and commutative, since kernels take a window in any order
//   rounds, carry           whether merging rounds, and if so how a long sequence keeps its accuracy
//   finish, known           the last step of a pass, and what its store may assume
//   common                  whether it earns the compile time of kernels made for particular windows
#pragma once

#include <bit>
#include <limits>

#include "winopool/simd/float_mode.hpp"
#include "winopool/simd/lanes.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// Divides sums by a window's count, in the cheapest way that gives the bits of a true division. Made once
/// for many sums, on the thread that divides them.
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

/// What a pass does to a sum before it stores it. Only the last pass divides, and by the window's whole
/// divisor, so an exact sum gives the correctly rounded mean.
struct Finish {
  Divisor divisor = 1;
  const float* divisors = nullptr;  ///< if given, a further factor for each element of a row
  bool root = false;
};

struct Max {
  using State = Vec;
  static constexpr Known known = Known::exact;
  static constexpr bool common = true;
  static constexpr bool rounds = false;
  static constexpr float empty = -std::numeric_limits<float>::infinity();

  [[gnu::always_inline]] static State lift(Vec x) { return x; }
  [[gnu::always_inline]] static State merge(State a, State b) { return largest(a, b); }
  [[gnu::always_inline]] static State merge(State a, State b, State c) { return largest(a, b, c); }

  template <Index n, class Where>
  [[gnu::always_inline]] static void finish(Array<State, n>& /*states*/, const Finish& /*how*/,
                                            const Where& /*where*/) {}
};

struct Sum {
  using State = Vec;
  static constexpr Known known = Known::short_nans;
  static constexpr bool common = true;
  static constexpr bool rounds = true;
  static constexpr float empty = 0;

  [[gnu::always_inline]] static State lift(Vec x) { return x; }
  [[gnu::always_inline]] static State merge(State a, State b) { return a + b; }
  [[gnu::always_inline]] static State merge(State a, State b, State c) { return a + (b + c); }

  /// Moves `recent` into `earlier`, and leaves in it what rounding kept out.
  [[gnu::always_inline]] static void carry(State& earlier, State& recent) {
    const Vec sum = earlier + recent;
    const Vec lost = (earlier - sum) + recent;
    recent = xsimd::select(xsimd::abs(lost) < Vec(std::numeric_limits<float>::infinity()), lost, Vec(0));
    earlier = sum;
  }

  /// State i belongs at element `where(i)` of its row.
  template <Index n, class Where>
  [[gnu::always_inline]] static void finish(Array<State, n>& states, const Finish& how, const Where& where) {
    if (how.root) [[unlikely]] {
      unrolled<n>([&](Index i) WINOPOOL_INLINE { states[i] = square_root(states[i]); });
    } else if (how.divisors != nullptr) {
      unrolled<n>([&](Index i) WINOPOOL_INLINE {
        states[i] = quotient(states[i], Vec(how.divisor.count()) * load_vec(how.divisors + where(i)));
      });
    } else {
      how.divisor.divide(states);
    }
  }
};

struct SumOfSquares : Sum {
  static constexpr bool common = false;

  [[gnu::always_inline]] static State lift(Vec x) { return x * x; }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
