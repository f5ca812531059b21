// The activation functions on vectors. Each takes the slopes of its lanes' channels, and keeps a NaN.
#pragma once

#include <numbers>

#include "wino/options.hpp"
#include "winopool/simd/lanes.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

struct Clamp {
  Vec low;
  Vec high;

  [[gnu::always_inline]] Vec operator()(Vec x, Vec /*slope*/) const {
    return at_most(at_least(x, low), high);
  }
};

struct Slope {
  [[gnu::always_inline]] Vec operator()(Vec x, Vec slope) const {
    return xsimd::select(x < Vec(0), x * slope, x);
  }
};

/// The long ones are called through a pointer, so that they share one copy of the store loop.
struct Curve {
  Vec (*function)(Vec);

  explicit Curve(Activation::Kind kind) : function(pick(kind)) {}
  [[gnu::always_inline]] Vec operator()(Vec x, Vec /*slope*/) const { return function(x); }

 private:
  static Vec sigmoid(Vec x) { return quotient(Vec(1), Vec(1) + xsimd::exp(-x)); }
  static Vec tanh(Vec x) { return xsimd::select(xsimd::isnan(x), x, xsimd::tanh(x)); }
  static Vec silu(Vec x) { return quotient(x, Vec(1) + xsimd::exp(-x)); }
  static Vec hard_swish(Vec x) { return x * (at_most(at_least(x + 3, Vec(0)), Vec(6)) * (1.0F / 6)); }
  static Vec gelu(Vec x) { return x * 0.5F * xsimd::erfc(x * (-std::numbers::sqrt2_v<float> / 2)); }

  static Vec (*pick(Activation::Kind kind))(Vec) {
    switch (kind) {
      case Activation::Kind::sigmoid: return sigmoid;
      case Activation::Kind::tanh: return tanh;
      case Activation::Kind::silu: return silu;
      case Activation::Kind::hard_swish: return hard_swish;
      default: return gelu;
    }
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
