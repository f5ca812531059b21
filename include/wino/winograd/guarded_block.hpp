// One block of a layer's tiles, with the guard before its GEMMs and the fallback after them. The fused driver
// and the staged API both run these three stages.
#pragma once

#include "wino/winograd/fallback.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

struct GuardedMemory {
  Lookahead empty_lookahead;
  GuardMemory guard;
  BlockMemory block;
  std::span<std::byte> spare;  ///< for the fallback

  /// A fused block has finished with its matrices when the fallback starts. A staged one may be asked again.
  GuardedMemory(const Job& job, const Tiling& tiling, Index tiles, BlockMemory::Products place, Arena& arena)
      : empty_lookahead(arena),
        guard(job, tiles, arena),
        block(job.layer, tiling.tile, tiles,
              job.plan.compact && makes_by_panel(job) ? BlockMemory::Products::kept_apart : place,
              job.plan.compact, arena) {
    const bool reuses = place == BlockMemory::Products::replace_inputs;
    const Index wanted = std::max(Fallback::bytes(job, tiling, tiles), reuses ? block.matrix_bytes : 0);
    std::byte* const more = arena.take<std::byte>(wanted - (reuses ? block.matrix_bytes : 0));
    if (more != nullptr)
      spare = {reuses ? reinterpret_cast<std::byte*>(block.products) : more, to_size(wanted)};
  }
};

class GuardedBlock {
 public:
  GuardedBlock(const Job& job, const Tiling& tiling, const GuardedMemory& memory, Index group, Range tiles)
      : job_(job),
        tiling_(tiling),
        memory_(memory),
        block_(job, tiling, memory.block, group),
        group_(group),
        tiles_(tiles) {}

  void transform_inputs(const Reader& reader) const {
    block_.clear();
    tiling_.for_each_strip(tiles_, [&](const Strip& strip) { block_.add(strip); });
    const Guard guard(job_, tiling_, memory_.guard, memory_.block, group_);
    block_.transform_inputs(reader, &guard);
  }

  /// The products at some points, for a range of the group's outputs that starts on a panel.
  void multiply_at(Range points, Range outputs, const Lookahead& list = {}) const {
    if (job_.plan.compact) return block_.make_and_multiply(points, outputs);
    const Weights& weights = job_.weights;
    const Tile& tile = tiling_.tile;
    const float* matrix = weights.point_matrix(group_, tile.packed_point(points.begin));
    for (Index point = points.begin; point < points.end; ++point) {
      const Index next = point + 1 < tile.points() ? point + 1 : 0;
      const float* const following = weights.point_matrix(group_, tile.packed_point(next));
      block_.multiply_at(point, block_.terms_at(point),
                         {.weights = std::exchange(matrix, following),
                          .panels = weights.point_panels,
                          .columns = outputs,
                          .next_weights = following + weights.point_panels.offset(
                                                          outputs.begin, block_.terms_at(next).begin),
                          .lookahead = list.part(points.size(), point - points.begin)});
    }
  }

  void transform_outputs(const Reader& reader, const Writer& writer, Range outputs) const {
    block_.transform_outputs(writer, outputs);
    const Fallback fallback(job_, reader, writer, group_, outputs, memory_.spare);
    if (tiles_on(Route::small_tiles) > 0) fallback.run_small_tiles(block_);
    if (tiles_on(Route::direct) > 0) fallback.run_directly(block_, tiling_);
  }

  [[nodiscard]] Index tiles_on(Route route) const {
    const TileState* const states = memory_.block.states;
    return std::count_if(states, states + tiles_.size(),
                         [=](const TileState& tile) { return tile.route == route; });
  }

  /// Calls `function(outputs, groups)` for the regions that the block writes.
  template <class Function>
  void for_each_region(Range outputs, const Function& function) const {
    const Range groups{group_, group_ + 1};
    tiling_.for_each_strip(tiles_, [&](const Strip& strip) {
      function(Region{strip.image, job_.layer.output_channels(groups, outputs), strip.z, strip.y, strip.x},
               groups);
    });
  }

 private:
  const Job& job_;
  const Tiling& tiling_;
  const GuardedMemory& memory_;
  Block block_;
  Index group_;
  Range tiles_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
