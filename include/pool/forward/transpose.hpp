// Moves some pixels of NCHW planes to channels-last scratch and back, a square at a time.
#pragma once

#include "pool/forward/job.hpp"
#include "winopool/simd/transpose.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

struct Transposition {
  Index channels;
  Index pixels;
  Index plane_step;
  Index slab;        ///< between pixels in scratch: whole vectors
  Index pixel_step;  ///< in a plane
  bool squares = false;
};

using Transposer = void (*)(Source from, Target to, Transposition what);

/// In place of an element type: the bits of two 16-bit channels, which travel as one lane of f32.
struct Pair {};

/// What a plane and scratch hold, where elements travel alone.
template <class T>
using InPlane = std::conditional_t<std::same_as<T, Pair>, bf16, T>;
template <class T>
using InScratch = std::conditional_t<std::same_as<T, Pair>, bf16, float>;

/// Calls `copy(in_plane, in_scratch)` for each element, if that is quicker than squares. Returns whether it
/// was.
template <class Copy>
[[gnu::always_inline]] inline bool copy_singly(const Transposition what, const Copy& copy) {
  if (what.pixel_step == 1 && what.pixels > lanes / 4) return false;
  for (Index pixel = 0; pixel < what.pixels; ++pixel)
    for (Index c = 0; c < what.channels; ++c)
      copy(c * what.plane_step + pixel * what.pixel_step, pixel * what.slab + c);
  return true;
}

template <class T>
void to_pixels(Source from, Target to, Transposition what) {
  const auto copy = [=](Index in_plane, Index in_scratch) WINOPOOL_INLINE {
    auto value = static_cast<InScratch<T>>(from.as<const InPlane<T>>()[in_plane]);
    if constexpr (!std::same_as<T, Pair>) value = what.squares ? value * value : value;
    to.as<InScratch<T>>()[in_scratch] = value;
  };
  if (copy_singly(what, copy)) return;
  const Index step = what.plane_step;
  if constexpr (std::same_as<T, Pair>) {
    for_each_square<2 * lanes>(
        what.channels, what.pixels, true, [=, pitch = what.slab / 2](const Corner at) WINOPOOL_INLINE {
          const bf16* const corner = from.as<const bf16>() + (at.channel * step + at.pixel);
          const Square even = load_square(corner, 2 * step, (at.channels + 1) / 2, 1, at.pixels);
          Square square =
              load_square(corner + (at.channels > 1 ? step : 0), 2 * step, at.channels / 2, 1, at.pixels);
          unrolled<lanes>([&](Index i) WINOPOOL_INLINE {
            square[i] |= xsimd::bitwise_cast<float>(xsimd::bitwise_cast<std::uint32_t>(even[i]) >> 16);
          });
          transpose(square);
          store_square(to.as<float>() + (at.pixel * pitch + at.channel / 2), pitch, at.pixels, 1, lanes,
                       square);
        });
  } else {
    planes_to_pixels<T>({from.as<const T>(), step}, to.as<float>(), what.slab, what.channels, what.pixels,
                        [squares = what.squares](Square& square, const Corner& /*at*/) WINOPOOL_INLINE {
                          if (squares)
                            unrolled<lanes>([&](Index i) WINOPOOL_INLINE { square[i] *= square[i]; });
                        });
  }
}

template <class T>
void to_planes(Source from, Target to, Transposition what) {
  const auto copy = [=](Index in_plane, Index in_scratch) WINOPOOL_INLINE {
    to.as<InPlane<T>>()[in_plane] = static_cast<InPlane<T>>(from.as<const InScratch<T>>()[in_scratch]);
  };
  if (copy_singly(what, copy)) return;
  const Index step = what.plane_step;
  if constexpr (std::same_as<T, Pair>) {
    const Index pitch = what.slab / 2;
    for_each_square<2 * lanes>(what.channels, what.pixels, true, [&](const Corner at) WINOPOOL_INLINE {
      Square square = load_square(from.as<const float>() + (at.pixel * pitch + at.channel / 2), pitch,
                                  at.pixels, 1, lanes);
      transpose(square);
      for (Index i = 0; i < at.channels; ++i) {
        const Bits both = xsimd::bitwise_cast<std::uint32_t>(square[i / 2]);
        const Vec one = xsimd::bitwise_cast<float>(i % 2 == 0 ? both << 16 : both & Bits(0xffff0000));
        store_vec<Known::exact>(to.as<bf16>() + ((at.channel + i) * step + at.pixel), one, at.pixels);
      }
    });
  } else {
    pixels_to_planes<T>(from.as<const float>(), what.slab, {to.as<T>(), step}, what.channels, what.pixels);
  }
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
