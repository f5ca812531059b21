// The three stages of Winograd convolution on one block of tiles: transform the input, multiply at each
// point, transform the output.
#pragma once

#include <bit>

#include "wino/guard/guard.hpp"
#include "wino/io/padding.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// All its state lies in its memory, so another `Block` over the same memory can carry on.
class Block {
 public:
  Block(const Job& job, const Tiling& tiling, const BlockMemory& memory, Index group)
      : job_(job),
        tiling_(tiling),
        tile_(tiling.tile),
        memory_(memory),
        group_(group),
        pieces_(tile_.pieces()),
        together_(pieces_together(job, tile_)) {}

  void clear() const { *memory_.contents = {}; }
  [[nodiscard]] Index tiles() const { return memory_.contents->tiles; }
  [[nodiscard]] std::span<const Strip> strips() const {
    return {memory_.strips, to_size(memory_.contents->strips)};
  }

  /// The strip's tiles get the next numbers.
  void add(Strip strip) const {
    strip.tiles = {tiles(), tiles() + strip.tiles.size()};
    memory_.contents->tiles = strip.tiles.end;
    memory_.strips[memory_.contents->strips++] = strip;
    std::fill_n(memory_.states + strip.tiles.begin, strip.tiles.size(), TileState{});
  }

  /// Without a guard, every tile takes the planned route.
  void transform_inputs(const Reader& reader, const Guard* guard) const {
    const StripShape shape(job_, job_.layer.inputs * together_, tile_);
    for (Index i = 0; i < pieces_; ++i) memory_.pieces[i] = tile_.piece(i);
    for (const Strip& whole : strips())
      tiling_.split(whole, shape.tiles,
                    [&](const Strip& strip) { transform_strip(reader, strip, shape, guard); });
    if (guard != nullptr) guard->decide(tiles());
    assign_rows();
  }

  /// The rows of a point's weights that are not all 0.
  [[nodiscard]] Range terms_at(Index point) const {
    if (pieces_ == 1) return {0, job_.layer.inputs};
    const Range pieces = tile_.pieces_at(point < tile_.x.inputs(), point % tile_.x.inputs() == 0);
    return {pieces.begin * job_.layer.inputs, pieces.end * job_.layer.inputs};
  }

  /// The rows of the tiles that use a point.
  [[nodiscard]] Range rows_at(Index point) const {
    return memory_.contents->edges.rows_using(tiling_.y.last.uses(point / tile_.x.inputs()),
                                              tiling_.x.last.uses(point % tile_.x.inputs()));
  }

  /// The products at one point. The caller says which weights, and which of the group's outputs.
  void multiply_at(Index point, Range terms, Product product) const {
    const Range rows = rows_at(point);
    product.first_row = terms.begin;
    product.left = {memory_.inputs + point * memory_.point_stride + terms.begin,
                    {memory_.row_offsets + rows.begin, to_size(rows.size())},
                    one_run,
                    terms.size()};
    product.results = memory_.products + point * memory_.point_stride + rows.begin * memory_.row_stride;
    product.result_stride = memory_.row_stride;
    product.terms = tile_.terms;
    multiply(product);
  }

  /// The products at some points, by weights that are made from the filters.
  void make_and_multiply(Range points, Range outputs) const {
    const Panels panels{pieces_ * job_.layer.inputs, job_.layer.outputs};
    const Index width = makes_by_panel(job_) ? panel_width : outputs.size();
    const Index depth = makes_by_panel(job_) ? tile_.terms : panels.depth;
    for (Index column = outputs.begin; column < outputs.end; column += width) {
      for (Index row = 0; row < panels.depth; row += depth) {
        for (Index point = points.begin; point < points.end; ++point) {
          const PointWeights weights(job_, tile_, group_, point);
          multiply_at(point, {row, std::min(row + depth, panels.depth)},
                      {.panels = panels,
                       .columns = {column, std::min(column + width, outputs.end)},
                       .source = &weights,
                       .room = memory_.made_weights,
                       .done = column - outputs.begin,
                       .accumulate = row > 0});
        }
      }
    }
  }

