// The 1-D input and output transforms. Lanes run across channels, so one pass serves either axis of any tile.
#pragma once

#include "wino/matrices.hpp"
#include "winopool/simd.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Parallel lines of values, each value a run of channels. Steps are in floats.
struct Lines {
  float* data;
  Index step;  ///< along a line
  Index line_step = 0;
};

/// Which lines a pass transforms. On the side of the points, both axes are addressed by slot.
struct Pass {
  Lines pixels;
  Lines points;
  Points along;
  Points across = {};
  Index size;  ///< floats in a value, a multiple of `lanes`
};

/// sum + factor * x. The factor is a constant once the caller's loops unroll, so 0 and 1 cost no multiply.
[[gnu::always_inline]] inline Vec add_scaled(Vec sum, double factor, Vec x) {
  if (factor == 0) return sum;
  if (factor == 1) return sum + x;
  if (factor == -1) return sum - x;
  return xsimd::fma(Vec(static_cast<float>(factor)), x, sum);
}

/// A polynomial in x^2 with leading coefficient 1, applied to d[0], d[2], ..., d[2 * degree].
template <Index degree>
[[gnu::always_inline]] inline Vec apply(const CookToom::Polynomial& polynomial, const Vec* d) {
  Vec sum = d[2 * degree];
  WINOPOOL_UNROLL
  for (Index i = 0; i < degree; ++i) sum = add_scaled(sum, polynomial[i], d[2 * i]);
  return sum;
}

/// v = B d. It may run in place.
template <Index pairs>
void input_pass(const Pass& given) {
  static constexpr CookToom matrices(pairs);
  constexpr Index finite = 2 * pairs + 1;
  const auto [pixels, points, along, across, size] = given;  // copies, which the stores cannot alias
  for (Index line = 0; line < across.count(); ++line) {
    const float* from = pixels.data + line * pixels.line_step;
    float* to = points.data + across.slot(line) * points.line_step;
    for (const float* const end = from + size; from < end; from += lanes, to += lanes) {
      Array<Vec, finite + 1> d;
      WINOPOOL_UNROLL
      for (Index i = 0; i < finite; ++i) d[i] = load_vec(from + i * pixels.step);
      if (along.infinity) {
        d[finite] = load_vec(from + finite * pixels.step);
        store_vec(to + along.infinity_slot * points.step, apply<pairs>(matrices.all, &d[1]));
      }
      store_vec(to, apply<pairs>(matrices.all, &d[0]));
      if constexpr (pairs > 0) {
        WINOPOOL_UNROLL
        for (Index pair = 0; pair < pairs; ++pair) {
          const Vec odd = apply<pairs - 1>(matrices.others[pair], &d[1]);
          const Vec even = apply<pairs - 1>(matrices.others[pair], &d[2]);
          store_vec(to + (2 * pair + 1) * points.step, add_scaled(even, pair_points[pair], odd));
          store_vec(to + (2 * pair + 2) * points.step, add_scaled(even, -pair_points[pair], odd));
        }
      }
    }
  }
}

/// pair_points[pair]^i, as a table so that it folds to a constant.
inline constexpr auto pair_powers = [] {
  Array<Array<double, max_points>, max_pairs> table{};
  for (Index pair = 0; pair < max_pairs; ++pair)
    for (Index i = 0; i < max_points; ++i) table[pair][i] = power(pair_points[pair], i);
  return table;
}();

/// y = A v, for `outputs` outputs. Even outputs take each pair's sum, odd ones its difference, and the last
/// also takes infinity. It may run in place.
template <Index pairs>
void output_pass(const Pass& given, Index outputs) {
  static constexpr CookToom matrices(pairs);
  const auto [pixels, points, along, across, size] = given;
  for (Index line = 0; line < across.count(); ++line) {
    const float* from = points.data + across.slot(line) * points.line_step;
    float* to = pixels.data + line * pixels.line_step;
    for (const float* const end = from + size; from < end; from += lanes, to += lanes) {
      Array<Array<Vec, 2>, pairs + 1> folded{};
      WINOPOOL_UNROLL
      for (Index pair = 0; pair < pairs; ++pair) {
        const Vec plus =
            load_vec(from + (2 * pair + 1) * points.step) * static_cast<float>(matrices.pair_scale[pair]);
        const Vec minus = load_vec(from + (2 * pair + 2) * points.step);
        folded[pair] = {add_scaled(plus, matrices.pair_scale[pair], minus),
                        add_scaled(plus, -matrices.pair_scale[pair], minus)};
      }
      WINOPOOL_UNROLL
      for (Index i = 0; i <= 2 * pairs; ++i) {
        Vec y = folded[0][i % 2];  // the first pair is +1 and -1
        if (i == 0) y = add_scaled(y, matrices.zero_scale, load_vec(from));
        WINOPOOL_UNROLL
        for (Index pair = 1; pair < pairs; ++pair)
          y = add_scaled(y, pair_powers[pair][i], folded[pair][i % 2]);
        if (i + 1 == outputs) {
          store_vec(to + i * pixels.step,
                    along.infinity ? y + load_vec(from + along.infinity_slot * points.step) : y);
          break;
        }
        store_vec(to + i * pixels.step, y);
      }
    }
  }
}

inline void transform_input(const Pass& pass) {
  static constexpr Array<void (*)(const Pass&), max_pairs + 1> passes{
      input_pass<0>, input_pass<1>, input_pass<2>, input_pass<3>, input_pass<4>};
  passes[pass.along.pairs()](pass);
}

inline void transform_output(const Pass& pass, Index outputs) {
  static constexpr Array<void (*)(const Pass&, Index), max_pairs + 1> passes{
      output_pass<0>, output_pass<1>, output_pass<2>, output_pass<3>, output_pass<4>};
  passes[pass.along.pairs()](pass, outputs);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
