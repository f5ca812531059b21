// Moves values between the planes of NCHW and the pixels of NHWC, a square at a time.
#pragma once

#include "winopool/simd/lanes.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

[[gnu::always_inline]] inline void transpose(Square& rows) {
#if defined(WINOPOOL_AVX512) || defined(WINOPOOL_SVE) || defined(WINOPOOL_NEON)
  // xsimd transposes these through memory or by half vectors. Interleaving the two halves log2(lanes) times
  // does the same.
  WINOPOOL_UNROLL
  for (Index round = 1; round < lanes; round *= 2) {
    const Square old = rows;
    WINOPOOL_UNROLL
    for (Index i = 0; i < lanes / 2; ++i) {
#ifdef WINOPOOL_AVX512
      const IntVec low(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      rows[2 * i] = _mm512_permutex2var_ps(old[i], low, old[i + lanes / 2]);
      rows[2 * i + 1] = _mm512_permutex2var_ps(old[i], low + IntVec(8), old[i + lanes / 2]);
#else
      rows[2 * i] = xsimd::zip_lo(old[i], old[i + lanes / 2]);
      rows[2 * i + 1] = xsimd::zip_hi(old[i], old[i + lanes / 2]);
#endif
    }
  }
#else
  xsimd::transpose(rows.begin(), rows.end());
#endif
}

/// `count` elements that lie `step` apart. The other lanes are 0.
template <Element T>
[[gnu::always_inline]] inline Vec load_spaced(const T* from, Index step, Index count) {
  if (step == 1) return load_vec(from, count);
  if (step == 2 && has_masks)
    return halve(load_vec(from, std::min(2 * count - 1, lanes)),
                 2 * count > lanes ? load_vec(from + lanes, 2 * count - 1 - lanes) : Vec(0),
                 [](Vec even, Vec /*odd*/) WINOPOOL_INLINE { return even; });
  Array<T, lanes> gathered;
  for (Index i = 0; i < count; ++i) gathered[i] = from[i * step];
  return load_vec(gathered.begin(), count);
}

template <Element T>
[[gnu::always_inline]] inline void store_spaced(T* to, Index step, Vec v, Index count) {
  if (step == 1) return store_vec(to, v, count);
  Array<T, lanes> values;
  store_vec(values.begin(), v);
  for (Index i = 0; i < count; ++i) to[i * step] = values[i];
}

// Ragged and strided squares are rare, so their code exists once, out of line.

template <Element T>
[[gnu::noinline]] void load_ragged(Square& square, const T* from, Index row_stride, Index rows, Index step,
                                   Index columns) {
  Array<T, lanes * lanes> gathered;
  if (step == 2 && has_masks) {
    for (Index row = 0; row < lanes; ++row)
      square[row] = row < rows ? load_spaced(from + row * row_stride, 2, columns) : Vec(0);
    return;
  }
  if (step != 1) {  // all at first, since a load would wait for the stores just before it
    for (Index row = 0; row < rows; ++row)
      for (Index i = 0; i < columns; ++i) gathered[row * lanes + i] = from[row * row_stride + i * step];
    from = gathered.begin();
    row_stride = lanes;
  }
  unrolled<lanes>([&](Index row) WINOPOOL_INLINE {
    square[row] = row < rows ? load_vec(from + row * row_stride, columns) : Vec(0);
  });
}

template <Element T>
[[gnu::noinline]] void store_ragged(T* to, Index row_stride, Index rows, Index step, Index columns,
                                    const Square& square) {
  for (Index row = 0; row < rows; ++row, to += row_stride) store_spaced(to, step, square[row], columns);
}

/// Each of `rows` vectors holds `columns` elements that lie `step` apart. The rest of the square is 0.
template <Element T>
[[gnu::always_inline]] inline Square load_square(const T* from, Index row_stride, Index rows, Index step,
                                                 Index columns) {
  Square square;
  if (step == 1 && columns == lanes && rows == lanes) [[likely]] {
    WINOPOOL_UNROLL
    for (Index row = 0; row < lanes; ++row, from += row_stride) square[row] = load_vec(from);
  } else if (step == 1 && columns == lanes) {
    unrolled<lanes>([&](Index row) WINOPOOL_INLINE {
      square[row] = row < rows ? load_vec(from + row * row_stride) : Vec(0);
    });
  } else {
    Square in_memory;
    load_ragged(in_memory, from, row_stride, rows, step, columns);
    unrolled<lanes>([&](Index row) WINOPOOL_INLINE { square[row] = in_memory[row]; });
  }
  return square;
}

template <Element T>
[[gnu::always_inline]] inline void store_square(T* to, Index row_stride, Index rows, Index step,
                                                Index columns, const Square& square) {
  if (step == 1 && columns == lanes && rows == lanes) [[likely]] {
    WINOPOOL_UNROLL
    for (Index row = 0; row < lanes; ++row, to += row_stride) store_vec(to, square[row]);
  } else {
    Square in_memory;
    unrolled<lanes>([&](Index row) WINOPOOL_INLINE { in_memory[row] = square[row]; });
    store_ragged(to, row_stride, rows, step, columns, in_memory);
  }
}

/// A run of pixels in each of some planes. Steps are in elements.
template <class T>
struct Planes {
  T* data;
  Index plane_step;
  Index pixel_step = 1;
};

/// Where a square lies among some channels and pixels.
struct Corner {
  Index channel, channels;
  Index pixel, pixels;
};

/// Calls `body(corner)` for squares of up to `width` channels. The last channels go first, since a whole
/// vector of them may spill into the next pixel. If it may, a run's last square overlaps the one before.
template <Index width = lanes, class Body>
[[gnu::always_inline]] inline void for_each_square(Index channels, Index pixels, bool may_overlap,
                                                   const Body& body) {
  const Index last_start = may_overlap ? std::max<Index>(pixels - lanes, 0) : pixels;
  for (Index channel = (channels - 1) / width * width; channel >= 0; channel -= width) {
    Index next = 0;
    // Small squares are too little work to hide the tests for ragged ones, so whole ones have their own loop.
    if constexpr (lanes <= 4)
      for (; channel + width <= channels && next + lanes <= pixels; next += lanes)
        body(Corner{channel, width, next, lanes});
    for (; next < pixels; next += lanes) {
      const Index pixel = std::min(next, last_start);
      body(Corner{channel, std::min(width, channels - channel), pixel, std::min(lanes, pixels - pixel)});
    }
  }
}

/// A vector for each channel.
template <Element T>
[[gnu::always_inline]] inline Square load_planes(const Planes<const T>& from, const Corner& at) {
  return load_square(from.data + (at.channel * from.plane_step + at.pixel * from.pixel_step), from.plane_step,
                     at.channels, from.pixel_step, at.pixels);
}

/// For a transposition that leaves the values as they are.
struct AsItIs {
  void operator()(Square& /*planes*/, const Corner& /*at*/) const {}
};

/// Into f32 pixels that lie `pitch` apart. Zeros fill each one's last vector. `visit(square, corner)` may
/// change the values, while they are a vector for each channel.
template <Element T, class Visit = AsItIs>
[[gnu::always_inline]] inline void planes_to_pixels(const Planes<const T> from, float* to, Index pitch,
                                                    Index channels, Index pixels, const Visit& visit = {}) {
  for_each_square(channels, pixels, true, [&](const Corner at) WINOPOOL_INLINE {
    Square square = load_planes(from, at);
    visit(square, at);
    transpose(square);
    store_square(to + (at.pixel * pitch + at.channel), pitch, at.pixels, 1, lanes, square);
  });
}

/// The way back. Pixels are read in whole vectors.
template <Element T, class Visit = AsItIs>
[[gnu::always_inline]] inline void pixels_to_planes(const float* from, Index pitch, const Planes<T> to,
                                                    Index channels, Index pixels, bool may_overlap = true,
                                                    const Visit& visit = {}) {
  for_each_square(channels, pixels, may_overlap, [&](const Corner at) WINOPOOL_INLINE {
    Square square = load_square(from + (at.pixel * pitch + at.channel), pitch, at.pixels, 1, lanes);
    transpose(square);
    visit(square, at);
    store_square(to.data + (at.channel * to.plane_step + at.pixel * to.pixel_step), to.plane_step,
                 at.channels, to.pixel_step, at.pixels, square);
  });
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
