// The Cook-Toom matrices of F(m, r), which gets m outputs of an r-tap filter from n = m + r - 1 products:
//
//   y = A ((G g) * (B d)),   with one row of G and B, and one column of A, for each point p:
//   G[p][k] = p^k / L_p(p)      A[i][p] = p^i
//   B[p] = the coefficients of L_p(x), the product of (x - q) over the other points q
//
// Every tile takes its points from one list: 0, then pairs +a and -a, then infinity if n is even. So G
// depends on n only by a factor per point, and weights packed for one tile also serve the smaller tiles at
// the edges of an image.
#pragma once

#include <cmath>

#include "winopool/detail/index.hpp"

namespace winopool::detail {

inline constexpr Index max_pairs = 4;
inline constexpr Index max_points = 2 * max_pairs + 2;
inline constexpr Array<double, max_pairs> pair_points{1, 2, 0.5, 4.0 / 3};

constexpr double power(double base, Index exponent) {
  return exponent == 0 ? 1 : base * power(base, exponent - 1);
}

/// The points of a tile along one axis, and the slots that they have among the packed weights.
struct Points {
  Index finite = 1;
  bool infinity = false;
  Index infinity_slot = 1;
  Index packed_pairs = 0;  ///< of the tile that the weights were packed for

  /// The first `n` points.
  static constexpr Points first(Index n) {
    return {.finite = (n - 1) | 1,
            .infinity = n % 2 == 0,
            .infinity_slot = (n - 1) | 1,
            .packed_pairs = (n - 1) / 2};
  }

  /// The fewest of these points that make a tile of at least `n` inputs.
  [[nodiscard]] constexpr Points subset(Index n) const {
    Points fewer = first(infinity ? n : n | 1);
    fewer.infinity_slot = infinity_slot;
    fewer.packed_pairs = packed_pairs;
    return fewer;
  }

  [[nodiscard]] constexpr Index count() const { return finite + (infinity ? 1 : 0); }
  [[nodiscard]] constexpr Index pairs() const { return finite / 2; }
  [[nodiscard]] constexpr Index slot(Index i) const { return i < finite ? i : infinity_slot; }
  [[nodiscard]] constexpr bool uses(Index at) const {
    return at < finite || (infinity && at == infinity_slot);
  }
};

/// B and A, factored by their symmetry. With Q(x) the product of (x^2 - a^2) over all pairs, and Q_a the
/// same without its own pair,
///
///   L_0 = Q      L_infinity = x Q      L_(+a) and L_(-a) = x^2 Q_a + a x Q_a and x^2 Q_a - a x Q_a
struct CookToom {
  using Polynomial = Array<double, max_pairs + 1>;  ///< in x^2, lowest power first

  Polynomial all{};                       ///< Q
  Array<Polynomial, max_pairs> others{};  ///< Q_a
  double zero_scale = 0;                  ///< 1 / L_0(0)
  Array<double, max_pairs> pair_scale{};  ///< 1 / L_a(a), which is also 1 / L_(-a)(-a)

  explicit constexpr CookToom(Index pairs) : all(product(pairs, pairs)), zero_scale(1 / all[0]) {
    for (Index pair = 0; pair < pairs; ++pair) {
      others[pair] = product(pairs, pair);
      double value = 0;
      for (Index i = 0; i < pairs; ++i) value += 2 * others[pair][i] * power(pair_points[pair], 2 * i + 2);
      pair_scale[pair] = 1 / value;
    }
  }

 private:
  static constexpr Polynomial product(Index pairs, Index omitted) {
    Polynomial result{1};
    for (Index pair = 0; pair < pairs; ++pair) {
      if (pair == omitted) continue;
      for (Index i = max_pairs; i >= 0; --i)
        result[i] = (i > 0 ? result[i - 1] : 0) - power(pair_points[pair], 2) * result[i];
    }
    return result;
  }
};

inline constexpr Array<CookToom, max_pairs + 1> cook_toom{CookToom(0), CookToom(1), CookToom(2), CookToom(3),
                                                          CookToom(4)};

constexpr double squared_norm(const CookToom::Polynomial& polynomial) {
  double sum = 0;
  for (const double coefficient : polynomial) sum += coefficient * coefficient;
  return sum;
}

/// G, for a filter of `taps` taps.
constexpr double filter_coefficient(const Points& points, Index point, Index tap, Index taps) {
  const CookToom& matrices = cook_toom[points.pairs()];
  if (point == points.finite) return tap == taps - 1 ? 1 : 0;
  if (point == 0) return tap == 0 ? matrices.zero_scale : 0;
  const Index pair = (point - 1) / 2;
  return matrices.pair_scale[pair] * power(point % 2 == 1 ? pair_points[pair] : -pair_points[pair], tap);
}

/// How much F(m, r) magnifies the rounding errors of the products, on independent data: the root mean
/// square, over outputs i, of the sum over points of (A[i][p] |G[p]| |B[p]|)^2 / r. Axes multiply.
inline double error_gain(Index m, Index r) {
  const Points points = Points::first(m + r - 1);
  const CookToom& matrices = cook_toom[points.pairs()];
  const auto squared_powers = [](double a, Index count) {
    double sum = 0;
    for (Index i = 0; i < count; ++i) sum += power(a, 2 * i);
    return sum;
  };
  double sum = squared_norm(matrices.all) * (power(matrices.zero_scale, 2) + (points.infinity ? 1 : 0));
  for (Index pair = 0; pair < points.pairs(); ++pair) {
    const double a = pair_points[pair];
    sum += 2 * power(matrices.pair_scale[pair], 2) * squared_powers(a, m) * squared_powers(a, r) *
           squared_norm(matrices.others[pair]) * (1 + a * a);
  }
  return std::sqrt(sum / static_cast<double>(m * r));
}

}  // namespace winopool::detail
