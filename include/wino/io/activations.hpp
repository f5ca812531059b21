// The activation functions on vectors. Every one keeps a NaN.
#pragma once

#include <numbers>

#include "wino/options.hpp"
#include "winopool/simd/lanes.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Lowest power first.
template <class... Rest>
[[gnu::always_inline]] inline Vec polynomial(Vec x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Vec(first);
  } else {
    return xsimd::fma(polynomial(x, rest...), x, Vec(first));
  }
}

/// e^x = 2^n e^r, to a relative error of 4e-7, in half the steps of xsimd's. It is 0 below 2^-126.5, and
/// infinite above 2^127.5.
[[gnu::always_inline]] inline Vec exponential(Vec x) {
  constexpr float shift = 0x1.8p23F + 127;  // adding it leaves n, with the exponent's bias, in the low bits
  x = at_most(at_least(x, Vec(-88)), Vec(88.7F));
  const Vec shifted = xsimd::fma(x, Vec(std::numbers::log2e_v<float>), Vec(shift));
  const Vec r = xsimd::fma(shifted - Vec(shift), Vec(-std::numbers::ln2_v<float>), x);
  return polynomial(r, 1, 0.999999706F, 0.499991481F, 0.166676376F, 0.0418981204F, 0.00829029306F) *
         xsimd::bitwise_cast<float>(xsimd::bitwise_cast<std::uint32_t>(shifted) << 23);
}

/// In place of the slopes, from a caller that serves no other kind of activation.
struct OnlyClamps {};

class Activator {
 public:
  explicit Activator(const Activation& activation)
      : kind_(activation.kind), low_(activation.low), high_(activation.high), curve_(pick(kind_)) {}

  [[nodiscard]] bool clamps() const { return kind_ == Activation::Kind::clamp; }

  [[nodiscard]] float low() const { return low_; }
  [[nodiscard]] float high() const { return high_; }

  /// For one that `clamps()`: a copy in which the compiler can see that.
  [[nodiscard]] Activator as_clamp() const {
    Activator copy = *this;
    copy.kind_ = Activation::Kind::clamp;
    return copy;
  }

  /// `slopes(i)` gives those of vector i's lanes.
  template <Index n, class Slopes>
  [[gnu::always_inline]] void operator()(Array<Vec, n>& x, const Slopes& slopes) const {
    if constexpr (!std::same_as<Slopes, OnlyClamps>) {
      if (kind_ == Activation::Kind::slope)
        return unrolled<n>(
            [&](Index i) WINOPOOL_INLINE { x[i] = xsimd::select(x[i] < Vec(0), x[i] * slopes(i), x[i]); });
      if (n <= 4 && kind_ == Activation::Kind::silu)
        return unrolled<n>([&](Index i) WINOPOOL_INLINE { x[i] = silu(x[i]); });
      if (!clamps()) {
        Array<Vec, n> in_memory;
        unrolled<n>([&](Index i) WINOPOOL_INLINE { in_memory[i] = x[i]; });
        curve_(in_memory.begin(), n);
        return unrolled<n>([&](Index i) WINOPOOL_INLINE { x[i] = in_memory[i]; });
      }
    }
    // Four vectors repay a branch.
    if (n < 4 || has_low_) unrolled<n>([&](Index i) WINOPOOL_INLINE { x[i] = at_least(x[i], Vec(low_)); });
    if (n < 4 || has_high_) unrolled<n>([&](Index i) WINOPOOL_INLINE { x[i] = at_most(x[i], Vec(high_)); });
  }

 private:
  /// The long functions are called through a pointer, so that every caller shares one copy.
  using Curve = void (*)(Vec* values, Index count);

  static Vec sigmoid(Vec x) { return quotient(Vec(1), Vec(1) + exponential(-x)); }
  static Vec tanh(Vec x) { return xsimd::select(xsimd::isnan(x), x, xsimd::tanh(x)); }
  [[gnu::always_inline]] static Vec silu(Vec x) { return quotient(x, Vec(1) + exponential(-x)); }
  static Vec hard_swish(Vec x) { return x * (at_most(at_least(x + 3, Vec(0)), Vec(6)) * (1.0F / 6)); }

  /// The normal tail P(normal > a) is exp(-a^2 / 2) times a polynomial in t = 1 / (1 + 0.3 a), which is
  /// fitted to a relative error of 1.5e-7.
  static Vec gelu(Vec x) {
    const Vec t = quotient(Vec(1), xsimd::fma(xsimd::abs(x), Vec(0.3F), Vec(1)));
    const Vec tail = exponential(x * (x * -0.5F)) * t *
                     polynomial(t, 0.119629299F, 0.120753952F, 0.0999135077F, 0.128561623F, -0.0536837387F,
                                0.206353734F, -0.157203296F, 0.0356748466F);
    return x * xsimd::select(x < Vec(0), tail, Vec(1) - tail);
  }

  template <Vec (*function)(Vec)>
  [[gnu::flatten]] static void each(Vec* values, Index count) {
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
  bool has_low_ = low_ != -std::numeric_limits<float>::infinity();
  bool has_high_ = high_ != std::numeric_limits<float>::infinity();
  Curve curve_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
