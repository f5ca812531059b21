// The driver: walks a worker's share of the tiles, and shows each to the passes with its channels side by
// side.
#pragma once

#include "pool/kernels.hpp"
#include "pool/passes.hpp"
#include "pool/sliding.hpp"
#include "pool/transpose.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// Some channels of one image, over a region of the output.
struct Tile {
  Index image;
  Range channels;
  Region region;
};

/// Tiles are numbered roughly in memory order, but down each column first, since those share the most input.
/// Larger and smaller ones alternate along a spatial axis, so that any share of the numbers is a fair one.
[[gnu::noinline]] inline Tile tile_at(const Plan& plan, Index number) {
  const auto next = [&](Index count) {
    return count == 1 ? 0 : std::exchange(number, number / count) % count;
  };
  const auto next_channels = [&](Index size) -> Range {
    const Index begin = next(ceil_div(plan.shape.channels, size)) * size;
    return {begin, std::min(begin + size, plan.shape.channels)};
  };
  const auto next_part = [&](Index total, Index count) -> Range {
    if (count == 1) return {0, total};
    return share(total, count, next(count));
  };
  Tile tile{};
  const bool across_first = !plan.banded();
  if (plan.layout == nhwc) tile.channels = next_channels(plan.slab);
  for (const Index axis : across_first ? Volume{2, 1, 0} : Volume{1, 0, 2})
    tile.region[axis] = next_part(plan.axes[axis].output, plan.tiles(axis));
  if (plan.layout == nchw) tile.channels = next_channels(plan.slab * plan.stack);
  tile.image = number;
  return tile;
}

/// A tensor, with its type and layout only in its sizes and strides.
template <class Pointer>
struct Images {
  Pointer data;
  Index batch_step;
  Index channel_step;
  Volume step;

  [[nodiscard]] Patch<Pointer> patch(const Tile& tile) const {
    return {data + (tile.image * batch_step + tile.channels.begin * channel_step), step};
  }
};

/// All that the driver calls of the code for one kind and element type.
struct Routines {
  const Kernels* kernels;
  Transposer to_pixels = nullptr;
  Transposer to_planes = nullptr;
};

/// Dense channels-last scratch for a region.
inline Patch<Target> patch_for(Target data, const Region& region, Index slab) {
  return {data,
          {region[1].size() * region[2].size() * slab, region[2].size() * slab, slab},
          {region[0].begin, region[1].begin, region[2].begin}};
}

/// Calls `body(z, y, pixels)` for each piece of a region that has no gaps in a plane.
template <class Body>
void for_each_piece(const Region& region, Index row_step, const Body& body) {
  if (region[2].size() == 0) return;
  const Index rows = row_step == region[2].size() ? std::max<Index>(region[1].size(), 1) : 1;
  for (Index z = region[0].begin; z < region[0].end; ++z)
    for (Index y = region[1].begin; y < region[1].end; y += rows) body(z, y, rows * region[2].size());
}

inline void pool_transposed(const Plan& plan, const Routines& routines, Passes& passes,
                            const Buffers& buffers, const Images<Source>& x, const Images<Target>& y,
                            const Tile& tile) {
  Region covered;
  for (Index axis = 0; axis < max_rank; ++axis) covered[axis] = plan.axes[axis].covered(tile.region[axis]);
  const Index channels = tile.channels.size();
  const Index slab = round_up(channels, plan.vector);
  const Patch<Target> input = patch_for(buffers.input, covered, slab);
  const Patch<Target> output = patch_for(buffers.output, tile.region, slab);
  for_each_piece(covered, x.step[1], [&](Index z, Index row, Index pixels) {
    routines.to_pixels(x.patch(tile).at(z, row, covered[2].begin), input.at(z, row, covered[2].begin),
                       {channels, pixels, x.channel_step, slab, plan.kind == PoolKind::l2});
  });
  passes.pool({input.data, input.step, input.origin}, output, tile.region, slab);
  const Index left = tile.region[2].begin;
  for_each_piece(tile.region, y.step[1], [&](Index z, Index row, Index pixels) {
    routines.to_planes(output.at(z, row, left), y.patch(tile).at(z, row, left),
                       {channels, pixels, y.channel_step, slab});
  });
}

inline void pool_planes(const Plan& plan, const Kernels& kernels, Source from, const Volume& step, Target to,
                        Loop planes) {
  Box box;
  float count = 1;
  for (Index axis = 0; axis < max_rank; ++axis) {
    const Stretch only = stretch(plan, axis, {0, 1}, step[axis]);
    box.edges[axis] = only.taps;
    from = from + only.first * step[axis];
    count *= only.divisor;
  }
  const Finish finish{.divisor = count, .root = plan.kind == PoolKind::l2};
  fold({.kernels = &kernels, .from = from, .to = to, .pixels = planes, .finish = finish, .gapless = false},
       box);
}

