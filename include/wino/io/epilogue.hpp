// What turns biased sums into outputs, vectors in and vectors out. Every way to store calls this.
#pragma once

#include "wino/io/activations.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

struct Epilogue {
  enum class Residual { none, before, after };

  Activator activate;
  Residual residual = Residual::none;
  float residual_scale = 1;
  bool accumulate = false;

  [[nodiscard]] bool only_clamps() const {
    return activate.clamps() && residual == Residual::none && !accumulate;
  }

  /// The functions give vector i's slopes, its residual, and what the output holds now.
  template <Index n, class Slopes, class Skip, class Old>
  [[gnu::always_inline]] void apply(Array<Vec, n>& sums, const Slopes& slopes, const Skip& skip,
                                    const Old& old) const {
    const auto add_residual = [&]() WINOPOOL_INLINE {
      unrolled<n>([&](Index i)
                      WINOPOOL_INLINE { sums[i] = xsimd::fma(Vec(residual_scale), skip(i), sums[i]); });
    };
    if (residual == Residual::before) add_residual();
    activate(sums, slopes);
    if (residual == Residual::after) add_residual();
    if (accumulate) unrolled<n>([&](Index i) WINOPOOL_INLINE { sums[i] += old(i); });
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
