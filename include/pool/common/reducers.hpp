// The arithmetic of each kind of pooling. Kernels see it through a format, which needs this:
//
//   State                   a partial result for each lane
//   empty                   the result of a window with no element
//   State lift(Vec)         the partial result of one element
//   State merge(a, b[, c])  associative and commutative, since kernels take a window in any order
//   finish, known           the last step of a pass, and what its store may assume
//   common                  whether it earns the compile time of kernels made for particular windows
#pragma once

#include <limits>

#include "pool/common/divisor.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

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
  static constexpr float empty = 0;

  [[gnu::always_inline]] static State lift(Vec x) { return x; }
  [[gnu::always_inline]] static State merge(State a, State b) { return a + b; }
  [[gnu::always_inline]] static State merge(State a, State b, State c) { return a + (b + c); }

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