/// The taps that a later output will be the first to read.
inline TapList taps_ahead(const Plan& plan, const Source& x, const Volume& step) {
  if (!plan.prefetches) return {};
  Box fresh;
  Index distance = 0;
  for (Index axis = 0; axis < (plan.banded() ? 2 : max_rank); ++axis) {
    const PoolAxis& along = plan.axes[axis];
    fresh.edges[axis] = {std::min(along.stride, plan.taps(axis)), step[axis]};
    distance += (plan.taps(axis) - fresh.edges[axis].count) * step[axis];
  }
  if (fresh.size() > most_streams) return {};
  // A fixed distance would run off the end of a row into one that is being read already.
  const Index next_row = fresh.edges[1].count * step[1];
  const Index row_bytes = next_row * x.size;
  const bool long_rows = plan.axes[1].output > 1 && row_bytes > prefetch_bytes;
  const Index streams = long_rows ? fresh.edges[1].count : 1;
  distance += long_rows && row_bytes < isa.l2_bytes / 8 ? next_row : prefetch_bytes / streams / x.size;
  return TapList(fresh, distance);
}

[[gnu::noinline]] inline void pool_tiles(const Plan& plan, const Routines& routines, const Images<Source>& x,
                                         const Images<Target>& y, Range tiles, std::byte* scratch) {
  Arena arena(scratch);
  const Buffers buffers = plan.buffers(arena);
  const Kernels& kernels = plan.transposed ? *routines.kernels->rest : *routines.kernels;
  const TapList ahead = taps_ahead(plan, x.data, x.step);
  Passes passes(plan, kernels, buffers, ahead);
  for (Index number = tiles.begin; number < tiles.end; ++number) {
    const Tile tile = tile_at(plan, number);
    const Loop planes{tile.channels.size(), x.channel_step, y.channel_step};
    if (plan.layout == nhwc) {
      passes.pool(x.patch(tile), y.patch(tile), tile.region, tile.channels.size());
    } else if (plan.transposed) {
      pool_transposed(plan, routines, passes, buffers, x, y, tile);
    } else if (plan.method == Method::planes) {
      pool_planes(plan, kernels, x.patch(tile).data, x.step, y.patch(tile).data, planes);
    } else {
      passes.pool(x.patch(tile), y.patch(tile), tile.region, 1, planes);
    }
  }
}

/// The kernels that take whole vectors use format `F`, and the others `Wide`.
template <class F, class Wide = F>
constexpr Kernels kernels_of(const Kernels* rest) {
  Kernels all{sizeof(typename F::Input), F::width,     rest, fold_dense<F>, fold_few<Wide>,
              fold_along<Wide>,          fold_group<F>};
  if constexpr (F::common) {
    all.halving = fold_halving<F>;
    all.rolling = fold_rolling<F>;
    all.rolling_one = fold_rolling<Single<Wide>>;
  }
  return all;
}

/// Sums keep their partial results in f32.
template <class R, class In, class Out>
inline constexpr Kernels sum_kernels = kernels_of<Widened<R, In, Out>>(&sum_kernels<Sum, float, Out>);

/// A maximum is exact in its own type.
template <class T>
inline constexpr Kernels max_kernels = kernels_of<MaxFormat<T>, Widened<Max, T, T>>(&max_kernels<T>);

template <Layout L, class T>
void forward(const Plan& plan, const Grid<const T>& x, const Grid<T>& y, Range tiles, std::byte* scratch) {
  Routines routines{plan.kind == PoolKind::max  ? &max_kernels<T>
                    : plan.kind == PoolKind::l2 ? &sum_kernels<SumOfSquares, T, T>
                                                : &sum_kernels<Sum, T, T>};
  if constexpr (L == nchw) {
    using Packed = std::conditional_t<std::same_as<T, float>, float, Pair>;
    routines.to_pixels = plan.kind == PoolKind::max ? to_pixels<Packed> : to_pixels<T>;
    routines.to_planes = plan.kind == PoolKind::max ? to_planes<Packed> : to_planes<T>;
  }
  pool_tiles(
      plan, routines,
      {{reinterpret_cast<const std::byte*>(x.data), sizeof(T)}, x.batch_stride, x.channel_stride, x.stride},
      {{reinterpret_cast<std::byte*>(y.data), sizeof(T)}, y.batch_stride, y.channel_stride, y.stride}, tiles,
      scratch);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