  /// Stores the tiles on the planned route.
  void transform_outputs(const Writer& writer, Range outputs) const {
    const StripShape shape(job_, outputs.size(), tile_);
    for_each_run(Route::planned, shape.tiles, [&](const Strip& strip) {
      for (Index first = 0; first < outputs.size(); first += shape.channels) {
        const Range channels = job_.layer.output_channels(
            {group_, group_ + 1},
            {outputs.begin + first, std::min(outputs.begin + first + shape.channels, outputs.end)});
        const Patch patch = memory_.patch(channels.size());
        untransform_strip(strip, first, patch);
        writer.write({strip.image, channels, strip.z, strip.y, strip.x},
                     job_.layout == nchw && strip.x.count < lanes ? closed_up(patch, strip) : patch);
      }
    });
  }

  /// Calls `function(strip)` for neighbouring tiles that have outputs and take one route, `most` at a time.
  template <class Function>
  void for_each_run(Route route, Index most, const Function& function) const {
    for (const Strip& strip : strips()) {
      for (Index first = 0, end = 0; first < strip.tiles.size(); first = ++end) {
        while (end < strip.tiles.size() && state(strip, end).route == route &&
               tiling_.columns(strip, end).size() > 0)
          ++end;
        if (end > first && strip.y.count > 0)
          tiling_.split(tiling_.part(strip, {first, end}), most, function);
      }
    }
  }

  /// The pixels of a strip's tile i, as lines along x.
  [[nodiscard]] Lines along_row(const Patch& patch, Index i) const {
    return {patch.at(0, i * tile_.x.outputs), patch.pixel_stride, patch.row_stride,
            tile_.x.outputs * patch.pixel_stride};
  }

  /// A pass along y, in place, with each row of the patch as one value.
  static Pass along_columns(const Patch& patch, Points points, Index width) {
    points.infinity_slot = points.finite;  // the rows have no gaps
    const Lines rows{patch.data, patch.row_stride};
    return {.pixels = rows, .points = rows, .along = points, .size = width * patch.pixel_stride};
  }

  [[nodiscard]] TileState& state(const Strip& strip, Index i) const {
    return memory_.states[strip.tiles.begin + i];
  }

 private:
  /// A tile's values in the Winograd domain, as lines along x.
  [[nodiscard]] Lines lines(float* matrices, Index row, Index column) const {
    return {matrices + row * memory_.row_stride + column, memory_.point_stride,
            tile_.x.inputs() * memory_.point_stride, memory_.row_stride};
  }

  /// Moves short rows together, so that they can fill the squares of a transposition.
  static Patch closed_up(const Patch& patch, const Strip& strip) {
    const Index row = strip.x.count * patch.pixel_stride;
    for (Index y = 1; y < strip.y.count; ++y)
      for (Index i = 0; i < row; i += lanes)
        store_vec(patch.data + y * row + i, load_vec(patch.at(y, 0) + i));
    return {patch.data, row, patch.pixel_stride};
  }

  /// Gives each tile on the planned route its row of products. Its inputs lie in the row of its own number.
  void assign_rows() const {
    const auto for_each_tile = [&](const auto& function) {
      for (const Strip& strip : strips())
        for (Index i = 0; i < strip.tiles.size(); ++i)
          if (state(strip, i).route == Route::planned)
            function(strip.tiles.begin + i, EdgeOrder::kind(strip.at_bottom, Tiling::is_rightmost(strip, i)));
    };
    EdgeOrder& edges = memory_.contents->edges;
    for_each_tile([&](Index tile, Index kind) { memory_.states[tile].row = edges.add(kind); });
    for_each_tile([&](Index tile, Index kind) {
      memory_.row_offsets[memory_.states[tile].row += edges.first_row(kind)] = tile * memory_.row_stride;
    });
  }

