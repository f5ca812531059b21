// The wild-pixel guard. Winograd mixes every pixel of a tile into every output, so a NaN, or the rounding
// error of a huge value, would reach outputs that do not depend on it. The guard watches a block's input
// transform, and before the GEMM it gives each tile a route:
//
//   planned   both votes pass
//   small     a vote fails, and tiles of two outputs are safe: they read only each output's own window
//   direct    anything else
//
// A route depends only on the tile's own pixels, so not on the batch or the workers.
#pragma once

#include "wino/gemm/gemm.hpp"
#include "wino/guard/channel_vote.hpp"
#include "wino/guard/squares.hpp"
#include "wino/winograd/block_memory.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

struct GuardMemory {
  SizeMap* sizes;
  Index* doubts;  ///< the offsets of the margins that the bound did not settle
  Index row_stride;
  float* rows;  ///< for each tile: three of readings, and one of margins
  float* sums;  ///< of one slice of the filters, for each doubt

  GuardMemory(const Job& job, Index tiles, Arena& arena)
      : sizes(arena.take<SizeMap>(1)),
        doubts(arena.take<Index>(tiles)),
        row_stride(round_up(job.weights.point_panels.depth, lanes) + lanes),
        rows(arena.take<float>(4 * tiles * row_stride)),
        sums(arena.take<float>(tiles * slice_width)) {}

  [[nodiscard]] Readings readings(Index tile) const {
    float* const first = rows + 4 * tile * row_stride;
    return {first, first + row_stride, first + 2 * row_stride};
  }
  [[nodiscard]] Index margins_offset(Index tile) const { return (4 * tile + 3) * row_stride; }
};

class Guard {
 public:
  Guard(const Job& job, const Tiling& tiling, const GuardMemory& memory, const BlockMemory& block,
        Index group)
      : job_(job),
        tiling_(tiling),
        memory_(memory),
        states_(block.states),
        room_(block.made_weights),
        group_(group),
        filters_(job.weights.profile(group)),
        limits_(job.weights.limits[group]),
        accurate_(stays_accurate(tiling.tile, job.layer.inputs, job.axes)) {}

  /// What the reader fills in, for a strip's pixels under one piece.
  [[nodiscard]] PixelSizes sizes(Index rows, Index columns, bool fresh) const {
    if (fresh) memory_.sizes->clear(rows, columns);
    return {job_.weights.channel_weights, memory_.sizes->pixels()};
  }

  /// When all channels of a piece have been read.
  void see_sizes(const Strip& strip, const Piece3d& piece, bool is_first) const {
    memory_.sizes->slide({piece.y.skipped, tiling_.tile.y.taps}, {piece.x.skipped, tiling_.tile.x.taps},
                         strip.y.count, strip.x.count, is_first);
  }

  /// A strip's pixels, for some `channels` of the points' matrices. The rows and columns are not padding.
  void see_pixels(const Strip& strip, const Patch& patch, Range rows, Range columns, Range channels) const {
    const Index step = tiling_.tile.x.outputs;
    const Index full = tiling_.x.full.count();
    for (Index i = 0, count = 0; i < strip.tiles.size(); i += count) {
      const Index left = i * step;
      const Range own =
          overlap({columns.begin - left, columns.end - left}, {0, tiling_.x_points(strip, i).count()});
      // Tiles without padding are sampled alike.
      count =
          own.size() < full ? 1 : std::min((columns.end - left - full) / step + 1, strip.tiles.size() - i);
      if (count > 1 && Tiling::is_rightmost(strip, i + count - 1)) --count;
      // Among so few pixels, wild ones could be in every sample and still lie under zero taps.
      const bool too_few = own.size() == 0 || (limits_.zero_taps && rows.size() * own.size() < 8);
      read_spread({{patch.at(0, left), patch.row_stride, patch.pixel_stride},
                   too_few ? Range{} : rows,
                   too_few ? Range{} : own},
                  {count, step * patch.pixel_stride, 4 * memory_.row_stride}, channels.size(),
                  memory_.readings(strip.tiles.begin + i).from(channels.begin));
    }
  }

