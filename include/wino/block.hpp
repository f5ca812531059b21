// The three stages of Winograd convolution on one block of tiles: transform the input, multiply at each
// point, transform the output. The fused driver and the staged API both call these.
#pragma once

#include <bit>

#include "wino/accuracy.hpp"
#include "wino/block_memory.hpp"
#include "wino/transforms.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

class Block {
 public:
  Block(const Job& job, const Tiling& tiling, const BlockMemory& memory, Index group, Range tiles)
      : job_(job),
        tiling_(tiling),
        tile_(tiling.tile),
        memory_(memory),
        group_(group),
        tiles_(tiles),
        size_limit_(stays_accurate(tile_, job.layer.inputs, job.axes) ? job.weights.size_limits[group]
                                                                      : all_wild) {}

  void transform_inputs(const Reader& reader) const {
    assign_rows();
    const StripShape shape(job_.layout, job_.layer.inputs, tile_);
    tiling_.for_each_strip(tiles_, shape.tiles,
                           [&](const Strip& strip) { transform_strip(reader, strip, shape); });
  }

  /// The products at one point, for a range of the group's outputs that starts on a panel.
  void multiply_at(Index point, Range outputs, std::span<const std::uintptr_t> lookahead = {}) const {
    static constexpr Index one_run[] = {0};
    const Weights& weights = job_.weights;
    const Range rows = memory_.edges->rows_using(tiling_.y.last.uses(point / tile_.x.inputs()),
                                                 tiling_.x.last.uses(point % tile_.x.inputs()));
    const Index next = point + 1 < weights.points ? point + 1 : 0;
    multiply({.left = {memory_.inputs + point * memory_.point_stride,
                       {memory_.row_offsets + rows.begin, to_size(rows.size())},
                       one_run,
                       weights.point_panels.depth},
              .weights = weights.point_matrix(group_, point),
              .panels = weights.point_panels,
              .columns = outputs,
              .results = memory_.products + point * memory_.point_stride + rows.begin * memory_.row_stride,
              .result_stride = memory_.row_stride,
              .terms = tile_.terms,
              .next_weights = weights.point_matrix(group_, next) + weights.point_panels.offset(outputs.begin),
              .lookahead = lookahead});
  }

  /// Wild tiles are computed directly from the input.
  void transform_outputs(const Reader& reader, const Writer& writer, Range outputs) const {
    const StripShape shape(job_.layout, outputs.size(), tile_);
    tiling_.for_each_strip(tiles_, shape.tiles, [&](const Strip& strip) {
      if (strip.y.count == 0) return;
      for (Index first = 0; first < outputs.size(); first += shape.channels) {
        const Range channels = job_.layer.output_channels(
            groups(), {outputs.begin + first, std::min(outputs.begin + first + shape.channels, outputs.end)});
        const Patch patch = memory_.patch(channels.size());
        untransform_strip(strip, first, patch);
        write_tame_tiles(writer, strip, channels, patch);
      }
      for (Index i = 0; i < strip.tiles.size(); ++i)
        if (state(strip, i).verdict.wild) compute_directly(reader, writer, strip, i, outputs);
    });
  }

  /// Calls `function(outputs, groups)` for the regions that the block writes.
  template <class Function>
  void for_each_region(Range outputs, const Function& function) const {
    tiling_.for_each_strip(tiles_, tiles_.size(), [&](const Strip& strip) {
      function(Region{strip.image, job_.layer.output_channels(groups(), outputs), strip.z, strip.y, strip.x},
               groups());
    });
  }

 private:
  [[nodiscard]] Range groups() const { return {group_, group_ + 1}; }
  [[nodiscard]] TileState& state(const Strip& strip, Index i) const {
    return memory_.states[strip.tiles.begin + i - tiles_.begin];
  }

  /// A tile's values in the Winograd domain, as lines along x.
  [[nodiscard]] Lines lines(float* matrices, const Strip& strip, Index i, Index column) const {
    return {matrices + state(strip, i).row * memory_.row_stride + column, memory_.point_stride,
            tile_.x.inputs() * memory_.point_stride};
  }

  /// Gives each tile its row in the matrices.
  void assign_rows() const {
    const auto for_each_tile = [&](const auto& function) {
      tiling_.for_each_strip(tiles_, tiles_.size(), [&](const Strip& strip) {
        for (Index i = 0; i < strip.tiles.size(); ++i)
          function(state(strip, i), EdgeOrder::kind(strip.at_bottom, Tiling::is_rightmost(strip, i)));
      });
    };
    EdgeOrder& edges = *memory_.edges = {};
    for_each_tile([&](TileState& tile, Index kind) { tile.row = edges.add(kind); });
    for_each_tile([&](TileState& tile, Index kind) { tile.row += edges.first_row(kind); });
    for (Index row = 0; row < tiles_.size(); ++row) memory_.row_offsets[row] = row * memory_.row_stride;
  }

