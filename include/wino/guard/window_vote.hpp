// The guard's first vote, which compares the windows of a tile. A pixel's size is its largest |value * weight
// of the channel|, and a window's size is its largest pixel.
#pragma once

#include <algorithm>
#include <bit>

#include "wino/io/patch.hpp"
#include "wino/plan/plan.hpp"
#include "winopool/simd/lanes.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Up to this ratio between a tile's windows, the smallest keeps its outputs within 1% of their usual size.
inline constexpr float max_window_ratio = 100;

/// What the first vote finds in one tile.
struct WindowSurvey {
  float largest = 0;  ///< NaN if any size is
  bool are_alike = true;
  /// The windows that hold only zeros, whose sums must be exactly 0: bit y * max_tile_outputs + x.
  std::uint64_t blank = 0;
};

/// The sizes of the pixels under one strip of tiles, and then of its windows.
class SizeMap {
 public:
  /// The widest strip, in pixels, that leaves room for vectors to overrun.
  static constexpr Index max_width = PixelSizes::row_stride - 2 * lanes;

  [[nodiscard]] float* pixels() { return reinterpret_cast<float*>(pixels_[0].begin()); }

  void clear(Index rows, Index columns) {
    for (Index y = 0; y < rows; ++y)
      for (Index x = 0; x < columns + lanes; x += lanes) IntVec(0).store_unaligned(&pixels_[y][x]);
  }

  /// Gives `rows` by `columns` windows the pixels that lie under some taps of one piece.
  void slide(Range down, Range across, Index rows, Index columns, bool is_first) {
    for (Index x = 0; x < columns; x += lanes) {
      Array<IntVec, max_points> wide;
      for (Index y = down.begin; y < rows + down.end - 1; ++y) {
        IntVec size(0);
        for (Index tap = across.begin; tap < across.end; ++tap)
          size = xsimd::max(size, IntVec::load_unaligned(&pixels_[y][x + tap]));
        wide[y] = size;
      }
      for (Index y = 0; y < rows; ++y) {
        IntVec size = is_first ? IntVec(0) : IntVec::load_unaligned(&sizes_[y][x]);
        for (Index tap = down.begin; tap < down.end; ++tap) size = xsimd::max(size, wide[y + tap]);
        size.store_unaligned(&sizes_[y][x]);
      }
    }
  }

  /// After the last piece.
  void summarise(Index rows, Index columns) {
    for (Index x = 0; x < columns; x += lanes) {
      IntVec largest(0);
      Bits smallest(~0U);
      Bits least(~0U);
      for (Index y = 0; y < rows; ++y) {
        const IntVec size = IntVec::load_unaligned(&sizes_[y][x]);
        largest = xsimd::max(largest, size);
        const Bits bits = xsimd::bitwise_cast<std::uint32_t>(size);
        least = xsimd::min(least, bits);
        smallest = xsimd::min(smallest, bits - Bits(1));  // 0 wraps round, and so drops out
      }
      largest.store_unaligned(&largest_[x]);
      smallest.store_unaligned(&smallest_[x]);
      least.store_unaligned(&least_[x]);
    }
  }

  /// On the tile that has these windows, after `summarise`.
  [[nodiscard]] WindowSurvey survey(Index rows, Range columns) const {
    std::int32_t largest = 0;
    std::uint32_t smallest = ~0U;
    bool any_blank = false;
    for (Index x = columns.begin; x < columns.end; ++x) {
      largest = std::max(largest, largest_[x]);
      smallest = std::min(smallest, smallest_[x]);
      any_blank |= least_[x] == 0;
    }
    WindowSurvey found{std::bit_cast<float>(largest)};
    found.are_alike = found.largest <= max_window_ratio * std::bit_cast<float>(smallest + 1);
    for (Index y = 0; any_blank && y < rows; ++y)
      for (Index x = 0; x < columns.size(); ++x)
        found.blank |= std::uint64_t{sizes_[y][columns.begin + x] == 0} << (y * max_tile_outputs + x);
    return found;
  }

 private:
  template <class T>
  using Row = Array<T, PixelSizes::row_stride>;

  Array<Row<std::int32_t>, max_points> pixels_;
  Array<Row<std::int32_t>, max_tile_outputs> sizes_;  ///< of the windows
  // Over each column of windows:
  Row<std::int32_t> largest_;
  Row<std::uint32_t> smallest_;  ///< of those that are not 0, less one
  Row<std::uint32_t> least_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
