// The few vector operations of pooling that differ between instruction sets.
#pragma once

#include <bit>
#include <utility>

#include "winopool/simd/lanes.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

#if defined(WINOPOOL_NEON) || defined(WINOPOOL_SVE)

/// Whether long runs go two strips at a time. Arm has the registers for it, and pays more for each tap's
/// address: by the model of Neoverse N1, it saves a sixth.
inline constexpr bool doubles_strips = true;

/// The largest in each lane, or NaN if any is.
[[gnu::always_inline]] inline Vec largest(Vec a, Vec b) { return xsimd::max(a, b); }
[[gnu::always_inline]] inline Vec largest(Vec a, Vec b, Vec c) { return largest(a, largest(b, c)); }

#else

inline constexpr bool doubles_strips = false;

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

#endif

[[gnu::always_inline]] inline Vec square_root(Vec v) {
#ifdef WINOPOOL_NEON
  return vsqrtq_f32(v);  // xsimd refines an estimate, which turns infinity into NaN
#else
  return xsimd::sqrt(v);
#endif
}

/// The bits of f16 or bf16 values, twice as many as a `Vec` holds.
using Halves = xsimd::batch<std::int16_t, Architecture>;

#if defined(WINOPOOL_SVE) || (defined(WINOPOOL_NEON) && defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC))
#define WINOPOOL_F16_MAX 1
[[gnu::always_inline]] inline Halves largest_f16(Halves a, Halves b) {
#ifdef WINOPOOL_SVE
  return Halves(
      svreinterpret_s16(svmax_x(svptrue_b8(), svreinterpret_f16_s16(a.data), svreinterpret_f16_s16(b.data))));
#else
  return vreinterpretq_s16_f16(vmaxq_f16(vreinterpretq_f16_s16(a), vreinterpretq_f16_s16(b)));
#endif
}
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

/// A whole vector, as `load_vec` gives it.
template <Element T>
[[gnu::always_inline]] inline Vec widen(const T* from) {
#ifdef WINOPOOL_AVX2
  if constexpr (std::same_as<T, bf16>) {  // the broadcast is free, which leaves one operation of two
    const __m256i both = _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
    return _mm256_castsi256_ps(
        _mm256_shuffle_epi8(both, _mm256_setr_epi16(-1, 0x100, -1, 0x302, -1, 0x504, -1, 0x706, -1, 0x908, -1,
                                                    0xb0a, -1, 0xd0c, -1, 0xf0e)));
  }
#endif
  return load_vec(from);
}

/// Stores a whole vector of values that T holds exactly, so that bf16 needs no rounding.
template <Element T>
[[gnu::always_inline]] inline void store_exact(T* to, Vec v) {
  if constexpr (std::same_as<T, bf16>) {
    [[maybe_unused]] const Bits bits = xsimd::bitwise_cast<std::uint32_t>(v) >> 16;
#if defined(WINOPOOL_AVX512)
    return _mm512_mask_cvtepi32_storeu_epi16(to, first_lanes(lanes), bits);
#elif defined(WINOPOOL_AVX2)
    return _mm_storeu_si128(
        reinterpret_cast<__m128i*>(to),
        _mm_packus_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1)));
#elif defined(WINOPOOL_SVE)
    return svst1h_u32(svptrue_b32(), reinterpret_cast<std::uint16_t*>(to), bits.data);
#elif defined(WINOPOOL_NEON)
    return vst1_u16(reinterpret_cast<std::uint16_t*>(to), vmovn_u32(bits));
#endif
  }
  store_vec(to, v);
}

/// Stores a whole vector that was computed from values of type T. Its NaNs then have no low bits that
/// rounding could carry into the exponent, which spares bf16 a test.
template <Element T>
[[gnu::always_inline]] inline void store_rounded(T* to, Vec v) {
#if defined(WINOPOOL_AVX2) || defined(WINOPOOL_AVX512)
  if constexpr (std::same_as<T, bf16>) {
    const Bits bits = xsimd::bitwise_cast<std::uint32_t>(v);
    return store_exact(to, xsimd::bitwise_cast<float>(bits + Bits(0x7fff) + ((bits >> 16) & Bits(1))));
  }
#elif defined(WINOPOOL_NEON) && !defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
  if constexpr (std::same_as<T, bf16>) {
    const Bits bits = xsimd::bitwise_cast<std::uint32_t>(v);
    return vst1_u16(reinterpret_cast<std::uint16_t*>(to),
                    vaddhn_u32(bits, Bits(0x7fff) - Bits(vtstq_u32(bits, Bits(0x10000)))));
  }
#endif
  store_vec(to, v);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
