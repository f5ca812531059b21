// The driver: walks a worker's share of the tiles, and shows each to the passes with its channels side by
// side.
#pragma once

#include "pool/forward/kernels.hpp"
#include "pool/forward/passes.hpp"
#include "pool/forward/transpose.hpp"
#include "winopool/executor.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// Tiles are numbered roughly in memory order, but down each column first, since those share the most input.
/// Larger and smaller ones alternate along a spatial axis, so that any share of the numbers is a fair one.
[[gnu::noinline]] inline PoolTile tile_at(const ForwardPlan& plan, Index number) {
  Digits digits(number);
  PoolTile tile{};
  const bool across_first = !plan.banded();
  if (plan.layout == nhwc) tile.channels = digits.next_block(plan.shape.channels, plan.slab);
  for (const Index axis : across_first ? Volume{2, 1, 0} : Volume{1, 0, 2})
    tile.region[axis] = digits.next_share(plan.axes[axis].output, plan.tiles(axis));
  if (plan.layout == nchw) tile.channels = digits.next_block(plan.shape.channels, plan.slab * plan.stack);
  tile.image = digits.rest();
  return tile;
}

/// A tensor, with its type and layout only in its sizes and strides.
template <class Pointer>
struct Images {
  Pointer data;
  Index batch_step;
  Index channel_step;
  Volume step;

  [[nodiscard]] PlacedPixels<Pointer> patch(const PoolTile& tile) const {
    return {data + (tile.image * batch_step + tile.channels.begin * channel_step), step};
  }
};

template <class T, class Byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>>
Images<Cursor<Byte>> images_of(const Grid<T>& grid) {
  return {
      {reinterpret_cast<Byte*>(grid.data), sizeof(T)}, grid.batch_stride, grid.channel_stride, grid.stride};
}

/// All that the driver calls of the code for one kind and element type.
struct Routines {
  const FoldKernels* kernels;
  Transposer to_pixels = nullptr;
  Transposer to_planes = nullptr;
};

/// Who shares a call's tiles.
struct Workers {
  const Executor& executor;
  Index count;
  const Scratch& scratch;
};

/// Dense channels-last scratch for a region.
inline PlacedPixels<Target> patch_for(Target data, const Area& region, Index slab) {
  return {data,
          {region[1].size() * region[2].size() * slab, region[2].size() * slab, slab},
          {region[0].begin, region[1].begin, region[2].begin}};
}

inline void pool_transposed(const ForwardPlan& plan, const Routines& routines, ForwardPasses& passes,
                            const Buffers& buffers, const Images<Source>& x, const Images<Target>& y,
                            const PoolTile& tile) {
  Area covered;
  for (Index axis = 0; axis < max_rank; ++axis) covered[axis] = plan.axes[axis].covered(tile.region[axis]);
  const Index channels = tile.channels.size();
  const Index slab = round_up(channels, plan.vector);
  const PlacedPixels<Target> input = patch_for(buffers.input, covered, slab);
  const PlacedPixels<Target> output = patch_for(buffers.output, tile.region, slab);
  for_each_run(covered, x.step, x.step[2], [&](Index offset, Index pixel, Index pixels) {
    routines.to_pixels(x.patch(tile).data + offset, input.data + pixel * slab,
                       {channels, pixels, x.channel_step, slab, x.step[2], plan.kind == PoolKind::l2});
  });
  passes.pool({input.data, input.step, input.origin}, output, tile.region, slab);
  for_each_run(tile.region, y.step, y.step[2], [&](Index offset, Index pixel, Index pixels) {
    routines.to_planes(output.data + pixel * slab, y.patch(tile).data + offset,
                       {channels, pixels, y.channel_step, slab, y.step[2]});
  });
}

inline void pool_planes(const ForwardPlan& plan, const FoldKernels& kernels, const PlacedPixels<Source>& x,
                        const PlacedPixels<Target>& y, const Area& output, Loop planes) {
  Source from = x.data;
  const Target to = y.data + offset_of(output, y.step);
  TapBox box;
  float count = 1;
  for (Index axis = 0; axis < max_rank; ++axis) {
    const Stretch only = stretch(plan, axis, output[axis], x.step[axis]);
    box.edges[axis] = only.taps;
    from = from + only.first * x.step[axis];
    count *= only.divisor;
  }
  const Finish finish{.divisor = count, .root = plan.takes_root()};
  fold({.kernels = &kernels, .from = from, .to = to, .pixels = planes, .finish = finish, .gapless = false},
       box);
}

