// The activation functions on vectors. Every one keeps a NaN.
#pragma once

#include <numbers>

#include "wino/options.hpp"
#include "winopool/simd/lanes.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// In place of the slopes, from a caller that serves no other kind of activation.
struct OnlyClamps {};

class Activator {
 public:
  explicit Activator(const Activation& activation)
      : kind_(activation.kind), low_(activation.low), high_(activation.high), curve_(pick(kind_)) {}

  [[nodiscard]] bool clamps() const { return kind_ == Activation::Kind::clamp; }

  /// `slopes(i)` gives those of vector i's lanes.
  template <Index n, class Slopes>
  [[gnu::always_inline]] void operator()(Array<Vec, n>& x, const Slopes& slopes) const {
    if constexpr (!std::same_as<Slopes, OnlyClamps>) {
      if (kind_ == Activation::Kind::slope)
        return unrolled<n>(
            [&](Index i) WINOPOOL_INLINE { x[i] = xsimd::select(x[i] < Vec(0), x[i] * slopes(i), x[i]); });
      if (!clamps()) {
        Array<Vec, n> in_memory;
        unrolled<n>([&](Index i) WINOPOOL_INLINE { in_memory[i] = x[i]; });
        curve_(in_memory.begin(), n);
        return unrolled<n>([&](Index i) WINOPOOL_INLINE { x[i] = in_memory[i]; });
      }
    }
    unrolled<n>([&](Index i) WINOPOOL_INLINE { x[i] = at_most(at_least(x[i], Vec(low_)), Vec(high_)); });
  }

 private:
  /// The long functions are called through a pointer, so that every caller shares one copy.
  using Curve = void (*)(Vec* values, Index count);

  static Vec sigmoid(Vec x) { return quotient(Vec(1), Vec(1) + xsimd::exp(-x)); }
  static Vec tanh(Vec x) { return xsimd::select(xsimd::isnan(x), x, xsimd::tanh(x)); }
  static Vec silu(Vec x) { return quotient(x, Vec(1) + xsimd::exp(-x)); }
  static Vec hard_swish(Vec x) { return x * (at_most(at_least(x + 3, Vec(0)), Vec(6)) * (1.0F / 6)); }
  static Vec gelu(Vec x) { return x * 0.5F * xsimd::erfc(x * (-std::numbers::sqrt2_v<float> / 2)); }

  template <Vec (*function)(Vec)>
  static void each(Vec* values, Index count) {
    for (Index i = 0; i < count; ++i) values[i] = function(values[i]);
  }

  static Curve pick(Activation::Kind kind) {
    switch (kind) {
      case Activation::Kind::sigmoid: return each<sigmoid>;
      case Activation::Kind::tanh: return each<tanh>;
      case Activation::Kind::silu: return each<silu>;
      case Activation::Kind::hard_swish: return each<hard_swish>;
      default: return each<gelu>;
    }
  }

  Activation::Kind kind_;
  float low_;
  float high_;
  Curve curve_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
