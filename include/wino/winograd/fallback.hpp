// Computes the tiles that the guard turned away: with tiles of two outputs, or directly.
#pragma once

#include "wino/direct/box.hpp"
#include "wino/winograd/block.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Works in memory that the planned tiles have finished with.
class Fallback {
 public:
  /// The memory that it wants beside a block of this many tiles.
  static Index bytes(const Job& job, const Tiling& tiling, Index tiles) {
    constexpr Index most = 3 << 19;  // leaves the planned tiles most of `max_scratch_bytes`
    const Index direct = direct_bytes(job, box_of(tiling, 1));
    if (!job.plan.small_tile)
      return std::max(direct, std::min(direct_bytes(job, box_of(tiling, std::min(tiles, most_boxes))), most));
    return std::max({direct, small_bytes(job, 1),
                     std::min(small_bytes(job, std::min(ample_small_tiles, tiles * most_parts)), most)});
  }

  Fallback(const Job& job, const Reader& reader, const Writer& writer, Index group, Range outputs,
           std::span<std::byte> memory)
      : job_(job), reader_(reader), writer_(writer), group_(group), outputs_(outputs), memory_(memory) {}

  [[gnu::noinline]] void run_small_tiles(const Block& planned) const {
    const Tiling tiling(job_.axes, job_.batch, *job_.plan.small_tile);
    const Index capacity = small_capacity(planned.tiles() * most_parts);
    Arena arena(memory_.data());
    const BlockMemory memory(job_.layer, tiling.tile, capacity, BlockMemory::for_made_weights(job_), true,
                             arena);
    const Block block(job_, tiling, memory, group_);
    block.clear();
    // Where a run starts depends on the blocks, and so on the workers. No small tile's place may.
    const bool aligned = job_.plan.tile->x.outputs % tiling.tile.x.outputs == 0;
    planned.for_each_run(Route::small_tiles, aligned ? planned.tiles() : 1, [&](const Strip& run) {
      for (Index y = 0; y < run.y.count; y += tiling.tile.y.outputs) {
        const Steps rows = run.y.slice({y, std::min(y + tiling.tile.y.outputs, run.y.count)});
        const Strip row{{0, ceil_div(run.x.count, tiling.tile.x.outputs)}, run.image, run.z, rows, run.x};
        for (Index first = 0; first < row.tiles.end;) {
          const Index end = std::min(row.tiles.end, first + capacity - block.tiles());
          block.add(tiling.part(row, {std::exchange(first, end), end}));
          if (block.tiles() == capacity) flush(block, tiling.tile);
        }
      }
    });
    if (block.tiles() > 0) flush(block, tiling.tile);
  }

  [[gnu::noinline]] void run_directly(const Block& planned, const Tiling& tiling) const {
    Array<Box, most_boxes> boxes;
    Box shape = box_of(tiling, most_boxes);
    while (shape[0].count > 1 && direct_bytes(job_, shape) > std::ssize(memory_)) --shape[0].count;
    Arena arena(memory_.data());
    DirectScratch scratch(job_, shape, 1, arena);
    const Range groups{group_, group_ + 1};
    Index count = 0;
    const auto compute = [&] {
      Stopwatch unused;
      DirectBox(job_, reader_, scratch, {boxes.begin(), to_size(std::exchange(count, 0))}, shape, groups)
          .compute(outputs_, writer_, unused);
    };
    planned.for_each_run(Route::direct, 1, [&](const Strip& tile) {
      boxes[count++] = {Steps{tile.image}, Steps{tile.z}, tile.y, tile.x};
      if (count == shape[0].count) compute();
    });
    if (count > 0) compute();
  }

 private:
  static constexpr Index most_parts = max_tile_outputs * max_tile_outputs / 4;  ///< small tiles in a tile
  static constexpr Index most_boxes = 12;  ///< tiles in one direct product

  /// The outputs of some tiles, as if each were an image.
  static Box box_of(const Tiling& tiling, Index tiles) {
    const auto outputs = [](const TiledAxis& axis) { return Steps{0, axis.tile.outputs, axis.step}; };
    return {Steps{0, tiles}, Steps{}, outputs(tiling.y), outputs(tiling.x)};
  }

  static Index direct_bytes(const Job& job, const Box& box) {
    Arena arena;
    const DirectScratch scratch(job, box, 1, arena);
    return arena.used();
  }

  static Index small_bytes(const Job& job, Index tiles) {
    Arena arena;
    const BlockMemory memory(job.layer, *job.plan.small_tile, tiles, BlockMemory::for_made_weights(job), true,
                             arena);
    return arena.used();
  }

  /// Nearly the most small tiles that fit, up to `wanted`.
  [[nodiscard]] Index small_capacity(Index wanted) const {
    while (wanted > 1 && small_bytes(job_, wanted) > std::ssize(memory_)) wanted -= ceil_div(wanted, 16);
    return wanted;
  }

  void flush(const Block& block, const Tile& tile) const {
    block.transform_inputs(reader_, nullptr);
    block.make_and_multiply({0, tile.points()}, outputs_);
    block.transform_outputs(writer_, outputs_);
    block.clear();
  }

  const Job& job_;
  const Reader& reader_;
  const Writer& writer_;
  Index group_;
  Range outputs_;
  std::span<std::byte> memory_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
