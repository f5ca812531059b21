// A window's taps as offsets in memory, and which of them to prefetch.
#pragma once

#include <span>
#include <utility>

#include "pool/common/geometry.hpp"
#include "winopool/simd/vec.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

// These were measured on Zen 3 and Zen 5, over the layers in bench/layers/pool.csv.
inline constexpr Index uncached_bytes = 16 * isa.l2_bytes;  ///< an input that comes from main memory
inline constexpr Index prefetch_bytes = 8192;               ///< how far ahead, in such an input
inline constexpr Index most_streams = 16;  ///< runs of memory that the hardware prefetches at once

/// Offsets from an output's first input, in elements.
using Taps = std::span<const Index>;

/// The most terms that a lane adds in sequence.
inline constexpr Index max_taps = 64;

/// The taps of a window along one axis, with their step in elements.
struct Edge {
  Index count = 1;
  Index step = 0;
};

/// The taps of a window, outermost axis first.
struct TapBox {
  Array<Edge, 3> edges = {};

  [[nodiscard]] Index size() const { return edges[0].count * edges[1].count * edges[2].count; }

  /// Moves into the innermost edge the taps that continue it.
  void join_edges() {
    for (Index i = 1; i >= 0 && edges[i].step == edges[2].count * edges[2].step; --i)
      edges[2].count *= std::exchange(edges[i].count, 1);
  }
};

class TapList {
 public:
  TapList() = default;
  [[gnu::noinline]] explicit TapList(const TapBox& box, Index first = 0) {
    if (box.size() == 0) return;
    const auto [depth, height, width] = box.edges.items;
    Index count = 0;
    for (Index z = 0; z < depth.count; ++z)
      for (Index y = 0; y < height.count; ++y)
        for (Index x = 0; x < width.count; ++x)
          offsets_[count++] = first + z * depth.step + y * height.step + x * width.step;
    count_ = count;
  }

  void push_back(Index offset) { offsets_[count_++] = offset; }
  operator Taps() const { return {offsets_.begin(), to_size(count_)}; }

 private:
  Index count_ = 0;
  Array<Index, max_taps> offsets_;
};

/// The taps that a later output will be the first to read, for a pass over the first `rank` axes.
[[gnu::noinline]] inline TapList taps_ahead(const PoolAxes& axes, Index rank, const Volume& step,
                                            Index element_bytes) {
  TapBox fresh;
  Index distance = 0;
  for (Index axis = 0; axis < rank; ++axis) {
    const Index taps = std::min(axes[axis].kernel, axes[axis].input);
    fresh.edges[axis] = {std::min(axes[axis].stride, taps), step[axis]};
    distance += (taps - fresh.edges[axis].count) * step[axis];
  }
  if (fresh.size() > most_streams) return {};
  // A fixed distance would run off the end of a row into one that is being read already.
  const Index next_row = fresh.edges[1].count * step[1];
  const Index row_bytes = next_row * element_bytes;
  const bool long_rows = axes[1].output > 1 && row_bytes > prefetch_bytes / 4;
  const Index streams = long_rows ? fresh.edges[1].count : 1;
  distance += long_rows && row_bytes < isa.l2_bytes / 8 ? next_row : prefetch_bytes / streams / element_bytes;
  return TapList(fresh, distance);
}

/// Asks for `count` elements at each tap. They may lie past the tensor's end.
template <Index count, class T>
[[gnu::always_inline]] inline void prefetch(const T* from, Taps taps) {
  if (taps.empty()) [[likely]]
    return;
  for (const Index tap : taps)
    prefetch_lines<ceil_div(count * Index{sizeof(T)}, cache_line), Cache::l1>(
        reinterpret_cast<std::uintptr_t>(from) + to_size(tap) * sizeof(T));
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
