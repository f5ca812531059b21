// Cuts the tiles of a Winograd convolution into blocks.
#pragma once

#include "wino/plan/job.hpp"
#include "wino/plan/tiling.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Small tiles that are worth making the weights for.
inline constexpr Index ample_small_tiles = 192;

/// A row holds either side of the product. The last piece's whole vectors may overrun its channels.
inline Index row_floats(const Layer& layer, const Tile& tile) {
  const Index inputs =
      tile.pieces() * layer.inputs + (tile.pieces() > 1 && layer.inputs % lanes != 0 ? lanes - 1 : 0);
  return spread(round_up(std::max(inputs, layer.outputs), lanes));
}

/// Pieces with few channels lie side by side in a patch, so that the transforms have full lanes.
inline Index pieces_together(const Job& job, const Tile& tile) {
  constexpr Index most_channels = 48;
  if (job.layout == nchw || job.layer.inputs % lanes == 0) return 1;
  return std::clamp<Index>(most_channels / job.layer.inputs, 1, tile.pieces());
}

/// Where weights are made during a call from filters that outgrow L2, each part of the filters serves all
/// points before the next is read. The products then cannot replace the inputs.
inline bool makes_by_panel(const Job& job) {
  return job.weights.direct_panels.size() * Index{sizeof(float)} > isa.l2_bytes / 2;
}

class Blocking {
 public:
  Blocking(const Job& job, Index workers)
      : tiling(job.axes, job.batch, *job.plan.tile), groups_(job.layer.groups) {
    const Index tiles = tiling.tiles();
    blocks_ = ceil_div(tiles, best_block(job));
    capacity = ceil_div(tiles, blocks_);
    // Workers that share a block split its outputs, and each transforms the input again. Blocks of their own
    // are better, while those keep enough tiles to hide the streaming of the weights.
    const Index ample = isa.gemm_rows * (weights_outgrow_cache(job) ? 4 : 2);
    const Index slices = std::max<Index>(job.layer.outputs / slice_width, 1);
    blocks_ = std::max({blocks_, std::min(ceil_div(workers, groups_), tiles / ample),
                        std::min(ceil_div(workers, groups_ * slices), tiles / isa.gemm_rows),
                        ceil_div(workers, groups_ * ceil_div(job.layer.outputs, panel_width))});
    if (blocks_ > workers) blocks_ = round_up(blocks_, workers);
    blocks_ = std::min(blocks_, tiles);
    if (tiling.x.phases == 1 || tiling.x.tiles < 4 * capacity) return;
    const Index lines = tiles / tiling.x.tiles;
    parts_ = std::max(ceil_div(tiling.x.tiles, capacity), ceil_div(blocks_, lines));
    blocks_ = lines * parts_;
  }

  static bool fits_scratch(const Job& job) { return most_tiles(job) > 0; }

  /// Of all groups together.
  [[nodiscard]] Index blocks() const { return blocks_ * groups_; }
  [[nodiscard]] Index group(Index block) const { return block / blocks_; }
  [[nodiscard]] Range tiles(Index block) const {
    if (parts_ == 0) return share(tiling.tiles(), blocks_, block % blocks_);
    Digits digits(block % blocks_);
    const Index phase = digits.next(tiling.x.phases);
    const Range part = digits.next_share(tiling.x.tiles, parts_);
    const Index first = (digits.rest() * tiling.x.phases + phase) * tiling.x.tiles;
    return {first + part.begin, first + part.end};
  }

  Tiling tiling;
  Index
      capacity;  ///< the most tiles in a block. It sizes the scratch, and so does not depend on the workers.

 private:
  static bool weights_outgrow_cache(const Job& job) {
    return job.plan.compact || job.streamed_bytes() > shared_cache_bytes / 2;
  }

  static Index matrices(const Job& job) {
    return job.plan.tile->points() * (makes_by_panel(job) && job.plan.compact ? 2 : 1) + 1;
  }

  /// Of a tile, in this many matrices.
  static Index tile_bytes(const Job& job, Index count) {
    return count * row_floats(job.layer, *job.plan.tile) * Index{sizeof(float)} + cache_line;
  }

  static Index most_tiles(const Job& job) {
    constexpr Index fixed_bytes = 1 << 19;  // the patch, the lookahead and the like
    constexpr Index state_bytes = 1024;
    constexpr Index guard_rows = 4;
    // In training, larger blocks spare a workspace that holds all the transformed weights.
    const Index most = max_scratch_bytes * (job.layer.packs_each_call && job.plan.compact ? 3 : 2) / 2;
    return (most - fixed_bytes) / (tile_bytes(job, matrices(job) + guard_rows) + state_bytes);
  }

  /// Every block streams the weights again. If they come from memory, or the matrices cannot stay in L2
  /// anyway, larger blocks are better, as long as one point's inputs do stay there.
  static Index best_block(const Job& job) {
    constexpr Index many = 128;
    const Index few = job.streamed_bytes() > 2 * isa.l2_bytes ? 36 : 24;
    const Index wanted = weights_outgrow_cache(job)
                             ? isa.l2_bytes / 2 / (job.weights.point_panels.depth * Index{sizeof(float)})
                             : isa.l2_bytes / 4 / tile_bytes(job, matrices(job));
    return std::clamp<Index>(most_tiles(job), 1, std::clamp(wanted, few, many));
  }

  Index groups_;
  Index blocks_;  ///< in each group
  /// The phases of a long dilated row take turns, in this many parts each, so that they share the cache lines
  /// that are fetched. It is 0 for other rows.
  Index parts_ = 0;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
