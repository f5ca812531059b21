// The scratch memory of one block of Winograd tiles.
#pragma once

#include "wino/direct.hpp"
#include "wino/guard.hpp"
#include "wino/tiling.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Tiles on the right and bottom edges skip some points. With rows in the order right edge, interior,
/// bottom edge, corner, the tiles that use any one point are consecutive.
class EdgeOrder {
 public:
  static Index kind(bool at_bottom, bool at_right) {
    return at_bottom ? (at_right ? 3 : 2) : (at_right ? 0 : 1);
  }

  /// Counts a tile, and returns its place among those of its kind.
  Index add(Index kind) { return counts_[kind]++; }
  [[nodiscard]] Index first_row(Index kind) const {
    return std::accumulate(counts_.begin(), counts_.begin() + kind, Index{0});
  }

  [[nodiscard]] Range rows_using(bool bottom_edge_too, bool right_edge_too) const {
    return {first_row(right_edge_too ? 0 : 1), first_row(bottom_edge_too ? (right_edge_too ? 4 : 3) : 2)};
  }

 private:
  Array<Index, 4> counts_{};
};

struct TileState {
  Index row;
  Verdict verdict;
};

/// Floats in a row of a strip's patch. Eight rows nearly fill a 32 KiB L1, and start on different sets.
inline constexpr Index patch_row_stride = 896;

/// How many tiles and channels share a patch. Each layout wants long runs along its innermost axis.
struct StripShape {
  Index channels;
  Index tiles;

  StripShape(Layout layout, Index all_channels, const Tile& tile)
      : channels(std::min(round_up(all_channels, lanes), std::max<Index>(layout == nhwc ? 64 : 16, lanes))),
        tiles((std::min(patch_row_stride / channels, SizeMap::max_width) - tile.x.taps + 1) /
              tile.x.outputs) {}
};

/// Each point has a matrix of transformed inputs and one of products, with a row per tile.
struct BlockMemory {
  /// Points run in order in a fused block, so each one's products can replace the inputs of the one before.
  enum class Products { replace_inputs, kept_apart };

  Index row_stride;
  Index point_stride;
  DirectScratch direct;
  EdgeOrder* edges;
  SizeMap* sizes;
  TileState* states;
  Index* row_offsets;
  Lookahead empty_lookahead;
  float* strip;
  float* products;
  float* inputs;

  BlockMemory(const Job& job, const Tiling& tiling, Index tiles, Products place, Arena& arena)
      : row_stride(row_floats(job)),
        point_stride(spread(round_up(tiles * row_stride, 16), 2)),
        direct(job,
               {Steps{},
                Steps{},
                {0, tiling.y.tile.outputs, tiling.y.step},
                {0, tiling.x.tile.outputs, tiling.x.step}},
               1, arena),
        edges(arena.take<EdgeOrder>(1)),
        sizes(arena.take<SizeMap>(1)),
        states(arena.take<TileState>(tiles)),
        row_offsets(arena.take<Index>(tiles)),
        empty_lookahead(arena),
        strip(arena.take<float>(tiling.y.tile.inputs() * patch_row_stride)),
        products(arena.take<float>((place == Products::kept_apart ? job.weights.points : 1) * point_stride)),
        inputs(arena.take<float>(job.weights.points * point_stride)) {}

  /// A row holds either side of the product. The last piece's whole vectors may overrun its channels.
  static Index row_floats(const Job& job) {
    const Index inputs =
        job.weights.point_panels.depth - job.layer.inputs + round_up(job.layer.inputs, lanes);
    return spread(round_up(std::max(inputs, job.layer.outputs), lanes));
  }

  [[nodiscard]] Patch patch(Index channels) const {
    return {strip, patch_row_stride, round_up(channels, lanes)};
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
