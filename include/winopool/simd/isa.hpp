// The instruction set that this file is compiled for, and the one table of constants that depend on it.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "winopool/simd/intrinsics.hpp"

#include <xsimd/xsimd.hpp>

#include "winopool/detail/index.hpp"

#if XSIMD_VERSION_MAJOR < 13
#error "winopool needs xsimd 13 or newer"
#endif

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "winopool's rules for NaN and infinity cannot hold under -ffast-math: add -fno-fast-math for this file"
#endif

namespace winopool::detail {

struct Isa {
  std::string_view name;
  int gemm_rows;          ///< the GEMM's register tile: this many rows...
  int gemm_vectors;       ///< ...by this many vectors of outputs
  int depthwise_vectors;  ///< of channels, for each output of the depthwise kernel
  Index l2_bytes;         ///< a core's private cache, on typical processors with this instruction set
  int memory_rate;        ///< bytes a cycle that one of their cores streams from main memory
  // Pooling's. The values for Arm come from the models of Neoverse cores, and the others from Zen 3.
  int strips_at_once;   ///< in a long run: Arm has the registers for two, which saves a sixth
  int long_row_strips;  ///< in an NCHW row that pays for its set-up
  bool slow_division;   ///< whether it would double the cost of a 3 by 3 mean, or hides behind the loads
  bool widens_bytes;    ///< whether a vector of bytes loads as quickly as one of 32-bit integers
};

}  // namespace winopool::detail

// The 16-bit arithmetic that there is. Intel's server cores, which AMX marks, multiply bf16 no faster than
// f32.
#if defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC) || XSIMD_WITH_SVE
#define WINOPOOL_F16 1
#endif
#if defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC) ||                                                  \
    (defined(__AVX512BF16__) && defined(__AVX512VL__) && defined(__AVX512DQ__) && defined(__FMA__) && \
     !defined(__AMX_BF16__))
#define WINOPOOL_BF16 1
#endif
#if defined(WINOPOOL_F16) && defined(WINOPOOL_BF16)
#define WINOPOOL_NARROW _f16_bf16
#elif defined(WINOPOOL_F16)
#define WINOPOOL_NARROW _f16
#elif defined(WINOPOOL_BF16)
#define WINOPOOL_NARROW _bf16
#else
#define WINOPOOL_NARROW
#endif

// WINOPOOL_ISA names the inline namespace that keeps each instruction set's operators and kernels apart.
#define WINOPOOL_PASTE_TOKENS(a, b) a##b
#define WINOPOOL_PASTE(a, b) WINOPOOL_PASTE_TOKENS(a, b)
#if XSIMD_WITH_AVX512BW && defined(__AVX512VL__)
#define WINOPOOL_AVX512 1
#define WINOPOOL_ISA WINOPOOL_PASTE(avx512, WINOPOOL_NARROW)
#define WINOPOOL_ISA_ROW "AVX-512", 6, 4, 1, 1 << 20, 8, 1, 1, false, true
#elif XSIMD_WITH_FMA3_AVX2 && !XSIMD_WITH_AVX512F
#define WINOPOOL_AVX2 1
#define WINOPOOL_ISA avx2
#define WINOPOOL_ISA_ROW "AVX2", 6, 2, 1, 512 << 10, 6, 1, 1, false, true
#elif XSIMD_WITH_AVX
#define WINOPOOL_ISA avx
#define WINOPOOL_ISA_ROW "AVX", 5, 2, 1, 256 << 10, 6, 1, 1, false, false
#elif XSIMD_WITH_SSE2
#define WINOPOOL_ISA sse
#define WINOPOOL_ISA_ROW "SSE", 5, 2, 1, 256 << 10, 6, 1, 1, false, false
#elif XSIMD_WITH_SVE && __ARM_FEATURE_SVE_BITS > 128
#define WINOPOOL_SVE 1
#define WINOPOOL_ISA WINOPOOL_PASTE(WINOPOOL_PASTE(sve, __ARM_FEATURE_SVE_BITS), WINOPOOL_NARROW)
#define WINOPOOL_ISA_ROW "SVE", 5, 4, 2, 1 << 20, 8, 2, 1, true, false
#elif XSIMD_WITH_NEON64
// SVE at 128 bits lands here too: NEON is as wide, and has paired loads and by-element FMAs.
#define WINOPOOL_NEON 1
#define WINOPOOL_ISA WINOPOOL_PASTE(neon, WINOPOOL_NARROW)
#define WINOPOOL_ISA_ROW "NEON", 5, 4, 2, 1 << 20, 8, 2, 2, true, false
#else
#error "winopool needs SSE2 or NEON, which a flag has turned off"
#endif

/// Unrolls the next loop fully, at -O2 too, so that its arrays can live in registers.
#define WINOPOOL_UNROLL _Pragma("GCC unroll 64")
/// Follows a lambda's parameters, where a call in a hot loop must not survive at -O2.
#define WINOPOOL_INLINE __attribute__((always_inline))

namespace winopool::detail::inline WINOPOOL_ISA {

inline constexpr Isa isa{WINOPOOL_ISA_ROW};

/// Whether part of a vector is as quick to load and store as all of it.
#if defined(WINOPOOL_AVX512) || defined(WINOPOOL_SVE)
inline constexpr bool has_masks = true;
#else
inline constexpr bool has_masks = false;
#endif

#ifdef WINOPOOL_NEON
using Architecture = xsimd::neon64;
#elif defined(WINOPOOL_AVX2)
// Not the default, which may be avxvnni: its fma is a multiply and an add.
using Architecture = xsimd::fma3<xsimd::avx2>;
#else
using Architecture = xsimd::default_arch;
#endif

#if XSIMD_WITH_SVE
/// Code built for one vector length corrupts memory at another, the compiler's own copies included, so
/// this runs before main.
inline const bool sve_width_checked = [] {
  Index bytes = 0;
  asm volatile("rdvl %0, #1" : "=r"(bytes));  // svcntb() would fold to the length that was asked for
  if (bytes * 8 == __ARM_FEATURE_SVE_BITS) return true;
  std::fprintf(stderr,
               "winopool: built for %d-bit SVE, but this processor has %td-bit SVE: rebuild with "
               "-msve-vector-bits=%td\n",
               __ARM_FEATURE_SVE_BITS, bytes * 8, bytes * 8);
  std::_Exit(EXIT_FAILURE);
}();
#endif

}  // namespace winopool::detail::inline WINOPOOL_ISA
