// Vectors of f32, and their loads and stores.
//
//   Vec load_vec(const T* from, Index count = lanes)      widens f16 and bf16; lanes past `count` are 0
//   void store_vec(T* to, Vec v, Index count = lanes)     rounds to nearest even
//
// Neither touches memory past `count` elements, and neither needs alignment.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>

#include "winopool/detail/element.hpp"
#include "winopool/detail/memory.hpp"
#include "winopool/simd/isa.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

using Vec = xsimd::batch<float, Architecture>;
using IntVec = xsimd::batch<std::int32_t, Architecture>;
using Bits = xsimd::batch<std::uint32_t, Architecture>;
inline constexpr Index lanes = Vec::size;

/// Calls `body(i)` for each i below n, with i a constant.
template <Index n, class Body>
[[gnu::always_inline]] inline void unrolled(const Body& body) {
  WINOPOOL_UNROLL
  for (Index i = 0; i < n; ++i) body(i);
}

/// What a store may assume about its values, which spares bf16 some of the work of rounding.
enum class Known {
  nothing,
  short_nans,  ///< no NaN has low bits set, as in anything computed from values of the stored type
  exact,       ///< the stored type holds them all
};

/// Rounding could carry a NaN's payload into its exponent, so this gives every NaN an empty one.
template <Known known>
[[gnu::always_inline]] inline Bits roundable_bits(Vec v) {
  const Vec same = v;
  if constexpr (known == Known::nothing)
    v = xsimd::select(v == same, v, Vec(std::numeric_limits<float>::quiet_NaN()));
  return xsimd::bitwise_cast<std::uint32_t>(v);
}

/// Rounds to bf16, in the low half of each lane.
template <Known known>
[[gnu::always_inline]] inline Bits bf16_bits(Vec v) {
  const Bits bits = roundable_bits<known>(v);
  if constexpr (known == Known::exact) return bits >> 16;
  return (bits + (((bits >> 16) & Bits(1)) + Bits(0x7fff))) >> 16;
}

#if defined(WINOPOOL_AVX512)

[[gnu::always_inline]] inline __mmask16 first_lanes(Index count) {
  return static_cast<__mmask16>((1U << count) - 1);
}

template <Element T>
[[gnu::always_inline]] inline Vec load_vec(const T* from, Index count = lanes) {
  const __mmask16 mask = first_lanes(count);
  if constexpr (std::same_as<T, float>) {
    return _mm512_maskz_loadu_ps(mask, from);
  } else if constexpr (std::same_as<T, f16>) {
    return _mm512_maskz_cvtph_ps(first_lanes(lanes), _mm256_maskz_loadu_epi16(mask, from));
  } else {
    const Bits wide = _mm512_maskz_cvtepu16_epi32(first_lanes(lanes), _mm256_maskz_loadu_epi16(mask, from));
    return xsimd::bitwise_cast<float>(wide << 16);
  }
}

template <Known known = Known::nothing, Element T>
[[gnu::always_inline]] inline void store_vec(T* to, Vec v, Index count = lanes) {
  const __mmask16 mask = first_lanes(count);
  if constexpr (std::same_as<T, float>) {
    _mm512_mask_storeu_ps(to, mask, v);
  } else if constexpr (std::same_as<T, f16>) {
    _mm256_mask_storeu_epi16(to, mask,
                             _mm512_maskz_cvtps_ph(first_lanes(lanes), v, _MM_FROUND_TO_NEAREST_INT));
  } else {
    _mm256_mask_storeu_epi16(to, mask, _mm512_maskz_cvtepi32_epi16(first_lanes(lanes), bf16_bits<known>(v)));
  }
}

#elif defined(WINOPOOL_SVE)

[[gnu::always_inline]] inline svbool_t first_lanes(Index count) {
  return __builtin_constant_p(count) && count == lanes ? svptrue_b32() : svwhilelt_b32_s64(0, count);
}

template <Element T>
[[gnu::always_inline]] inline Vec load_vec(const T* from, Index count = lanes) {
  if constexpr (std::same_as<T, float>) {
    return Vec(svld1_f32(first_lanes(count), from));
  } else {
    const svuint32_t bits = svld1uh_u32(first_lanes(count), reinterpret_cast<const std::uint16_t*>(from));
    if constexpr (std::same_as<T, f16>)
      return Vec(svcvt_f32_f16_x(svptrue_b32(), svreinterpret_f16_u32(bits)));
    return Vec(svreinterpret_f32_u32(svlsl_n_u32_x(svptrue_b32(), bits, 16)));
  }
}

template <Known known = Known::nothing, Element T>
[[gnu::always_inline]] inline void store_vec(T* to, Vec v, Index count = lanes) {
  const auto store_halves = [&](svuint32_t bits) {
    svst1h_u32(first_lanes(count), reinterpret_cast<std::uint16_t*>(to), bits);
  };
  if constexpr (std::same_as<T, float>) {
    svst1_f32(first_lanes(count), to, v.data);
  } else if constexpr (std::same_as<T, f16>) {
    store_halves(svreinterpret_u32_f16(svcvt_f16_f32_x(svptrue_b32(), v.data)));
  } else {
#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
    if constexpr (known != Known::exact)
      return store_halves(svreinterpret_u32_bf16(svcvt_bf16_f32_x(svptrue_b32(), v.data)));
#endif
    store_halves(bf16_bits<known>(v).data);
  }
}

#else  // no masks: a partial vector passes through a buffer

