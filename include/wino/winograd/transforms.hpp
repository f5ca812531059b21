// The 1-D input, filter and output transforms. Lanes run across channels, so one pass serves either axis of
// any tile.
#pragma once

#include <array>

#include "wino/plan/matrices.hpp"
#include "winopool/simd/lanes.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Parallel lines of values, each value a run of channels. Steps are in floats.
struct Lines {
  float* data;
  Index step;  ///< along a line
  Index line_step = 0;
  Index tile_step = 0;
};

/// Which lines a pass transforms. On the side of the points, both axes are addressed by slot.
struct Pass {
  Lines pixels;
  Lines points;
  Points along;
  Points across = {};
  Index size;  ///< floats in a value, a multiple of `lanes`
  Index tiles = 1;

  /// Calls `body(pixels, points)` for each vector of each line. It takes copies, which the stores cannot
  /// alias.
  template <class Body>
  [[gnu::always_inline]] static void for_each_vector(const Pass pass, const Body& body) {
    for (Index tile = 0; tile < pass.tiles; ++tile) {
      for (Index line = 0; line < pass.across.count(); ++line) {
        float* pixel = pass.pixels.data + tile * pass.pixels.tile_step + line * pass.pixels.line_step;
        float* point =
            pass.points.data + tile * pass.points.tile_step + pass.across.slot(line) * pass.points.line_step;
        for (const float* const end = pixel + pass.size; pixel < end; pixel += lanes, point += lanes)
          body(pixel, point);
      }
    }
  }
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
  const Lines pixels = given.pixels;
  const Lines points = given.points;
  const Points along = given.along;
  const auto transform = [&](const float* from, float* to, bool infinity) WINOPOOL_INLINE {
    Array<Vec, finite + 1> d;
    WINOPOOL_UNROLL
    for (Index i = 0; i < finite; ++i) d[i] = load_vec(from + i * pixels.step);
    if (infinity) {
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
  };
  if (along.infinity)
    return Pass::for_each_vector(
        given, [&](const float* from, float* to) WINOPOOL_INLINE { transform(from, to, true); });
  Pass::for_each_vector(given,
                        [&](const float* from, float* to) WINOPOOL_INLINE { transform(from, to, false); });
}

/// pair_points[pair]^i, as a table so that it folds to a constant.
inline constexpr auto pair_powers = [] {
  Array<Array<double, max_points>, max_pairs> table{};
  for (Index pair = 0; pair < max_pairs; ++pair)
    for (Index i = 0; i < max_points; ++i) table[pair][i] = power(pair_points[pair], i);
  return table;
}();

/// [pairs][packed pairs][0, then each pair]: what turns the packed weights' 1 / L_p(p) into a smaller tile's.
inline constexpr auto rescales = [] {
  Array<Array<Array<float, max_pairs + 1>, max_pairs + 1>, max_pairs + 1> table{};
  for (Index packed = 0; packed <= max_pairs; ++packed) {
    for (Index own = 0; own <= packed; ++own) {
      table[own][packed][0] = static_cast<float>(cook_toom[own].zero_scale / cook_toom[packed].zero_scale);
      for (Index pair = 0; pair < own; ++pair)
        table[own][packed][pair + 1] =
            static_cast<float>(cook_toom[own].pair_scale[pair] / cook_toom[packed].pair_scale[pair]);
    }
  }
  return table;
}();

/// y = A v, for `outputs` outputs. Even outputs take each pair's sum, odd ones its difference, and the last
/// also takes infinity. It may run in place.
template <Index pairs, bool rescaled>
void output_pass(const Pass& given, Index outputs) {
  const Lines pixels = given.pixels;
  const Lines points = given.points;
  const Points along = given.along;
  const Array<float, max_pairs + 1> rescale = rescales[pairs][along.packed_pairs];
  const auto transform = [&](float* to, const float* from, Index count, bool infinity) WINOPOOL_INLINE {
    Array<Vec, 2 * pairs + 1> v;
    WINOPOOL_UNROLL
    for (Index i = 0; i <= 2 * pairs; ++i) {
      v[i] = load_vec(from + i * points.step);
      if constexpr (rescaled) v[i] *= rescale[(i + 1) / 2];
    }
    Array<Array<Vec, 2>, pairs + 1> folded{};
    WINOPOOL_UNROLL
    for (Index pair = 0; pair < pairs; ++pair)
      folded[pair] = {v[2 * pair + 1] + v[2 * pair + 2], v[2 * pair + 1] - v[2 * pair + 2]};
    WINOPOOL_UNROLL
    for (Index i = 0; i <= 2 * pairs; ++i) {
      Vec y = i == 0 ? v[0] + folded[0][0] : folded[0][i % 2];  // the first pair is +1 and -1
      WINOPOOL_UNROLL
      for (Index pair = 1; pair < pairs; ++pair) y = add_scaled(y, pair_powers[pair][i], folded[pair][i % 2]);
      if (i + 1 == count) {
        store_vec(to + i * pixels.step,
                  infinity ? y + load_vec(from + along.infinity_slot * points.step) : y);
        break;
      }
      store_vec(to + i * pixels.step, y);
    }
  };
  // The commonest case, three taps and an even tile, has a loop without branches.
  if (!rescaled && along.infinity && outputs == 2 * pairs)
    return Pass::for_each_vector(
        given, [&](float* to, const float* from) WINOPOOL_INLINE { transform(to, from, 2 * pairs, true); });
  Pass::for_each_vector(given, [&](float* to, const float* from)
                                   WINOPOOL_INLINE { transform(to, from, outputs, along.infinity); });
}

/// u = G g, for `taps` taps. In the weight gradient, the gradients of a tile's outputs take their place. It
/// may run in place.
template <Index pairs>
void filter_pass(const Pass& given, Index taps) {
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
      if (i == taps) break;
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

inline void transform_filter(const Pass& pass, Index taps) {
  static constexpr std::array passes{filter_pass<0>, filter_pass<1>, filter_pass<2>, filter_pass<3>,
                                     filter_pass<4>};
  passes[to_size(pass.along.pairs())](pass, taps);
}

inline void transform_input(const Pass& pass) {
  static constexpr std::array passes{input_pass<0>, input_pass<1>, input_pass<2>, input_pass<3>,
                                     input_pass<4>};
  passes[to_size(pass.along.pairs())](pass);
}

inline void transform_output(const Pass& pass, Index outputs) {
  static constexpr std::array whole{output_pass<0, false>, output_pass<1, false>, output_pass<2, false>,
                                    output_pass<3, false>, output_pass<4, false>};
  static constexpr std::array smaller{output_pass<0, true>, output_pass<1, true>, output_pass<2, true>,
                                      output_pass<3, true>};
  const std::size_t pairs = to_size(pass.along.pairs());
  (pass.along.pairs() == pass.along.packed_pairs ? whole[pairs] : smaller[pairs])(pass, outputs);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
