// Cuts a Winograd convolution into blocks of tiles, and runs a worker's share of them with the stages fused.
#pragma once

#include "wino/winograd/guarded_block.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

class WinogradDriver {
 public:
  WinogradDriver(const Job& job, Index workers)
      : job_(job), tiling_(job.axes, job.batch, *job.plan.tile), workers_(workers) {
    const Index tiles = tiling_.tiles();
    blocks_ = ceil_div(tiles, best_block());
    capacity_ = ceil_div(tiles, blocks_);  // settled first, so that scratch does not depend on the workers
    // Workers that share a block split its outputs, and each transforms the input again. Blocks of their own
    // are better, while those keep enough tiles to hide the streaming of the weights.
    const Index groups = job.layer.groups;
    const Index ample = isa.gemm_rows * (weights_outgrow_cache() ? 4 : 2);
    const Index slices = std::max<Index>(job.layer.outputs / slice_width, 1);
    blocks_ = std::max({blocks_, std::min(ceil_div(workers, groups), tiles / ample),
                        std::min(ceil_div(workers, groups * slices), tiles / isa.gemm_rows),
                        ceil_div(workers, groups * panels())});
    if (blocks_ > workers) blocks_ = round_up(blocks_, workers);
    blocks_ = std::min(blocks_, tiles);
  }

  [[nodiscard]] const Tiling& tiling() const { return tiling_; }
  /// Of all groups together.
  [[nodiscard]] Index blocks() const { return blocks_ * job_.layer.groups; }

  GuardedMemory memory(Arena& arena,
                       BlockMemory::Products place = BlockMemory::Products::replace_inputs) const {
    return {job_, tiling_, capacity_, place, arena};
  }

  [[nodiscard]] Index scratch_bytes(
      BlockMemory::Products place = BlockMemory::Products::replace_inputs) const {
    Arena arena;
    memory(arena, place);
    return arena.used();
  }

  [[nodiscard]] GuardedBlock block(Index number, const GuardedMemory& in) const {
    return {job_, tiling_, in, number / blocks_, share(tiling_.tiles(), blocks_, number % blocks_)};
  }

  void run(Index worker, const Reader& reader, const Writer& writer, std::byte* scratch,
           Stopwatch& stopwatch) const {
    Arena arena(scratch);
    const GuardedMemory mine = memory(arena);
    for_each_share(
        blocks(), job_.layer.outputs, panel_width, workers_, worker, [&](Index number, Range outputs) {
          const GuardedBlock tiles = block(number, mine);
          tiles.transform_inputs(reader);
          if (stopwatch.counts() && outputs.begin == 0) count_routes(tiles, stopwatch);
          stopwatch.lap(&PhaseTimes::input);
          Lookahead list = mine.empty_lookahead;
          if (job_.outgrows_cache()) {
            tiles.for_each_region(
                outputs, [&](const Region& region, Range /*groups*/) { writer.expect(region, list); });
            if (number + 1 < blocks())
              block(number + 1, mine).for_each_region(outputs, [&](const Region& region, Range groups) {
                reader.expect(job_.newest_inputs(region, groups), list);
              });
          }
          const Index points = job_.weights.points;
          for (Index point = 0; point < points; ++point)
            tiles.multiply_at(point, outputs, list.part(points, point));
          stopwatch.lap(&PhaseTimes::gemm);
          tiles.transform_outputs(reader, writer, outputs);
          stopwatch.lap(&PhaseTimes::output);
        });
  }

 private:
  static void count_routes(const GuardedBlock& block, const Stopwatch& stopwatch) {
    for (const Route route : {Route::planned, Route::small_tiles, Route::direct})
      stopwatch.count(&PhaseTimes::tiles, block.tiles_on(route));
    stopwatch.count(&PhaseTimes::small_tiles, block.tiles_on(Route::small_tiles));
    stopwatch.count(&PhaseTimes::direct_tiles, block.tiles_on(Route::direct));
  }

  [[nodiscard]] Index panels() const { return ceil_div(job_.layer.outputs, panel_width); }

  [[nodiscard]] bool weights_outgrow_cache() const {
    return job_.weights.bytes / job_.layer.groups > shared_cache_bytes / 2;
  }

  /// The tiles in a block.
  [[nodiscard]] Index best_block() const {
    Arena fixed;
    const GuardedMemory empty(job_, tiling_, 0, BlockMemory::Products::replace_inputs, fixed);
    const Index one_row = BlockMemory::row_floats(job_.layer, tiling_.tile) * Index{sizeof(float)};
    const Index tile_bytes = (job_.weights.points + 1) * one_row + cache_line;
    constexpr Index guard_bytes = 1024;  // for a tile, beside four rows
    const Index most =
        std::max<Index>((max_scratch_bytes - 2 * fixed.used()) / (tile_bytes + 4 * one_row + guard_bytes), 1);
    // Every block streams the weights again. If they come from memory, or the matrices cannot stay in L2
    // anyway, larger blocks are better, as long as one point's inputs do stay there.
    constexpr Index few = 36;
    constexpr Index many = 128;
    const Index row_bytes = job_.weights.point_panels.depth * Index{sizeof(float)};
    const Index wanted =
        weights_outgrow_cache() ? isa.l2_bytes / 2 / row_bytes : isa.l2_bytes / 2 / tile_bytes;
    return std::min(std::clamp(wanted, few, many), most);
  }

  const Job& job_;
  Tiling tiling_;
  Index workers_;
  Index blocks_;    ///< in each group
  Index capacity_;  ///< the most tiles in a block
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
