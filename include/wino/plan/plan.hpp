// What the planner decides: direct convolution, or Winograd with a tile.
#pragma once

#include <optional>

#include "wino/plan/layer.hpp"
#include "wino/plan/matrices.hpp"
#include "wino/plan/subproblems.hpp"

namespace winopool::detail {

/// F(outputs, taps) along one axis. The products of its pieces add up before one shared output transform.
struct TileAxis : Pieces {
  Index outputs = 1;
  Index packed_outputs =
      outputs;  ///< of the tile that the weights were packed for, whose points include these

  [[nodiscard]] constexpr Index inputs() const { return outputs + taps - 1; }
  [[nodiscard]] constexpr Points points() const {
    Points own = Points::first(inputs());
    own.packed_pairs = packed_points().pairs();
    return own;
  }
  [[nodiscard]] constexpr Points packed_points() const { return Points::first(packed_outputs + taps - 1); }
  /// The number of a point among the packed ones.
  [[nodiscard]] constexpr Index packed_point(Index point) const {
    return point < points().finite ? point : packed_points().finite;
  }
  /// Whether, with these points, each output is made from its own window alone.
  [[nodiscard]] constexpr bool keeps_to_windows(const Points& used) const {
    return used.finite <= taps && (stride == 1 || taps == 1);
  }
  constexpr bool operator==(const TileAxis&) const = default;
};

inline constexpr Index max_tile_outputs = 8;

struct Piece3d {
  Piece z, y, x;
};

/// Height and width are transformed.
struct Tile {
  Pieces z;
  TileAxis y;
  TileAxis x;
  Index terms = 1;  ///< that the GEMM adds up between restarts

  [[nodiscard]] constexpr Index points() const { return y.inputs() * x.inputs(); }
  [[nodiscard]] constexpr Index pieces() const { return z.pieces() * y.pieces() * x.pieces(); }
  [[nodiscard]] constexpr Index packed_point(Index point) const {
    return y.packed_point(point / x.inputs()) * x.packed_points().count() +
           x.packed_point(point % x.inputs());
  }

  /// A piece that skips its first tap along an axis has no weights at that axis's point 0. In this order of
  /// (skips along y, skips along x), the pieces that any one point uses are consecutive.
  static constexpr Array<Array<bool, 2>, 4> kinds{
      {{false, true}, {false, false}, {true, false}, {true, true}}};

  [[nodiscard]] Piece3d piece(Index i) const {
    Index kind = 0;
    for (; i >= pieces_of(kind); ++kind) i -= pieces_of(kind);
    const auto next = [](Digits& digits, const Pieces& axis, bool skips) {
      return axis.piece((skips ? axis.whole_pieces() : 0) + digits.next(count(axis, skips)));
    };
    Digits digits(i);
    const Piece along_x = next(digits, x, kinds[kind][1]);
    const Piece along_y = next(digits, y, kinds[kind][0]);
    return {z.piece(digits.rest()), along_y, along_x};
  }

  /// For a point that is, or is not, the first along each axis.
  [[nodiscard]] Range pieces_at(bool first_along_y, bool first_along_x) const {
    const Index whole = pieces_of(0) + pieces_of(1);
    return {first_along_x ? pieces_of(0) : 0, first_along_y   ? whole
                                              : first_along_x ? whole + pieces_of(2)
                                                              : pieces()};
  }

  /// Calls `function(i, j, tap)` with the place in a piece, and the number in the kernel, of each tap that
  /// counts.
  template <class Function>
  [[gnu::always_inline]] void for_each_tap(const Piece3d& of, const Function& function) const {
    for (Index i = of.y.skipped; i < y.taps; ++i)
      for (Index j = of.x.skipped; j < x.taps; ++j) function(i, j, tap(of, i, j));
  }
  [[nodiscard]] Index tap(const Piece3d& of, Index i, Index j) const {
    return (of.z.first_tap * y.kernel + of.y.first_tap + i * y.stride) * x.kernel + of.x.first_tap +
           j * x.stride;
  }

  /// For a tile that is 1 wide: the same with its axes moved inwards, and whether the weights then pack
  /// alike.
  [[nodiscard]] Tile turned() const { return {{}, TileAxis{z}, y, terms}; }
  [[nodiscard]] bool can_turn() const { return y.whole_pieces() == y.pieces(); }

  constexpr bool operator==(const Tile&) const = default;

 private:
  static Index count(const Pieces& axis, bool skips) {
    return skips ? axis.pieces() - axis.whole_pieces() : axis.whole_pieces();
  }
  [[nodiscard]] Index pieces_of(Index kind) const {
    return z.pieces() * count(y, kinds[kind][0]) * count(x, kinds[kind][1]);
  }
};

struct Plan {
  std::optional<Tile> tile = {};  ///< none means direct convolution
  std::optional<Tile> small_tile =
      {};  ///< for tiles that the guard turns away, where it beats direct convolution
  bool compact =
      false;  ///< whether the points' weights are made from the filters during each call, and not packed
  bool along_rows = false;  ///< whether a direct layer's lanes run along the rows, and not across channels
  bool narrow = false;      ///< whether a direct layer multiplies in 16 bits

  bool operator==(const Plan&) const = default;
};

/// The most scratch that one worker takes, unless a single window or tile needs more.
inline constexpr Index max_scratch_bytes = (Index{8} << 20) - 128;

inline std::string describe(const Layer& layer, const Plan& plan) {
  const std::optional<Tile>& tile = plan.tile;
  if (!tile)
    return concat("direct", layer.depthwise() ? " depthwise" : "", plan.along_rows ? " along rows" : "",
                  !plan.narrow                                    ? ""
                  : layer.precisions.arithmetic == Precision::f16 ? " in f16 arithmetic"
                                                                  : " in bf16 arithmetic");
  const auto both = [&](Index y, Index x) { return layer.rank() == 1 ? concat(x) : concat(y, "x", x); };
  return concat("winograd F(", both(tile->y.outputs, tile->x.outputs), ", ", both(tile->y.taps, tile->x.taps),
                ")", tile->pieces() > 1 ? concat(" in ", tile->pieces(), " pieces") : "",
                plan.compact ? " on compact weights" : "");
}

}  // namespace winopool::detail