  /// The same channels of `count` tiles, transformed.
  void see_points(Index first, Index count, const Lines& values, const Points& y, const Points& x,
                  Range channels) const {
    (y.count() > 1 ? read_swing<3> : read_swing<1>)(values, Probes(y), Probes(x),
                                                    {count, values.tile_step, 4 * memory_.row_stride},
                                                    channels.size(),
                                                    memory_.readings(first).swing + channels.begin);
  }

  /// Takes the first vote.
  void end(const Strip& strip) const {
    memory_.sizes->summarise(strip.y.count, strip.x.count);
    for (Index i = 0; i < strip.tiles.size(); ++i) {
      TileState& tile = states_[strip.tiles.begin + i];
      tile.windows = memory_.sizes->survey(strip.y.count, tiling_.columns(strip, i));
      tile.own_windows = tiling_.reads_own_windows(strip, i);
      const bool passes =
          tile.windows.largest <= limits_.size && (tile.windows.are_alike || tile.own_windows);
      tile.route = !accurate_ || !(tile.windows.largest <= small_size_limit()) ? Route::direct
                   : passes                                                    ? Route::planned
                                                                               : Route::small_tiles;
    }
  }

  /// Takes the second vote, on all of a block's tiles.
  void decide(Index tiles) const {
    const Index inputs = job_.layer.inputs;
    vote(tiles, Route::planned, Route::small_tiles,
         {{{tiling_.tile, inputs, false}, {tiling_.tile, inputs, true}}});
    if (const std::optional<Tile>& smaller = job_.plan.small_tile) {
      const NoiseRates rates(*smaller, inputs, true);
      return vote(tiles, Route::small_tiles, Route::direct, {rates, rates});
    }
    for (Index i = 0; i < tiles; ++i)
      if (states_[i].route == Route::small_tiles) states_[i].route = Route::direct;
  }

 private:
  /// A small tile's transforms have less gain, and so leave more room below overflow.
  [[nodiscard]] float small_size_limit() const {
    const std::optional<Tile>& smaller = job_.plan.small_tile;
    return limits_.size * (smaller && std::max(smaller->y.taps, smaller->x.taps) <= 3 ? 1e4F : 1.2e3F);
  }

  /// Moves the tiles that fail from one route to the next. The second rates are for `own_windows`.
  void vote(Index tiles, Route from, Route to, const Array<NoiseRates, 2>& rates) const {
    Index doubts = 0;
    for (Index i = 0; i < tiles; ++i) {
      const TileState& tile = states_[i];
      const NoiseRates& own = rates[tile.own_windows ? 1 : 0];
      if (tile.route != from || tile.windows.largest == 0) continue;
      const Index offset = memory_.margins_offset(i);
      if (!(find_margins(memory_.readings(i), filters_, job_.weights.point_panels.depth, own,
                         tile.windows.largest, memory_.rows + offset) >= 0))
        memory_.doubts[doubts++] = offset;
    }
    if (doubts > 0) ask_each_filter({memory_.doubts, to_size(doubts)}, to);
  }

  void ask_each_filter(std::span<const Index> doubts, Route on_failure) const {
    const Panels& panels = job_.weights.point_panels;
    for (Index first = 0; first < panels.columns; first += slice_width) {
      const Range slice{first, std::min(first + slice_width, panels.columns)};
      const SquaredTaps squares(job_.layer, tiling_.tile, job_.weights, group_);
      multiply({.left = {memory_.rows, doubts, one_run, panels.depth},
                .weights = filters_.shares,
                .panels = panels,
                .columns = slice,
                .results = memory_.sums,
                .result_stride = slice_width,
                .source = filters_.shares == nullptr ? &squares : nullptr,
                .room = room_});
      const float* sums = memory_.sums;
      for (const Index offset : doubts) {
        for_each_vector(slice.size(), [&](Index i, Index count) WINOPOOL_INLINE {
          if (!xsimd::all(load_vec(sums + i, count) >= Vec(0)))
            states_[offset / (4 * memory_.row_stride)].route = on_failure;
        });
        sums += slice_width;
      }
    }
  }

  const Job& job_;
  const Tiling& tiling_;
  const GuardMemory& memory_;
  TileState* states_;
  float* room_;
  Index group_;
  FilterProfile filters_;
  GuardLimits limits_;
  bool accurate_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
