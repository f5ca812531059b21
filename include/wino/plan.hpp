// What the planner decides: direct convolution, or Winograd with a tile.
#pragma once

#include <array>
#include <optional>

#include "wino/layer.hpp"
#include "wino/matrices.hpp"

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
  constexpr bool operator==(const Tile&) const = default;
};

/// No tile means direct convolution.
using Plan = std::optional<Tile>;

/// The most scratch that one worker takes, unless a single window or tile needs more.
inline constexpr Index max_scratch_bytes = (Index{8} << 20) - 128;

inline std::string describe(const Layer& layer, const Plan& plan) {
  if (!plan) return layer.depthwise() ? "direct depthwise" : "direct";
  const auto both = [&](Index y, Index x) { return layer.rank() == 1 ? concat(x) : concat(y, "x", x); };
  return concat("winograd F(", both(plan->y.outputs, plan->x.outputs), ", ", both(plan->y.taps, plan->x.taps),
                ")", plan->pieces() > 1 ? concat(" in ", plan->pieces(), " pieces") : "");
}

}  // namespace winopool::detail
