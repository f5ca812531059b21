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

/// For the base of several loads or stores. On Arm, GCC would otherwise give each an offset register of its
/// own, pair none, and start the loads so early that it spills.
template <class T>
[[gnu::always_inline]] inline T* as_base(T* pointer) {
#if !XSIMD_WITH_SSE2
  asm volatile("" : "+r"(pointer));
#endif
  return pointer;
}

// `largest` gives the largest in each lane, or NaN if any is.
#if XSIMD_WITH_SSE2
/// `at_least` keeps only its first operand's NaN. This makes `v` NaN wherever `a` or `b` is.
[[gnu::always_inline]] inline Vec with_nans_of(Vec v, Vec a, Vec b) {
#if XSIMD_WITH_AVX512F
  return _mm512_mask_add_ps(v, _mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q), a, b);
#elif XSIMD_WITH_AVX
  return _mm256_or_ps(v, _mm256_cmp_ps(a, b, _CMP_UNORD_Q));
#else
  return _mm_or_ps(v, _mm_cmpunord_ps(a, b));
#endif
}

[[gnu::always_inline]] inline Vec largest(Vec a, Vec b) {
  a = in_register(a);
  b = in_register(b);
  return with_nans_of(at_least(a, b), a, b);
}
[[gnu::always_inline]] inline Vec largest(Vec a, Vec b, Vec c) {
  b = in_register(b);
  c = in_register(c);
  return with_nans_of(at_least(a, at_least(b, c)), b, c);
}
#else
[[gnu::always_inline]] inline Vec largest(Vec a, Vec b) { return xsimd::max(a, b); }
[[gnu::always_inline]] inline Vec largest(Vec a, Vec b, Vec c) { return largest(a, largest(b, c)); }
#endif

/// The bits of |v|, which order as integers do, with infinity and then NaN on top.
[[gnu::always_inline]] inline IntVec magnitude_bits(Vec v) {
  return xsimd::bitwise_cast<std::int32_t>(xsimd::abs(v));
}

/// Of two values without a sign, by that order.
[[gnu::always_inline]] inline Vec larger_size(Vec a, Vec b) {
  if constexpr (!XSIMD_WITH_SSE2) return largest(a, b);  // which spares GCC a move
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

[[gnu::always_inline]] inline Vec square_root(Vec v) {
#ifdef WINOPOOL_NEON
  return vsqrtq_f32(v);  // xsimd refines an estimate, which turns infinity into NaN
#else
  return xsimd::sqrt(v);
#endif
}

[[gnu::always_inline]] inline IntVec load_bytes(const std::uint8_t* from) {
#if defined(WINOPOOL_AVX512)
  return _mm512_maskz_cvtepu8_epi32(first_lanes(lanes),
                                    _mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#elif defined(WINOPOOL_AVX2)
  return _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)));
#else
  Array<std::int32_t, lanes> wide;
  std::copy_n(from, lanes, wide.begin());
  return IntVec::load_unaligned(wide.begin());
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

/// Zeros the other lanes.
[[gnu::always_inline]] inline Vec keep_first(Vec v, Index count) {
  return xsimd::select(
      xsimd::batch_bool_cast<float>(lane_numbers() < IntVec(static_cast<std::int32_t>(count))), v, Vec(0));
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
  unrolled<lanes>([&](Index i) WINOPOOL_INLINE { parts[i] = rows[i]; });
  unrolled<lanes - 1>([&](Index i) WINOPOOL_INLINE {
    parts[i] = halve(parts[2 * i % lanes], parts[(2 * i + 1) % lanes], merge);
  });
  return parts[lanes - 2];
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
