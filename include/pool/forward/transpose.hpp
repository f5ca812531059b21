// Moves some pixels of NCHW planes to channels-last scratch and back, a square at a time.
#pragma once

#include "pool/forward/job.hpp"
#include "winopool/simd/transpose.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

struct Transposition {
  Index channels;
  Index pixels;
  Index plane_step;
  Index slab;  ///< between pixels in scratch: whole vectors
  bool squares = false;
};

using Transposer = void (*)(Source from, Target to, Transposition what);

/// In place of an element type: the bits of two 16-bit channels, which travel as one lane of f32.
struct Pair {};

template <class T>
void to_pixels(Source from, Target to, Transposition what) {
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
