// The part of a tensor that a worker takes at one time, in forward and in training, and the walk over it.
#pragma once

#include <utility>

#include "winopool/detail/sharing.hpp"
#include "winopool/simd/vec.hpp"
#include "winopool/view.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// Registers in flight: enough to hide a merge's latency, and to pay for the loop over taps.
inline constexpr Index strip_vectors = 4;
inline constexpr Index strip = strip_vectors * lanes;

/// Whether a load of one vector takes a whole cache line, so that the order of loads is that of the lines.
inline constexpr bool loads_lines = sizeof(Vec) == cache_line;

/// A range of positions on each axis.
using Area = Array<Range, max_rank>;

/// Some channels of one image, over a region.
struct PoolTile {
  Index image;
  Range channels;
  Area region;

  [[nodiscard]] PoolTile over(const Area& other) const { return {image, channels, other}; }
  [[nodiscard]] Index size() const {
    return channels.size() * region[0].size() * region[1].size() * region[2].size();
  }
};

/// Whether images are so small, and their channels so few, that lanes should run across images. Batch and
/// channels then change places, and a plan sees NCHW. The batch has no say, so that scratch does not grow
/// with it.
inline bool has_tiny_images(const Shape& input, Layout layout) {
  constexpr Index few_channels = 8;
  // Measured on Zen 5. Longer rows fill vectors themselves, and interleaved channels are moved one by one.
  constexpr Index longest_row = 4 * lanes;
  const Index most_elements = layout == nhwc && input.channels > 1 ? 64 : longest_row * lanes;
  return input.channels < few_channels && input.spatial[input.rank() - 1] <= longest_row &&
         input.spatial.volume() * input.channels <= most_elements;
}

/// A shape or a tensor as a plan sees it.
inline Shape as_planned(Shape shape, bool across_images) {
  if (across_images) std::swap(shape.batch, shape.channels);
  return shape;
}
template <class T>
Grid<T> as_planned(Grid<T> grid, bool across_images) {
  if (across_images) std::swap(grid.batch_stride, grid.channel_stride);
  return grid;
}

inline Index offset_of(const Area& region, const Volume& stride) {
  return region[0].begin * stride[0] + region[1].begin * stride[1] + region[2].begin * stride[2];
}

/// Calls `body(offset, pixel, count)` for each run of a region's pixels that lie `unit` apart in a tensor.
/// `offset` is in the tensor, and `pixel` counts from the start of the region.
template <class Body>
[[gnu::always_inline]] inline void for_each_run(const Area& region, const Volume& stride, Index unit,
                                                const Body& body) {
  Volume runs{region[0].size(), region[1].size(), region[2].size()};
  Index count = 1;
  for (Index axis = max_rank - 1; axis >= 0 && stride[axis] == count * unit; --axis)
    count *= std::exchange(runs[axis], 1);
  if (count == 0) return;
  const Index origin = offset_of(region, stride);
  Index pixel = 0;
  for (Index z = 0; z < runs[0]; ++z)
    for (Index y = 0; y < runs[1]; ++y)
      for (Index x = 0; x < runs[2]; ++x, pixel += count)
        body(origin + z * stride[0] + y * stride[1] + x * stride[2], pixel, count);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
