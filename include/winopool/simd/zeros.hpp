// Finds the zeros in a run of floats, and says where skipping them pays.
#pragma once

#include "winopool/simd/lanes.hpp"

#if !XSIMD_WITH_SSE2
#include <arm_neon.h>
#endif

namespace winopool::detail::inline WINOPOOL_ISA {

/// The skipping kernel needs a load for each FMA, so it costs more where FMA pipes outnumber load ports.
/// Costs are in terms of the dense kernel.
struct Skipping {
  int panels;        ///< that one row takes at once, to keep the FMA pipes full
  double term_cost;  ///< of a term that is not 0
  double mask_cost;  ///< of finding up to 64 of them, and taking up the sums
};

#if defined(WINOPOOL_AVX512)
inline constexpr Skipping skipping{2, 1.17, 10};  // measured on Zen 5
#elif XSIMD_WITH_SSE2
inline constexpr Skipping skipping{4, 1.17, 10};  // the same, with AVX2
#elif defined(WINOPOOL_SVE) && defined(EIGEN_ARM64_USE_SVE)
// Modelled on Neoverse V1 as 1.03 and 5 to 7. The rest allows for L1 misses and a mispredicted branch.
inline constexpr Skipping skipping{4, 1.15, 10};
#else
// Modelled as 1.45 and 7 on Neoverse V1, and as 1.14 and 8 on N1. The rest is for a mispredicted branch.
inline constexpr Skipping skipping{4, 1.45, 11};
#endif

/// Bit i says that `from[i]` is not 0, for up to 64 values. A NaN is not 0.
[[gnu::always_inline]] inline std::uint64_t nonzero_bits(const float* from, Index count) {
  std::uint64_t bits = 0;
#if XSIMD_WITH_SSE2
  constexpr Index group = lanes;
  const auto some = [=](Index i, Index size)
                        WINOPOOL_INLINE { return (load_vec(from + i, size) != Vec(0)).mask(); };
#else
  constexpr Index group = 16;
  const auto some = [=](Index i, Index size) WINOPOOL_INLINE -> std::uint64_t {
    std::uint64_t few = 0;
    if (size < group) [[unlikely]] {
      for (Index k = 0; k < size; ++k) few |= std::uint64_t{from[i + k] != 0} << k;
      return few;
    }
    const auto four = [=](Index k) WINOPOOL_INLINE {
      return vreinterpretq_u16_u32(vceqzq_f32(vld1q_f32(from + i + k)));
    };
    const uint16x8_t places{1, 2, 4, 8, 16, 32, 64, 128};
    return vaddvq_u16(vsliq_n_u16(vbicq_u16(places, vuzp1q_u16(four(0), four(4))),
                                  vbicq_u16(places, vuzp1q_u16(four(8), four(12))), 8));
  };
#endif
  if (count == 64) [[likely]] {
    unrolled<64 / group>([&](Index i) WINOPOOL_INLINE { bits |= some(i * group, group) << (i * group); });
  } else {
    for (Index i = 0; i < count; i += group) bits |= some(i, std::min(group, count - i)) << i;
  }
  return bits;
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
