// Vectors of 16-bit floats that are not widened, for work that only compares and moves them.
#pragma once

#include <bit>
#include <utility>

#include "winopool/simd/vec.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// The bits of f16 or bf16 values, twice as many as a `Vec` holds.
using Halves = xsimd::batch<std::int16_t, Architecture>;

#ifdef WINOPOOL_F16
inline constexpr bool compares_f16 = true;

[[gnu::always_inline]] inline Halves largest_f16(Halves a, Halves b) {
#ifdef WINOPOOL_SVE
  return Halves(
      svreinterpret_s16(svmax_x(svptrue_b8(), svreinterpret_f16_s16(a.data), svreinterpret_f16_s16(b.data))));
#else
  return vreinterpretq_s16_f16(vmaxq_f16(vreinterpretq_f16_s16(a), vreinterpretq_f16_s16(b)));
#endif
}
#else
inline constexpr bool compares_f16 = false;

Halves largest_f16(Halves a, Halves b);  // never called
#endif

/// Moves each odd lane into the even one before it.
[[gnu::always_inline]] inline Halves odd_down(Halves v) {
  return xsimd::bitwise_cast<std::int16_t>(xsimd::bitwise_cast<std::uint32_t>(v) >> 16);
}

/// The even lanes of `low` and then of `high`. xsimd would shuffle 16-bit lanes one by one.
[[gnu::always_inline]] inline Halves even_lanes(Halves low, Halves high) {
  using Plain [[gnu::vector_size(sizeof(Halves))]] = std::int16_t;
  return [&]<int... i>(std::integer_sequence<int, i...>) WINOPOOL_INLINE {
    return Halves(std::bit_cast<Halves::register_type>(
        __builtin_shufflevector(std::bit_cast<Plain>(low.data), std::bit_cast<Plain>(high.data), 2 * i...)));
  }(std::make_integer_sequence<int, Halves::size>());
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
