// The arithmetic of each kind of pooling. Kernels see it through a format, which needs this:
//
//   State                   a partial result for each lane
//   empty                   the result of a window with no element
//   State lift(Vec)         the partial result of one element
//   State merge(a, b[, c])  associative and commutative, since kernels take a window in any order
//   finish, store           the last steps of a pass
//   common                  whether it earns the compile time of kernels made for particular windows
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include "pool/lanes.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

template <Index n, class Body>
[[gnu::always_inline]] inline void unrolled(const Body& body) {
  WINOPOOL_UNROLL
  for (Index i = 0; i < n; ++i) body(i);
}

/// What a pass does to a sum before it stores it. Only the last pass divides, and by the window's whole
/// divisor, so an exact sum gives the correctly rounded mean.
struct Finish {
  float divisor = 1;
  const float* divisors = nullptr;  ///< if given, a further factor for each element of a row
  bool root = false;
};

/// Divides by a count. Only a power of two has an exact reciprocal, which negating its exponent gives.
template <Index n>
[[gnu::always_inline]] inline void divide(Array<Vec, n>& sums, float count) {
  constexpr std::uint32_t fraction = 0x7fffff;
  constexpr auto one = std::bit_cast<std::uint32_t>(1.0F);
  const auto bits = std::bit_cast<std::uint32_t>(count);
  if ((bits & fraction) == 0) {
    const Vec reciprocal(std::bit_cast<float>(2 * one - bits));
    unrolled<n>([&](Index i) WINOPOOL_INLINE { sums[i] *= reciprocal; });
  } else {
    unrolled<n>([&](Index i) WINOPOOL_INLINE { sums[i] /= Vec(count); });
  }
}

struct Max {
  using State = Vec;
  static constexpr bool common = true;
  static constexpr float empty = -std::numeric_limits<float>::infinity();

  [[gnu::always_inline]] static State lift(Vec x) { return x; }
  [[gnu::always_inline]] static State merge(State a, State b) { return largest(a, b); }
  [[gnu::always_inline]] static State merge(State a, State b, State c) { return largest(a, b, c); }

  template <Index n, class Where>
  [[gnu::always_inline]] static void finish(Array<State, n>& /*states*/, const Finish& /*how*/,
                                            const Where& /*where*/) {}
  template <class T>
  [[gnu::always_inline]] static void store(T* to, State state) {
    store_exact(to, state);
  }
};

struct Sum {
  using State = Vec;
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
      unrolled<n>([&](Index i)
                      WINOPOOL_INLINE { states[i] /= Vec(how.divisor) * load_vec(how.divisors + where(i)); });
    } else {
      divide(states, how.divisor);
    }
  }
  template <class T>
  [[gnu::always_inline]] static void store(T* to, State state) {
    store_rounded(to, state);
  }
};

struct SumOfSquares : Sum {
  static constexpr bool common = false;

  [[gnu::always_inline]] static State lift(Vec x) { return x * x; }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
