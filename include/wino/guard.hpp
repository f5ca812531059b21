// The wild-pixel guard. Winograd mixes every pixel of a tile into every output, so a NaN, or the rounding
// error of a huge value, would reach outputs whose windows exclude it. The guard finds such tiles from their
// inputs, before anything is stored, and they are computed directly.
//
// A pixel's size is its largest |value * weight of the channel|, and a window's size is its largest pixel.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include "wino/patch.hpp"
#include "wino/plan.hpp"
#include "winopool/simd.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Up to this ratio between a tile's windows, the smallest keeps its outputs within 1% of their usual size.
inline constexpr float max_window_ratio = 100;

/// A limit on size that every tile exceeds.
inline constexpr float all_wild = -1;

/// Turns each input channel's largest |weight| into its weight for sizing pixels, and returns the largest
/// size that cannot overflow in the transforms or in a sum of `terms` products.
inline float calibrate_guard(std::span<float> channels, Index terms) {
  // Weights run from 1 to this, so no size underflows to 0, and even a pruned channel is watched.
  constexpr double weight_range = 1 << 20;
  constexpr double safe = 1e33;  // the largest float, less the gain of a transform
  double largest = 0;
  for (const float weight : channels) largest = std::isnan(weight) ? safe : std::max<double>(largest, weight);
  const bool usable = largest < safe;
  for (float& weight : channels)
    weight = usable && largest > 0 ? static_cast<float>(std::max(weight / largest * weight_range, 1.0)) : 1;
  if (!usable) return all_wild;
  constexpr double filter_gain = 1e3;
  return static_cast<float>(safe /
                            std::max(1.0, largest / weight_range * filter_gain * static_cast<double>(terms)));
}

struct Verdict {
  bool wild = false;
  /// The windows that hold only zeros, whose sums must be exactly 0: bit y * max_tile_outputs + x.
  std::uint64_t blank = 0;
};

/// The sizes of the pixels under one strip of tiles, and then of its windows.
class SizeMap {
 public:
  /// The widest strip, in pixels, that leaves room for vectors to overrun.
  static constexpr Index max_width = PixelSizes::row_stride - 2 * lanes;

  PixelSizes clear(const float* channel_weights, Index rows, Index columns) {
    for (Index y = 0; y < rows; ++y)
      for (Index x = 0; x < columns + lanes; x += lanes) IntVec(0).store_unaligned(&sizes_[y][x]);
    return {channel_weights, sizes_[0].begin()};
  }

  /// Replaces pixels by the `rows` by `columns` windows that start on them.
  void slide(const Tile& tile, Index rows, Index columns) {
    for (Index x = 0; x < columns; x += lanes) {
      Array<IntVec, max_points> wide;
      for (Index y = 0; y < rows + tile.y.taps - 1; ++y) {
        IntVec size = IntVec::load_unaligned(&sizes_[y][x]);
        for (Index tap = 1; tap < tile.x.taps; ++tap)
          size = xsimd::max(size, IntVec::load_unaligned(&sizes_[y][x + tap]));
        wide[y] = size;
      }
      IntVec largest(0);
      Bits smallest(~0U);
      Bits least(~0U);
      for (Index y = 0; y < rows; ++y) {
        IntVec size = wide[y];
        for (Index tap = 1; tap < tile.y.taps; ++tap) size = xsimd::max(size, wide[y + tap]);
        size.store_unaligned(&sizes_[y][x]);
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

  /// On the tile that has these windows, after `slide`.
  [[nodiscard]] Verdict vote(Index rows, Range columns, float size_limit) const {
    std::int32_t largest = 0;
    std::uint32_t smallest = ~0U;
    bool any_blank = false;
    for (Index x = columns.begin; x < columns.end; ++x) {
      largest = std::max(largest, largest_[x]);
      smallest = std::min(smallest, smallest_[x]);
      any_blank |= least_[x] == 0;
    }
    const float limit = std::min(size_limit, max_window_ratio * std::bit_cast<float>(smallest + 1));
    Verdict verdict{.wild = !(std::bit_cast<float>(largest) <= limit)};
    for (Index y = 0; any_blank && y < rows; ++y)
      for (Index x = 0; x < columns.size(); ++x)
        verdict.blank |= std::uint64_t{sizes_[y][columns.begin + x] == 0} << (y * max_tile_outputs + x);
    return verdict;
  }

 private:
  template <class T>
  using Row = Array<T, PixelSizes::row_stride>;

  Array<Row<std::int32_t>, max_points> sizes_;
  // Over each column of windows:
  Row<std::int32_t> largest_;
  Row<std::uint32_t> smallest_;  ///< of those that are not 0, less one
  Row<std::uint32_t> least_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
