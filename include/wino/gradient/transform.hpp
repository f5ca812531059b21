// The 1-D transform of the gradients of outputs.
#pragma once

#include "wino/winograd/transforms.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// u = G d, for `outputs` gradients of outputs, which take the filter's place when the weight gradient is
/// found. It may run in place.
template <Index pairs>
void gradient_pass(const Pass& given, Index outputs) {
  static constexpr CookToom matrices(pairs);
  const Lines pixels = given.pixels;
  const Lines points = given.points;
  const Points along = given.along;
  Pass::for_each_vector(given, [&](const float* from, float* to) WINOPOOL_INLINE {
    const Vec first = load_vec(from);
    Vec last = first;
    Array<Array<Vec, 2>, pairs + 1> sums;  // of the even and the odd ones
    unrolled<pairs>([&](Index pair) WINOPOOL_INLINE { sums[pair] = {first, Vec(0)}; });
    WINOPOOL_UNROLL
    for (Index i = 1; i <= 2 * pairs; ++i) {
      if (i == outputs) break;
      last = load_vec(from + i * pixels.step);
      unrolled<pairs>([&](Index pair) WINOPOOL_INLINE {
        sums[pair][i % 2] = add_scaled(sums[pair][i % 2], pair_powers[pair][i], last);
      });
    }
    if (along.infinity) store_vec(to + along.infinity_slot * points.step, last);
    store_vec(to, first * static_cast<float>(matrices.zero_scale));
    unrolled<pairs>([&](Index pair) WINOPOOL_INLINE {
      const Vec even = sums[pair][0] * static_cast<float>(matrices.pair_scale[pair]);
      store_vec(to + (2 * pair + 1) * points.step,
                add_scaled(even, matrices.pair_scale[pair], sums[pair][1]));
      store_vec(to + (2 * pair + 2) * points.step,
                add_scaled(even, -matrices.pair_scale[pair], sums[pair][1]));
    });
  });
}

inline void transform_gradient(const Pass& pass, Index outputs) {
  static constexpr std::array passes{gradient_pass<0>, gradient_pass<1>, gradient_pass<2>, gradient_pass<3>,
                                     gradient_pass<4>};
  passes[to_size(pass.along.pairs())](pass, outputs);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
