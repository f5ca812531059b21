// What the planner decides: direct convolution, or Winograd with a tile.
#pragma once

#include <array>
#include <optional>

#include "wino/plan/layer.hpp"
#include "wino/plan/matrices.hpp"

namespace winopool::detail {

/// F(outputs, taps) along one axis. A longer kernel is cut into pieces of `taps` taps, whose products add
/// up before one shared output transform.
struct TileAxis {
  Index outputs = 1;
  Index taps = 1;
  Index kernel = 1;

  [[nodiscard]] constexpr Index inputs() const { return outputs + taps - 1; }
  [[nodiscard]] constexpr Points points() const { return Points::first(inputs()); }
  [[nodiscard]] constexpr Index pieces() const { return ceil_div(kernel, taps); }
  /// A piece's first tap. The last piece backs into the one before, with zeros for the taps they share, so
  /// that it reads no pixel outside the kernel's window.
  [[nodiscard]] constexpr Index piece_start(Index piece) const {
    return std::min(piece * taps, kernel - taps);
  }
  [[nodiscard]] constexpr Index shared_taps(Index piece) const { return piece * taps - piece_start(piece); }
  constexpr bool operator==(const TileAxis&) const = default;
};

inline constexpr Index max_tile_outputs = 8;

/// Height and width are transformed. Each depth tap of a 3-D kernel is one more piece.
struct Tile {
  TileAxis y;
  TileAxis x;
  Index depth_taps = 1;
  Index terms = 1;  ///< that the GEMM adds up between restarts

  [[nodiscard]] constexpr Index points() const { return y.inputs() * x.inputs(); }
  [[nodiscard]] constexpr Index pieces() const { return depth_taps * y.pieces() * x.pieces(); }
  /// A piece's depth tap, and its number along y and along x.
  [[nodiscard]] constexpr std::array<Index, 3> piece(Index i) const {
    return {i / x.pieces() / y.pieces(), i / x.pieces() % y.pieces(), i % x.pieces()};
  }
  /// The number of a piece's first tap in the kernel.
  [[nodiscard]] constexpr Index first_tap(Index i) const {
    const auto [depth, row, column] = piece(i);
    return (depth * y.kernel + y.piece_start(row)) * x.kernel + x.piece_start(column);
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
