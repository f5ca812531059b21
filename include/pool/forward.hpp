// The driver: walks a worker's share of the tiles, and shows each to the passes with its channels side by
// side.
#pragma once

#include "pool/passes.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// Some channels of one image, over a region of the output.
struct Tile {
  Index image;
  Range channels;
  Region region;
};

/// Tiles are numbered roughly in memory order, but down each column first, since those share the most input.
[[gnu::noinline]] inline Tile tile_at(const Plan& plan, Index number) {
  const auto next = [&](Index size, Index total) -> Range {
    if (size >= total) return {0, total};
    const Index count = ceil_div(total, size);
    const Index begin = std::exchange(number, number / count) % count * size;
    return {begin, std::min(begin + size, total)};
  };
  Tile tile{};
  const bool across_first = !plan.banded();
  if (plan.layout == nhwc) tile.channels = next(plan.slab, plan.shape.channels);
  for (const Index axis : across_first ? Volume{2, 1, 0} : Volume{1, 0, 2})
    tile.region[axis] = next(plan.tile[axis], plan.axes[axis].output);
  if (plan.layout == nchw) tile.channels = next(plan.slab * plan.stack, plan.shape.channels);
  tile.image = number;
  return tile;
}

/// Dense channels-last scratch for a region.
inline Patch<float> patch_for(float* data, const Region& region, Index slab) {
  return {data,
          {region[1].size() * region[2].size() * slab, region[2].size() * slab, slab},
          {region[0].begin, region[1].begin, region[2].begin}};
}

/// Copies a region of some NCHW planes to channels-last scratch, or back if the planes are mutable.
template <class T>
[[gnu::noinline]] void transpose_tile(const Grid<T>& planes, const Tile& tile, const Region& region,
                                      const Patch<float>& scratch) {
  const Index slab = scratch.step[2];
  const Index plane_step = planes.channel_stride;
  const auto square = [=](T* row, float* pixels, Index channels, Index count) WINOPOOL_INLINE {
    Square v;
    if constexpr (std::is_const_v<T>) {  // lanes without a channel repeat the last one
      unrolled<lanes>([&](Index i) WINOPOOL_INLINE {
        const T* const from = row + std::min(i, channels - 1) * plane_step;
        v[i] = count == lanes ? widen(from) : load_vec(from, count);
      });
      transpose(v);
      unrolled<lanes>([&](Index i) WINOPOOL_INLINE {
        if (i < count) store_vec(pixels + i * slab, v[i]);
      });
    } else {
      unrolled<lanes>([&](Index i)
                          WINOPOOL_INLINE { v[i] = load_vec(pixels + std::min(i, count - 1) * slab); });
      transpose(v);
      unrolled<lanes>([&](Index i) WINOPOOL_INLINE {
        if (i < channels) store_vec(row + i * plane_step, v[i], count);
      });
    }
  };
  const Index rows = planes.stride[1] == region[2].size() ? std::max<Index>(region[1].size(), 1) : 1;
  const Index length = rows * region[2].size();
  for (Index c = 0; c < tile.channels.size(); c += lanes)
    for (Index z = region[0].begin; z < region[0].end; ++z)
      for (Index y = region[1].begin; y < region[1].end && length > 0; y += rows) {
        T* const row = planes.at(tile.image, tile.channels.begin + c, z, y, region[2].begin);
        float* const pixels = scratch.at(z, y, region[2].begin) + c;
        const Index channels = std::min(lanes, tile.channels.size() - c);
        if (length < lanes) square(row, pixels, channels, length);
        for (Index next = 0; next < length && length >= lanes; next += lanes) {
          const Index first = std::min(next, length - lanes);
          square(row + first, pixels + first * slab, channels, lanes);
        }
      }
}

template <class R, class T>
void pool_planes(const Plan& plan, const Grid<const T>& x, const Grid<T>& y, const Tile& tile) {
  Box box;
  const T* from = x.at(tile.image, tile.channels.begin, 0, 0, 0);
  Finish finish{.root = plan.kind == PoolKind::l2};
  for (Index axis = 0; axis < max_rank; ++axis) {
    const Stretch only = stretch(plan, axis, {0, 1}, x.stride[axis]);
    box.edges[axis] = only.taps;
    from += only.first * x.stride[axis];
    finish.scale *= only.scale;
  }
  const Loop planes{tile.channels.size(), x.channel_stride, y.channel_stride};
  fold<R, Lanes::outputs_or_taps, T, T>(
      {from, y.at(tile.image, tile.channels.begin, 0, 0, 0), {}, planes, 1, finish}, box);
}

template <class R, class T>
void pool_transposed(const Plan& plan, Passes& passes, const Buffers& buffers, const Grid<const T>& x,
                     const Grid<T>& y, const Tile& tile) {
  Region covered;
  for (Index axis = 0; axis < max_rank; ++axis) covered[axis] = plan.axes[axis].covered(tile.region[axis]);
  const Index slab = round_up(tile.channels.size(), lanes);
  const Patch<float> input = patch_for(buffers.input, covered, slab);
  const Patch<float> output = patch_for(buffers.output, tile.region, slab);
  transpose_tile(x, tile, covered, input);
  passes.pool<R, Lanes::outputs, float, float>({input.data, input.step, input.origin}, output, tile.region,
                                               slab);
  transpose_tile(y, tile, tile.region, output);
}

/// The address of the last element that a tile reads.
template <class T>
std::uintptr_t end_of_input(const Plan& plan, const Grid<const T>& x, const Tile& tile) {
  const auto last = [&](Index axis) {
    return std::max<Index>(plan.axes[axis].covered(tile.region[axis]).end - 1, 0);
  };
  return reinterpret_cast<std::uintptr_t>(x.at(tile.image, tile.channels.end - 1, last(0), last(1), last(2)));
}

template <class R, Layout L, class T>
void pool_tiles(const Plan& plan, const Grid<const T>& x, const Grid<T>& y, Range tiles, std::byte* scratch) {
  Arena arena(scratch);
  const Buffers buffers = plan.buffers(arena);
  Passes passes(plan, buffers);
  for (Index number = tiles.begin; number < tiles.end; ++number) {
    const Tile tile = tile_at(plan, number);
    if (L == nchw && plan.method == Method::planes) {
      pool_planes<R>(plan, x, y, tile);
    } else if (plan.transposed) {
      if constexpr (L == nchw) pool_transposed<R>(plan, passes, buffers, x, y, tile);
    } else {
      if (plan.prefetch_lines > 0) passes.prefetch({end_of_input(plan, x, tile), plan.prefetch_lines});
      const Index count = tile.channels.size();
      passes.pool<R, Lanes::outputs_or_taps, T, T>(
          {x.at(tile.image, tile.channels.begin, 0, 0, 0), x.stride},
          {y.at(tile.image, tile.channels.begin, 0, 0, 0), y.stride}, tile.region, L == nhwc ? count : 1,
          {L == nhwc ? 1 : count, x.channel_stride, y.channel_stride});
    }
  }
}

template <Layout L, class T>
void forward(const Plan& plan, const Grid<const T>& x, const Grid<T>& y, Range tiles, std::byte* scratch) {
  if (plan.kind == PoolKind::max) return pool_tiles<Max, L>(plan, x, y, tiles, scratch);
  if (plan.kind == PoolKind::l2) return pool_tiles<SumOfSquares, L>(plan, x, y, tiles, scratch);
  pool_tiles<Sum, L>(plan, x, y, tiles, scratch);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
