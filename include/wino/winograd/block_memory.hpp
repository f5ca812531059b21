// The scratch memory of one block of Winograd tiles.
#pragma once

#include <numeric>

#include "wino/guard/window_vote.hpp"
#include "wino/plan/blocking.hpp"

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

/// How a tile is computed.
enum class Route : std::uint8_t { planned, small_tiles, direct };

struct TileState {
  Index row = 0;  ///< of its products
  WindowSurvey windows = {};
  Route route = Route::planned;
  bool own_windows = false;  ///< whether each output is made from its own window alone
};

struct BlockContents {
  Index strips = 0;
  Index tiles = 0;
  EdgeOrder edges = {};
};

/// Floats in a row of a strip's patch. Eight rows of 896 nearly fill a 32 KiB L1, and start on different
/// sets.
inline Index patch_row_stride(const Tile& tile) { return 896 * std::max<Index>(8 / tile.y.inputs(), 1); }

/// How many tiles and channels share a patch. Each layout wants long runs along its innermost axis, but a
/// narrow map leaves room for more channels.
struct StripShape {
  Index channels;
  Index tiles;

  StripShape(const Job& job, Index all_channels, const Tile& tile)
      : channels(std::min(round_up(all_channels, lanes),
                          std::max<Index>(job.layout == nhwc || job.axes[2].output <= 14 ? 64 : 16, lanes))),
        tiles((std::min(patch_row_stride(tile) / channels, SizeMap::max_width) - tile.x.taps + 1) /
              tile.x.outputs) {}
};

/// Each point has a matrix of transformed inputs and one of products, with a row per tile.
struct BlockMemory {
  /// Points run in order in a fused block, so each one's products can replace the inputs of the one before.
  enum class Products { replace_inputs, kept_apart };

  static Products for_made_weights(const Job& job) {
    return makes_by_panel(job) ? Products::kept_apart : Products::replace_inputs;
  }

  Index row_stride;
  Index point_stride;
  Index patch_row;
  Piece3d* pieces;
  BlockContents* contents;
  Strip* strips;
  TileState* states;
  Index* row_offsets;
  float* strip;
  float* made_weights;
  float* products;
  float* inputs;
  Index matrix_bytes;  ///< from `products` to the end

  BlockMemory(const Layer& layer, const Tile& tile, Index tiles, Products place, bool makes_weights,
              Arena& arena)
      : row_stride(row_floats(layer, tile)),
        point_stride(spread(round_up(tiles * row_stride, 16), 2)),
        patch_row(patch_row_stride(tile)),
        pieces(arena.take<Piece3d>(tile.pieces())),
        contents(arena.take<BlockContents>(1)),
        strips(arena.take<Strip>(tiles)),
        states(arena.take<TileState>(tiles)),
        row_offsets(arena.take<Index>(tiles)),
        strip(arena.take<float>(tile.y.inputs() * patch_row)),
        made_weights(arena.take<float>(makes_weights ? source_room : 0)) {
    const Index before = arena.used();
    products = arena.take<float>((place == Products::kept_apart ? tile.points() : 1) * point_stride);
    inputs = arena.take<float>(tile.points() * point_stride);
    matrix_bytes = arena.used() - before;
  }

  [[nodiscard]] Patch patch(Index channels) const { return {strip, patch_row, round_up(channels, lanes)}; }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
