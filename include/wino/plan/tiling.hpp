// Lays Winograd tiles over an output, and walks any range of them in strips.
#pragma once

#include "wino/plan/plan.hpp"

namespace winopool::detail {

/// Tiles along one axis. The last tile of a phase uses only as many points as its outputs need.
struct TiledAxis : Phases {
  TileAxis tile;
  Index tiles;  ///< in each phase
  Points full;
  Points last;

  TiledAxis(const Axis& window, const TileAxis& shape)
      : Phases(window),
        tile(shape),
        tiles(ceil_div(longest(), tile.outputs)),
        full(shape.points()),
        last(full.subset(longest() - (tiles - 1) * tile.outputs + tile.taps - 1)) {}

  [[nodiscard]] Index all_tiles() const { return phases * tiles; }
  /// Some points are used by every tile, and the others by all but the last of each phase.
  [[nodiscard]] Index points_used(bool everywhere) const {
    return everywhere ? last.count() : full.count() - last.count();
  }
  [[nodiscard]] Index tiles_using(bool everywhere) const {
    return everywhere ? all_tiles() : all_tiles() - phases;
  }

  /// The outputs of `count` consecutive tiles of one phase. The last tile of a short phase may have none.
  [[nodiscard]] Steps outputs_of(Index first_tile, Index count) const {
    return outputs(first_tile / tiles, first_tile % tiles * tile.outputs, count * tile.outputs);
  }

  /// How many outputs the transform with these points yields.
  [[nodiscard]] Index yield(const Points& points) const { return points.count() - tile.taps + 1; }
};

/// Tiles that lie side by side, and so share their transform along y.
struct Strip {
  Range tiles;
  Index image;
  Index z;
  Steps y;  ///< outputs
  Steps x;
  bool at_bottom = false;
  bool at_right = false;  ///< whether its last tile is the last of the row
};

/// Tiles are numbered by image, z, y and x.
struct Tiling {
  Tile tile;
  TiledAxis y;
  TiledAxis x;
  Index depth;
  Index planes;

  Tiling(const Axes& axes, Index batch, const Tile& shape)
      : tile(shape), y(axes[1], shape.y), x(axes[2], shape.x), depth(axes[0].output), planes(batch * depth) {}

  [[nodiscard]] Index tiles() const { return planes * y.all_tiles() * x.all_tiles(); }

  template <class Function>
  void for_each_strip(Range range, const Function& function) const {
    for (Index first = range.begin; first < range.end;) {
      Digits digits(first);
      const Index column = digits.next(x.all_tiles());
      const Index row = digits.next(y.all_tiles());
      const Index plane = digits.rest();
      const Index left_in_row = x.tiles - column % x.tiles;
      const Index count = std::min(left_in_row, range.end - first);
      function(Strip{{first, first + count},
                     plane / depth,
                     plane % depth,
                     y.outputs_of(row, 1),
                     x.outputs_of(column, count),
                     row % y.tiles == y.tiles - 1,
                     count == left_in_row});
      first += count;
    }
  }

  /// The tiles at some positions in a strip.
  [[nodiscard]] Strip part(Strip strip, Range some) const {
    const Index first = some.begin * x.tile.outputs;
    strip.x = strip.x.slice({first, std::clamp(strip.x.count, first, some.end * x.tile.outputs)});
    strip.at_right &= some.end == strip.tiles.size();
    strip.tiles = {strip.tiles.begin + some.begin, strip.tiles.begin + some.end};
    return strip;
  }

  /// Calls `function` for even parts of a strip, of `most` tiles at most.
  template <class Function>
  void split(const Strip& strip, Index most, const Function& function) const {
    if (strip.tiles.size() <= most) return function(strip);
    const Index parts = ceil_div(strip.tiles.size(), most);
    for (Index i = 0; i < parts; ++i) function(part(strip, share(strip.tiles.size(), parts, i)));
  }

  /// Calls `function(positions, points)` for a strip's tiles that have the same points along x.
  template <class Function>
  [[gnu::always_inline]] void for_each_alike(const Strip& strip, const Function& function) const {
    const Index whole = strip.tiles.size() - (strip.at_right ? 1 : 0);
    if (whole > 0) function(Range{0, whole}, x.full);
    if (strip.at_right) function(Range{whole, whole + 1}, x.last);
  }

  [[nodiscard]] const Points& y_points(const Strip& strip) const { return strip.at_bottom ? y.last : y.full; }
  /// These take a tile's position in the strip.
  [[nodiscard]] const Points& x_points(const Strip& strip, Index i) const {
    return is_rightmost(strip, i) ? x.last : x.full;
  }
  [[nodiscard]] Range columns(const Strip& strip, Index i) const {
    return {std::min(i * x.tile.outputs, strip.x.count), std::min((i + 1) * x.tile.outputs, strip.x.count)};
  }

  [[nodiscard]] bool reads_own_windows(const Strip& strip, Index i) const {
    return tile.y.keeps_to_windows(y_points(strip)) && tile.x.keeps_to_windows(x_points(strip, i));
  }
  static bool is_rightmost(const Strip& strip, Index i) {
    return strip.at_right && i == strip.tiles.size() - 1;
  }
};

}  // namespace winopool::detail