template <Element T>
[[gnu::always_inline]] inline Vec load_whole(const T* from) {
  if constexpr (std::same_as<T, float>) {
    return Vec::load_unaligned(from);
  } else {
#if defined(WINOPOOL_AVX2) && defined(__F16C__)
    const __m128i bits = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
    if constexpr (std::same_as<T, f16>) return _mm256_cvtph_ps(bits);
    // The broadcast is part of the load, which leaves one operation where widening and shifting are two.
    const __m256i spread = _mm256_setr_epi16(-1, 0x100, -1, 0x302, -1, 0x504, -1, 0x706, -1, 0x908, -1, 0xb0a,
                                             -1, 0xd0c, -1, 0xf0e);
    return _mm256_castsi256_ps(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bits), spread));
#elif defined(WINOPOOL_NEON)
    uint16x4_t bits;
    std::memcpy(&bits, from, sizeof bits);
    if constexpr (std::same_as<T, f16>) return vcvt_f32_f16(vreinterpret_f16_u16(bits));
    return vreinterpretq_f32_u32(vshll_n_u16(bits, 16));
#else
    const Eigen::Array<float, lanes, 1> wide = Eigen::Array<T, lanes, 1>::Map(from).template cast<float>();
    return Vec::load_unaligned(wide.data());
#endif
  }
}

template <Known known, Element T>
[[gnu::always_inline]] inline void store_whole(T* to, Vec v) {
  if constexpr (std::same_as<T, float>) {
    v.store_unaligned(to);
  } else {
#if defined(WINOPOOL_AVX2) && defined(__F16C__)
    auto* const halves = reinterpret_cast<__m128i*>(to);
    if constexpr (std::same_as<T, f16>)
      return _mm_storeu_si128(halves, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
    const __m256i bits = bf16_bits<known>(v);
    _mm_storeu_si128(halves,
                     _mm_packus_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1)));
#elif defined(WINOPOOL_NEON)
#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
    const uint16x4_t as_bf16 = vreinterpret_u16_bf16(vcvt_bf16_f32(v));
#else
    const Bits wide = roundable_bits<known>(v);
    const uint16x4_t as_bf16 = vaddhn_u32(wide, Bits(0x7fff) - Bits(vtstq_u32(wide, Bits(0x10000))));
#endif
    const uint16x4_t bits = std::same_as<T, f16>    ? vreinterpret_u16_f16(vcvt_f16_f32(v))
                            : known == Known::exact ? vmovn_u32(bf16_bits<known>(v))
                                                    : as_bf16;
    std::memcpy(static_cast<void*>(to), &bits, sizeof bits);
#else
    Eigen::Array<float, lanes, 1> wide;
    v.store_unaligned(wide.data());
    Eigen::Array<T, lanes, 1>::Map(to) = wide.template cast<T>();
#endif
  }
}

/// Copies fewer than `lanes` elements, in pieces of fixed size so that nothing calls memcpy.
template <class T>
[[gnu::always_inline]] inline void copy_few(T* to, const T* from, Index count) {
  WINOPOOL_UNROLL
  for (Index piece = lanes / 2; piece > 0; piece /= 2) {
    const Index done = count & ~(2 * piece - 1);
    if ((count & piece) != 0)
      std::memcpy(static_cast<void*>(to + done), from + done, to_size(piece) * sizeof(T));
  }
}

template <Element T>
[[gnu::always_inline]] inline Vec load_vec(const T* from, Index count = lanes) {
  if (count == lanes) [[likely]]
    return load_whole(from);
#ifdef WINOPOOL_AVX2
  if constexpr (std::same_as<T, float>)
    return _mm256_maskload_ps(from,
                              IntVec(0, 1, 2, 3, 4, 5, 6, 7) < IntVec(static_cast<std::int32_t>(count)));
#endif
  Array<T, lanes> buffer{};
  copy_few(buffer.begin(), from, count);
  return load_whole(buffer.begin());
}

template <Known known = Known::nothing, Element T>
[[gnu::always_inline]] inline void store_vec(T* to, Vec v, Index count = lanes) {
  if (count == lanes) [[likely]]
    return store_whole<known>(to, v);
  Array<T, lanes> buffer;
  store_whole<known>(buffer.begin(), v);
  copy_few(to, buffer.begin(), count);
}

#endif

/// Calls `body(offset, count)` for each vector of a run, with a constant count for all but the last. If it
/// may, a last partial vector moves back to overlap the one before, and so becomes whole.
template <class Body>
[[gnu::always_inline]] inline void cover_with_vectors(Index size, bool may_overlap, const Body& body) {
  Index offset = 0;
  for (; offset + lanes <= size; offset += lanes) body(offset, lanes);
  if (offset == size) return;
  const Index last = may_overlap && offset > 0 ? size - lanes : offset;
  body(last, size - last);
}

template <class Body>
[[gnu::always_inline]] inline void for_each_vector(Index size, const Body& body) {
  cover_with_vectors(size, false, body);
}

/// For runs too short to be worth a call of memset.
[[gnu::always_inline]] inline void clear_floats(float* to, Index size) {
  for_each_vector(size, [&](Index i, Index count) WINOPOOL_INLINE { store_vec(to + i, Vec(0), count); });
}

[[gnu::always_inline]] inline void add_floats(float* to, const float* from, Index size) {
  for_each_vector(size, [&](Index i, Index count) WINOPOOL_INLINE {
    store_vec(to + i, load_vec(to + i, count) + load_vec(from + i, count), count);
  });
}

enum class Cache { l2 = 2, l1 = 3 };

/// Asks for some cache lines. The address is a number, since it may lie outside every object.
template <Index lines, Cache into>
[[gnu::always_inline]] inline void prefetch_lines(std::uintptr_t address) {
  unrolled<lines>([=](Index line) WINOPOOL_INLINE {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const char*>(address) + line * cache_line, 0, static_cast<int>(into));
  });
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