  void transform_strip(const Reader& reader, const Strip& strip, const StripShape& shape,
                       const Guard* guard) const {
    const Index inputs = job_.layer.inputs;
    const Index count = strip.tiles.size();
    const Points& y_points = tiling_.y_points(strip);
    const Index width = (count - 1) * tile_.x.outputs + tiling_.x_points(strip, count - 1).count();
    const Index depth = pieces_ * inputs;
    for (Index column = 0, size = 0; column < depth; column += size) {
      size = together_ > 1 ? std::min(together_ * inputs, depth - column)
                           : std::min(shape.channels, inputs - column % inputs);
      const Patch patch = memory_.patch(size);
      read_columns(reader, strip, {column, column + size}, width, patch, guard);
      if (y_points.count() > 1) transform_input(along_columns(patch, y_points, width));
      tiling_.for_each_alike(strip, [&](Range some, const Points& x_points) {
        const Lines points = lines(memory_.inputs, strip.tiles.begin + some.begin, column);
        transform_input(
            {along_row(patch, some.begin), points, x_points, y_points, patch.pixel_stride, some.size()});
        if (guard != nullptr)
          guard->see_points(strip.tiles.begin + some.begin, some.size(), points, y_points, x_points,
                            {column, column + size});
      });
    }
    if (guard != nullptr) guard->end(strip);
  }

  /// Reads the pixels for some columns of the points' matrices: some channels of a piece, or several pieces.
  void read_columns(const Reader& reader, const Strip& strip, Range columns, Index width, const Patch& patch,
                    const Guard* guard) const {
    const Index inputs = job_.layer.inputs;
    const Index height = tiling_.y_points(strip).count();
    Array<Range, 2> unpadded{Range{0, height}, Range{0, width}};
    for (Index column = columns.begin; column < columns.end;) {
      const Index number = column / inputs;
      const Range channels{column % inputs, std::min(inputs, columns.end - number * inputs)};
      const Piece3d piece = memory_.pieces[number];
      const Region region{strip.image,
                          {group_ * inputs + channels.begin, group_ * inputs + channels.end},
                          job_.axes[0].start(strip.z) + piece.z.first_tap * job_.axes[0].dilation,
                          tiling_.y.inputs(strip.y, piece.y, height),
                          tiling_.x.inputs(strip.x, piece.x, width)};
      reader.read(region,
                  {patch.data + (column - columns.begin), patch.row_stride, patch.pixel_stride,
                   column > columns.begin},
                  guard != nullptr ? guard->sizes(height, width, channels.begin == 0) : PixelSizes{});
      if (guard != nullptr && channels.end == inputs) guard->see_sizes(strip, piece, number == 0);
      unpadded = {overlap(unpadded[0], filled_slots(region.y, job_.axes[1], PaddingMode::zeros)),
                  overlap(unpadded[1], filled_slots(region.x, job_.axes[2], PaddingMode::zeros))};
      column += channels.size();
    }
    if (guard != nullptr) guard->see_pixels(strip, patch, unpadded[0], unpadded[1], columns);
  }

  /// From the products' columns that start at `column`, to the sums of a strip.
  void untransform_strip(const Strip& strip, Index column, const Patch& patch) const {
    const Points& y_points = tiling_.y_points(strip);
    tiling_.for_each_alike(strip, [&](Range some, const Points& x_points) {  // whose rows are consecutive
      transform_output(
          {along_row(patch, some.begin), lines(memory_.products, state(strip, some.begin).row, column),
           x_points, y_points, patch.pixel_stride, some.size()},
          tiling_.x.yield(x_points));
    });
    if (y_points.count() > 1)
      transform_output(along_columns(patch, y_points, strip.x.count), tiling_.y.yield(y_points));
    for (Index i = 0; i < strip.tiles.size(); ++i) {
      for (std::uint64_t blank = state(strip, i).windows.blank; blank != 0; blank &= blank - 1) {
        const Index window = std::countr_zero(blank);
        float* const sums =
            patch.at(window / max_tile_outputs, i * tile_.x.outputs + window % max_tile_outputs);
        clear_floats(sums, patch.pixel_stride);
      }
    }
  }

  const Job& job_;
  const Tiling& tiling_;
  const Tile& tile_;
  const BlockMemory& memory_;
  Index group_;
  Index pieces_;
  Index together_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
