// The operations on vectors that xsimd lacks, or gives otherwise on some instruction set.
#pragma once

#include "winopool/simd/vec.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// `lanes` by `lanes` values.
using Square = Array<Vec, lanes>;

// xsimd::max and xsimd::min drop a NaN on x86. These two keep one in `x` everywhere.

[[gnu::always_inline]] inline Vec at_least(Vec x, Vec low) {
#if XSIMD_WITH_SSE2
  return low.data > x.data ? low.data : x.data;
#else
  return xsimd::max(x, low);
#endif
}

[[gnu::always_inline]] inline Vec at_most(Vec x, Vec high) {
#if XSIMD_WITH_SSE2
  return high.data < x.data ? high.data : x.data;
#else
  return xsimd::min(x, high);
#endif
}

/// For a loaded value with several uses. On x86, GCC would otherwise load it again for each.
[[gnu::always_inline]] inline Vec in_register(Vec v) {
#if XSIMD_WITH_SSE2
  asm("" : "+v"(v.data));
#endif
  return v;
}

/// The bits of |v|, which order as integers do, with infinity and then NaN on top.
[[gnu::always_inline]] inline IntVec magnitude_bits(Vec v) {
  return xsimd::bitwise_cast<std::int32_t>(xsimd::abs(v));
}

/// Of two values without a sign, by that order.
[[gnu::always_inline]] inline Vec larger_size(Vec a, Vec b) {
  return xsimd::bitwise_cast<float>(
      xsimd::max(xsimd::bitwise_cast<std::int32_t>(a), xsimd::bitwise_cast<std::int32_t>(b)));
}

[[gnu::always_inline]] inline std::int32_t largest_lane(IntVec v) {
#if defined(WINOPOOL_NEON)
  return vmaxvq_s32(v);
#elif defined(WINOPOOL_SVE)
  return svmaxv_s32(svptrue_b32(), v.data);
#elif defined(WINOPOOL_AVX512)
  return _mm512_reduce_max_epi32(v);
#elif defined(WINOPOOL_AVX2)
  return xsimd::reduce_max(xsimd::batch<std::int32_t, xsimd::sse4_2>(
      _mm_max_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1))));
#else
  return xsimd::reduce_max(v);
#endif
}

/// xsimd's division for NEON only refines an estimate of the reciprocal.
[[gnu::always_inline]] inline Vec quotient(Vec a, Vec b) {
#ifdef WINOPOOL_NEON
  return vdivq_f32(a, b);
#else
  return a / b;
#endif
}

/// 0, 1, 2, ...
[[gnu::always_inline]] inline IntVec lane_numbers() {
  static constexpr auto numbers = [] {
    Array<std::int32_t, lanes> all{};
    for (std::int32_t i = 0; i < lanes; ++i) all[i] = i;
    return all;
  }();
  return IntVec::load_unaligned(numbers.begin());
}

/// `merge(even, odd)` of the lanes of `low` and then of `high`.
template <class Merge>
[[gnu::always_inline]] inline Vec halve(Vec low, Vec high, const Merge& merge) {
#if defined(WINOPOOL_SVE)
  return merge(Vec(svuzp1_f32(low.data, high.data)), Vec(svuzp2_f32(low.data, high.data)));
#elif defined(WINOPOOL_NEON)
  return merge(vuzp1q_f32(low, high), vuzp2q_f32(low, high));
#elif XSIMD_WITH_AVX512F
  const IntVec even = lane_numbers() + lane_numbers();
  return merge(_mm512_permutex2var_ps(low, even, high), _mm512_permutex2var_ps(low, even + IntVec(1), high));
#elif XSIMD_WITH_AVX2
  const Vec mixed = merge(_mm256_shuffle_ps(low, high, 0x88), _mm256_shuffle_ps(low, high, 0xdd));
  return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(mixed), 0xd8));
#elif XSIMD_WITH_AVX
  const __m256 fronts = _mm256_permute2f128_ps(low, high, 0x20);
  const __m256 backs = _mm256_permute2f128_ps(low, high, 0x31);
  return merge(_mm256_shuffle_ps(fronts, backs, 0x88), _mm256_shuffle_ps(fronts, backs, 0xdd));
#else
  return merge(_mm_shuffle_ps(low, high, 0x88), _mm_shuffle_ps(low, high, 0xdd));
#endif
}

/// Lane i of the result merges all the lanes of row i. A tree in an array: each step merges the two oldest
/// parts into one.
template <class Merge>
[[gnu::always_inline]] inline Vec merge_rows(const Square& rows, const Merge& merge) {
  Square parts;
  WINOPOOL_UNROLL
  for (Index i = 0; i < lanes; ++i) parts[i] = rows[i];
  WINOPOOL_UNROLL
  for (Index i = 0; i < lanes - 1; ++i)
    parts[i] = halve(parts[2 * i % lanes], parts[(2 * i + 1) % lanes], merge);
  return parts[lanes - 2];
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
