// What the planner decides: direct convolution, or Winograd with a tile.
#pragma once

#include <array>
#include <optional>

#include "wino/plan/layer.hpp"
#include "wino/plan/matrices.hpp"
#include "wino/plan/subproblems.hpp"

namespace winopool::detail {

/// F(outputs, taps) along one axis. The products of its pieces add up before one shared output transform.
struct TileAxis : Pieces {
  Index outputs = 1;

  [[nodiscard]] constexpr Index inputs() const { return outputs + taps - 1; }
  [[nodiscard]] constexpr Points points() const { return Points::first(inputs()); }
  constexpr bool operator==(const TileAxis&) const = default;
};

inline constexpr Index max_tile_outputs = 8;

/// Height and width are transformed.
struct Tile {
  Pieces z;
  TileAxis y;
  TileAxis x;
  Index terms = 1;  ///< that the GEMM adds up between restarts

  [[nodiscard]] constexpr Index points() const { return y.inputs() * x.inputs(); }
  [[nodiscard]] constexpr Index pieces() const { return z.pieces() * y.pieces() * x.pieces(); }
  [[nodiscard]] std::array<Piece, max_rank> piece(Index i) const {
    Digits digits(i);
    const Piece along_x = x.piece(digits.next(x.pieces()));
    const Piece along_y = y.piece(digits.next(y.pieces()));
    return {z.piece(digits.rest()), along_y, along_x};
  }
  /// The number in the kernel of a piece's first tap.
  [[nodiscard]] Index first_tap(Index i) const {
    const auto [depth, row, column] = piece(i);
    return (depth.first_tap * y.kernel + row.first_tap) * x.kernel + column.first_tap;
  }
  constexpr bool operator==(const Tile&) const = default;
};

struct Plan {
  std::optional<Tile> tile = {};  ///< none means direct convolution
  std::optional<Tile> small_tile =
      {};  ///< for tiles that the guard turns away, where it beats direct convolution

  bool operator==(const Plan&) const = default;
};

/// The most scratch that one worker takes, unless a single window or tile needs more.
inline constexpr Index max_scratch_bytes = (Index{8} << 20) - 128;

inline std::string describe(const Layer& layer, const std::optional<Tile>& tile) {
  if (!tile) return layer.depthwise() ? "direct depthwise" : "direct";
  const auto both = [&](Index y, Index x) { return layer.rank() == 1 ? concat(x) : concat(y, "x", x); };
  return concat("winograd F(", both(tile->y.outputs, tile->x.outputs), ", ", both(tile->y.taps, tile->x.taps),
                ")", tile->pieces() > 1 ? concat(" in ", tile->pieces(), " pieces") : "");
}

}  // namespace winopool::detail