  void transform_strip(const Reader& reader, const Strip& strip, const StripShape& shape) const {
    const Index inputs = job_.layer.inputs;
    const Index tiles = strip.tiles.size();
    const Points& y_points = tiling_.y_points(strip);
    const Index width = (tiles - 1) * tile_.x.outputs + tiling_.x_points(strip, tiles - 1).count();
    const PixelSizes sizes = memory_.sizes->clear(job_.weights.channel_weights, y_points.count(), width);
    for (Index piece = 0; piece < tile_.pieces(); ++piece) {
      const auto [z, y, x] = tile_.piece(piece);
      Region region{strip.image,
                    {},
                    job_.axes[0].start(strip.z) + z * job_.axes[0].dilation,
                    tiling_.y.inputs(strip.y, y, y_points.count()),
                    tiling_.x.inputs(strip.x, x, width)};
      for (Index first = 0; first < inputs; first += shape.channels) {
        region.channels = {group_ * inputs + first,
                           group_ * inputs + std::min(first + shape.channels, inputs)};
        const Patch patch = memory_.patch(region.channels.size());
        reader.read(region, patch, sizes);
        if (y_points.count() > 1) transform_input(along_columns(patch, y_points, width));
        for (Index i = 0; i < tiles; ++i)
          transform_input({along_row(patch, i), lines(memory_.inputs, strip, i, piece * inputs + first),
                           tiling_.x_points(strip, i), y_points, patch.pixel_stride});
      }
    }
    memory_.sizes->slide(tile_, strip.y.count, strip.x.count);
    for (Index i = 0; i < tiles; ++i)
      state(strip, i).verdict = memory_.sizes->vote(strip.y.count, tiling_.columns(strip, i), size_limit_);
  }

  /// From the products' columns that start at `column`, to the sums of a strip.
  void untransform_strip(const Strip& strip, Index column, const Patch& patch) const {
    const Points& y_points = tiling_.y_points(strip);
    for (Index i = 0; i < strip.tiles.size(); ++i) {
      const Points& x_points = tiling_.x_points(strip, i);
      transform_output({along_row(patch, i), lines(memory_.products, strip, i, column), x_points, y_points,
                        patch.pixel_stride},
                       tiling_.x.yield(x_points));
    }
    if (y_points.count() > 1)
      transform_output(along_columns(patch, y_points, strip.x.count), tiling_.y.yield(y_points));
    for (Index i = 0; i < strip.tiles.size(); ++i) {
      for (std::uint64_t blank = state(strip, i).verdict.blank; blank != 0; blank &= blank - 1) {
        const Index window = std::countr_zero(blank);
        float* const sums =
            patch.at(window / max_tile_outputs, i * tile_.x.outputs + window % max_tile_outputs);
        clear_floats(sums, patch.pixel_stride);
      }
    }
  }

  /// The pixels of a strip's tile i, as lines along x.
  [[nodiscard]] Lines along_row(const Patch& patch, Index i) const {
    return {patch.at(0, i * tile_.x.outputs), patch.pixel_stride, patch.row_stride};
  }

  /// A pass along y, in place, with each row of the patch as one value.
  static Pass along_columns(const Patch& patch, Points points, Index width) {
    points.infinity_slot = points.finite;  // the rows have no gaps
    const Lines rows{patch.data, patch.row_stride};
    return {.pixels = rows, .points = rows, .along = points, .size = width * patch.pixel_stride};
  }

  void write_tame_tiles(const Writer& writer, const Strip& strip, Range channels, const Patch& patch) const {
    for (Index first = 0, end = 0; first < strip.tiles.size(); first = ++end) {
      while (end < strip.tiles.size() && !state(strip, end).verdict.wild) ++end;
      const Range columns{tiling_.columns(strip, first).begin, tiling_.columns(strip, end).begin};
      if (columns.size() > 0)
        writer.write({strip.image, channels, strip.z, strip.y, strip.x.slice(columns)},
                     {patch.at(0, columns.begin), patch.row_stride, patch.pixel_stride});
    }
  }

  [[gnu::noinline]] void compute_directly(const Reader& reader, const Writer& writer, const Strip& strip,
                                          Index i, Range outputs) const {
    const Steps x = strip.x.slice(tiling_.columns(strip, i));
    if (x.count == 0) return;

    const DirectBox box(job_, reader, memory_.direct, {Steps{strip.image}, Steps{strip.z}, strip.y, x},
                        groups());
    Stopwatch unused;
    box.compute(groups(), outputs, writer, unused);
  }

  const Job& job_;
  const Tiling& tiling_;
  const Tile& tile_;
  const BlockMemory& memory_;
  Index group_;
  Range tiles_;
  float size_limit_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
