// Moves some pixels of NCHW planes to channels-last scratch and back, a square at a time.
#pragma once

#include "pool/job.hpp"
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
using InPlane = std::conditional_t<std::same_as<T, Pair>, bf16, T>;

/// Calls `body(channel, channels, pixel, pixels)` for each square, which is `width` channels at most. Whole
/// squares have a loop of their own, with constant sizes.
template <Index width, class Body>
[[gnu::always_inline]] inline void each_square(const Transposition& what, const Body& body) {
  const Index channels = what.channels;
  const Index all_pixels = what.pixels;
  const Index pixels = std::min(lanes, all_pixels);
  for (Index channel = 0; channel < channels; channel += width) {
    Index next = 0;
    if (channel + width <= channels)
      for (; next + lanes <= all_pixels; next += lanes) body(channel, width, next, lanes);
    for (; next < all_pixels; next += lanes)
      body(channel, std::min(width, channels - channel), std::min(next, all_pixels - pixels), pixels);
  }
}

template <class T>
void to_pixels(Source from, Target to, Transposition what) {
  constexpr Index packed = std::same_as<T, Pair> ? 2 : 1;
  const Index step = what.plane_step;
  const Index pitch = what.slab / packed;
  const bool squares = what.squares;
  each_square<packed * lanes>(what, [&](Index channel, Index channels, Index pixel,
                                        Index pixels) WINOPOOL_INLINE {
    const auto* const corner = from.as<const InPlane<T>>() + (channel * step + pixel);
    Square square;
    if constexpr (std::same_as<T, Pair>) {
      const Square even = load_square(corner, 2 * step, (channels + 1) / 2, 1, pixels);
      const Square odd = load_square(corner + (channels > 1 ? step : 0), 2 * step, channels / 2, 1, pixels);
      unrolled<lanes>([&](Index i) WINOPOOL_INLINE {
        square[i] = odd[i] | xsimd::bitwise_cast<float>(xsimd::bitwise_cast<std::uint32_t>(even[i]) >> 16);
      });
    } else {
      square = load_square(corner, step, channels, 1, pixels);
      if (squares) unrolled<lanes>([&](Index i) WINOPOOL_INLINE { square[i] *= square[i]; });
    }
    transpose(square);
    store_square(to.as<float>() + (pixel * pitch + channel / packed), pitch, pixels, 1, lanes, square);
  });
}

template <class T>
void to_planes(Source from, Target to, Transposition what) {
  constexpr Index packed = std::same_as<T, Pair> ? 2 : 1;
  const Index step = what.plane_step;
  const Index pitch = what.slab / packed;
  each_square<packed * lanes>(
      what, [&](Index channel, Index channels, Index pixel, Index pixels) WINOPOOL_INLINE {
        auto* const corner = to.as<InPlane<T>>() + (channel * step + pixel);
        Square square =
            load_square(from.as<const float>() + (pixel * pitch + channel / packed), pitch, pixels, 1, lanes);
        transpose(square);
        if constexpr (std::same_as<T, Pair>) {
          for (Index i = 0; i < channels; ++i) {
            const Bits both = xsimd::bitwise_cast<std::uint32_t>(square[i / 2]);
            const Vec one = xsimd::bitwise_cast<float>(i % 2 == 0 ? both << 16 : both & Bits(0xffff0000));
            bf16* const row = corner + i * step;
            Array<bf16, lanes> ragged;
            store_exact(pixels == lanes ? row : ragged.begin(), one);
            if (pixels < lanes)
              std::memcpy(static_cast<void*>(row), ragged.begin(), to_size(pixels) * sizeof(bf16));
          }
        } else {
          store_square(corner, step, channels, 1, pixels, square);
        }
      });
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
