// The instructions that multiply 16-bit floats. Each takes registers that are typed as f32, with two values
// in each 32-bit word. Where both NEON and SVE are in use, there is one for each kind of register.
#pragma once

#include "winopool/simd/halves.hpp"
#include "winopool/simd/lanes.hpp"

#if !XSIMD_WITH_SSE2
#include <arm_neon.h>
#endif

namespace winopool::detail::inline WINOPOOL_ISA {

/// How one kind of 16-bit arithmetic takes its operands.
struct Narrow {
  Index terms = 2;       ///< in one step of the GEMM
  Index interleave = 1;  ///< terms of one column that lie together
  Index pixels = 1;      ///< that one instruction takes
  double gain = 0;       ///< over the f32 GEMM, or 0 if the processor lacks it
};

#ifdef WINOPOOL_F16
inline constexpr Narrow narrow_f16{8, 1, 1, 1.9};  // modelled on Neoverse N1 and V1
#else
inline constexpr Narrow narrow_f16{};
#endif
#ifndef WINOPOOL_BF16
inline constexpr Narrow narrow_bf16{};
#elif XSIMD_WITH_SSE2
inline constexpr Narrow narrow_bf16{2, 2, 1, 1.9};  // measured on Zen 5
#else
inline constexpr Narrow narrow_bf16{4, 4, 2, 3.5};  // modelled on Neoverse V1
#endif

// Only the overloads below are ever called.
template <class Words>
Words dot_bf16(Words sums, Words pairs, Words others);
template <class Words>
Words repeat_four(const float* from, Words like);
template <class Words>
Words multiply_2x2_bf16(Words sums, Words rows, Words columns);
template <Index row, class Words>
Words row_of_2x2(Words left, Words right);
template <class Words>
Words fma_f16(Words a, Words b, Words sums);
template <int lane, class Words>
Words fma_lane_f16(Words a, Words eight, Words sums);
template <Index half, class Words>
Words widen_f16(Words values);
template <class Words>
Words at_least_f16(Words x, Words low);
template <class Words>
Words at_most_f16(Words x, Words high);

#if defined(WINOPOOL_BF16) && XSIMD_WITH_SSE2
/// Adds both products of each word.
[[gnu::always_inline]] inline __m512 dot_bf16(__m512 sums, __m512 pairs, __m512 others) {
  return _mm512_dpbf16_ps(sums, reinterpret_cast<__m512bh>(pairs), reinterpret_cast<__m512bh>(others));
}
#endif

#if !XSIMD_WITH_SSE2
/// Four words, in each 128 bits of a register.
[[gnu::always_inline]] inline float32x4_t repeat_four(const float* from, float32x4_t /*like*/) {
  return vld1q_f32(from);
}

/// One row, from registers that hold 2 by 2 sums in each 128 bits.
template <Index row>
[[gnu::always_inline]] inline float32x4_t row_of_2x2(float32x4_t left, float32x4_t right) {
  const float64x2_t a = vreinterpretq_f64_f32(left);
  const float64x2_t b = vreinterpretq_f64_f32(right);
  return vreinterpretq_f32_f64(row == 0 ? vuzp1q_f64(a, b) : vuzp2q_f64(a, b));
}

#ifdef WINOPOOL_BF16
/// In each 128 bits: two rows of four terms, times two columns.
[[gnu::always_inline]] inline float32x4_t multiply_2x2_bf16(float32x4_t sums, float32x4_t rows,
                                                            float32x4_t columns) {
  return vbfmmlaq_f32(sums, vreinterpretq_bf16_f32(rows), vreinterpretq_bf16_f32(columns));
}
#endif

#ifdef WINOPOOL_F16
[[gnu::always_inline]] inline float16x8_t as_f16(float32x4_t words) { return vreinterpretq_f16_f32(words); }

[[gnu::always_inline]] inline float32x4_t fma_f16(float32x4_t a, float32x4_t b, float32x4_t sums) {
  return vreinterpretq_f32_f16(vfmaq_f16(as_f16(sums), as_f16(a), as_f16(b)));
}
template <int lane>
[[gnu::always_inline]] inline float32x4_t fma_lane_f16(float32x4_t a, float32x4_t eight, float32x4_t sums) {
  // GCC 12 would broadcast each lane on its own, with the intrinsic.
  asm("fmla %0.8h, %1.8h, %2.h[%c3]" : "+w"(sums) : "w"(a), "x"(eight), "i"(lane));
  return sums;
}
template <Index half>
[[gnu::always_inline]] inline float32x4_t widen_f16(float32x4_t values) {
  return half == 0 ? vcvt_f32_f16(vget_low_f16(as_f16(values))) : vcvt_high_f32_f16(as_f16(values));
}
[[gnu::always_inline]] inline float32x4_t at_least_f16(float32x4_t x, float32x4_t low) {
  return vreinterpretq_f32_f16(vmaxq_f16(as_f16(x), as_f16(low)));
}
[[gnu::always_inline]] inline float32x4_t at_most_f16(float32x4_t x, float32x4_t high) {
  return vreinterpretq_f32_f16(vminq_f16(as_f16(x), as_f16(high)));
}
#endif
#endif

#if XSIMD_WITH_SVE
using SveWords = svfloat32_t __attribute__((arm_sve_vector_bits(__ARM_FEATURE_SVE_BITS)));

[[gnu::always_inline]] inline SveWords repeat_four(const float* from, SveWords /*like*/) {
  return svld1rq_f32(svptrue_b8(), from);
}

template <Index row>
[[gnu::always_inline]] inline SveWords row_of_2x2(SveWords left, SveWords right) {
  const svfloat64_t a = svreinterpret_f64_f32(left);
  const svfloat64_t b = svreinterpret_f64_f32(right);
  return svreinterpret_f32_f64(row == 0 ? svuzp1_f64(a, b) : svuzp2_f64(a, b));
}

#ifdef WINOPOOL_BF16
[[gnu::always_inline]] inline SveWords multiply_2x2_bf16(SveWords sums, SveWords rows, SveWords columns) {
  return svbfmmla_f32(sums, svreinterpret_bf16_f32(rows), svreinterpret_bf16_f32(columns));
}
#endif

[[gnu::always_inline]] inline svfloat16_t as_f16(SveWords words) { return svreinterpret_f16_f32(words); }

[[gnu::always_inline]] inline SveWords fma_f16(SveWords a, SveWords b, SveWords sums) {
  return svreinterpret_f32_f16(svmla_f16_x(svptrue_b8(), as_f16(sums), as_f16(a), as_f16(b)));
}
template <int lane>
[[gnu::always_inline]] inline SveWords fma_lane_f16(SveWords a, SveWords eight, SveWords sums) {
  return svreinterpret_f32_f16(svmla_lane_f16(as_f16(sums), as_f16(a), as_f16(eight), lane));
}
template <Index half>
[[gnu::always_inline]] inline SveWords widen_f16(SveWords values) {
  const svfloat16_t all = as_f16(values);
  return svcvt_f32_f16_x(svptrue_b8(), half == 0 ? svzip1_f16(all, all) : svzip2_f16(all, all));
}
[[gnu::always_inline]] inline SveWords at_least_f16(SveWords x, SveWords low) {
  return svreinterpret_f32_f16(svmax_f16_x(svptrue_b8(), as_f16(x), as_f16(low)));
}
[[gnu::always_inline]] inline SveWords at_most_f16(SveWords x, SveWords high) {
  return svreinterpret_f32_f16(svmin_f16_x(svptrue_b8(), as_f16(x), as_f16(high)));
}
#endif

}  // namespace winopool::detail::inline WINOPOOL_ISA