[[gnu::noinline]] inline void pool_tiles(const ForwardPlan& plan, const Routines& routines,
                                         const Images<Source>& x, const Images<Target>& y, Range tiles,
                                         std::byte* scratch) {
  Arena arena(scratch);
  const Buffers buffers = plan.buffers(arena);
  const FoldKernels& kernels = plan.transposed ? *routines.kernels->rest : *routines.kernels;
  const TapList ahead =
      plan.prefetches ? taps_ahead(plan.axes, plan.banded() ? 2 : max_rank, x.step, x.data.size) : TapList();
  ForwardPasses passes(plan, kernels, buffers, ahead);
  for (Index number = tiles.begin; number < tiles.end; ++number) {
    const PoolTile tile = tile_at(plan, number);
    const Loop planes{tile.channels.size(), x.channel_step, y.channel_step};
    if (plan.layout == nhwc) {
      passes.pool(x.patch(tile), y.patch(tile), tile.region, tile.channels.size());
    } else if (plan.transposed) {
      pool_transposed(plan, routines, passes, buffers, x, y, tile);
    } else if (plan.method == Method::planes) {
      pool_planes(plan, kernels, x.patch(tile), y.patch(tile), tile.region, planes);
    } else {
      passes.pool(x.patch(tile), y.patch(tile), tile.region, 1, planes);
    }
  }
}

/// Shares the tiles of the first `images` among the workers.
inline void pool_images(const ForwardPlan& plan, const Routines& routines, const Images<Source>& x,
                        const Images<Target>& y, Index images, const Workers& workers) {
  const Index tiles = images * plan.image_tiles();
  const Index count = std::min(workers.count, tiles);
  workers.executor.run(count, [&](int worker) {
    pool_tiles(plan, routines, x, y, share(tiles, count, worker), workers.scratch[worker]);
  });
}

/// For windows that are cut: pools their parts into scratch, a few images at a time, and then merges those.
[[gnu::noinline]] inline void pool_in_parts(const ForwardPlan& plan, const Routines& routines,
                                            const Images<Source>& x, const Images<Target>& y,
                                            const Workers& workers) {
  static_assert(most_parts <= max_taps);
  const Index channels = plan.shape.channels;
  Arena arena(workers.scratch[0]);
  const Images<Target> parts{
      plan.buffers(arena).parts, plan.parts * channels, 1, {channels, channels, channels}};
  for (Index first = 0; first < plan.shape.batch; first += plan.images_at_once()) {
    const Index images = std::min(plan.images_at_once(), plan.shape.batch - first);
    Images<Source> some = x;
    some.data = x.data + first * x.batch_step;
    pool_images(plan, routines, some, parts, images, workers);
    fold_taps({.kernels = routines.kernels->rest,
               .from = parts.data,
               .to = y.data + first * y.batch_step,
               .rows = {images, parts.batch_step, y.batch_step},
               .pixels = {channels, 1, y.channel_step},
               .finish = {.divisor = plan.whole_divisor, .root = plan.kind == PoolKind::l2},
               .gapless = false},
              TapList(TapBox{{Edge{}, Edge{}, {plan.parts, channels}}}));
  }
}

/// The kernels that take whole vectors use format `F`, and the others `Wide`.
template <class F, class Wide = F>
constexpr FoldKernels kernels_of(const FoldKernels* rest) {
  FoldKernels all{sizeof(typename F::Input), F::width,          rest,         fold_dense<F>, fold_few<Wide>,
                  fold_along<Wide>,          fold_streaming<F>, fold_group<F>};
  if constexpr (F::common) {
    all.halving = fold_halving<F>;
    all.rolling = fold_rolling<F>;
    all.rolling_one = fold_rolling<Single<Wide>>;
  }
  return all;
}

/// Sums keep their partial results in f32.
template <class R, class In, class Out>
inline constexpr FoldKernels sum_kernels = kernels_of<Widened<R, In, Out>>(&sum_kernels<Sum, float, Out>);

/// A maximum is exact in its own type.
template <class T>
inline constexpr FoldKernels max_kernels = kernels_of<MaxFormat<T>, Widened<Max, T, T>>(&max_kernels<T>);

template <class T>
void forward(const ForwardPlan& plan, const Grid<const T>& x, const Grid<T>& y, const Workers& workers) {
  Routines routines{plan.kind == PoolKind::max  ? &max_kernels<T>
                    : plan.kind == PoolKind::l2 ? &sum_kernels<SumOfSquares, T, T>
                                                : &sum_kernels<Sum, T, T>};
  using Packed = std::conditional_t<std::same_as<T, float>, float, Pair>;
  routines.to_pixels = plan.kind == PoolKind::max ? to_pixels<Packed> : to_pixels<T>;
  routines.to_planes = plan.kind == PoolKind::max ? to_planes<Packed> : to_planes<T>;
  const Images<Source> from = images_of(as_planned(x, plan.across_images));
  const Images<Target> to = images_of(as_planned(y, plan.across_images));
  if (plan.parts > 1) return pool_in_parts(plan, routines, from, to, workers);
  pool_images(plan, routines, from, to, plan.shape.batch, workers);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
