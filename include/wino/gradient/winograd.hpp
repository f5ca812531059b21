// The weight gradient of a block of tiles. It is Winograd with the roles changed, F(taps, outputs):
//
//   dw = A (sum over tiles of (B x) * (G dy))
//
// x is transformed as in the forward pass, and dy as if it were a filter. Each point is one GEMM, with a term
// for each tile.
#pragma once

#include "wino/gradient/direct.hpp"
#include "wino/gradient/noise.hpp"
#include "wino/io/reader_from.hpp"
#include "wino/winograd/block.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

class WinogradGradient {
 public:
  /// For the largest block of channels.
  WinogradGradient(const Job& block, const Tiling& tiling, Arena& arena)
      : job_(block),
        tiling_(tiling),
        tile_(tiling.tile),
        memory_(roomy(block.layer, tile_), tile_, gradient_tiles, BlockMemory::Products::replace_inputs,
                false, arena),
        direct_(block, largest_box(), false, arena),
        row_list_(tile_.pieces() * block.layer.inputs, arena),
        width_(std::min(round_up(block.layer.outputs, lanes), panel_width)),
        gradient_step_(spread(gradient_tiles * width_)),
        product_step_(spread(tile_.pieces() * block.layer.inputs * width_)),
        gradients_(arena.take<float>(tile_.points() * gradient_step_)),
        products_(arena.take<float>(tile_.x.inputs() * product_step_)),
        taps_(arena.take<float>(tile_.y.inputs() * tile_.x.taps * product_step_)) {}

  /// Adds to a block's sums. Outputs whose error the budget does not admit are summed directly.
  void add(const Factors& factors, Range tiles, const ChannelBlock& channels, GradientSums sums,
           NoiseBudget& budget, Stopwatch& stopwatch, const Lookahead& ahead) {
    Layer layer = job_.layer;
    layer.inputs = channels.inputs.size();
    const Job job(job_, layer);
    const Block block(job, tiling_, memory_, 0);
    block.clear();
    tiling_.for_each_strip(tiles, [&](const Strip& strip) { block.add(strip); });
    block.transform_inputs(ReaderFrom(*factors.x, channels.inputs.begin), nullptr);
    for (Index first = channels.outputs.begin; first < channels.outputs.end;
         first += panel_width, sums.weights += panel_width) {
      float* const bias = sums.bias != nullptr ? sums.bias + (first - channels.outputs.begin) : nullptr;
      const ChannelBlock panel{
          channels.inputs, {first, std::min(first + panel_width, channels.outputs.end)}, channels.rows};
      for (const Strip& strip : block.strips())
        transform_gradients(block, factors.dy, strip, panel.outputs, bias);
      stopwatch.lap(&PhaseTimes::input);
      const Norms norms = multiply_points(block, panel, stopwatch,
                                          panel.outputs.end == channels.outputs.end ? ahead : Lookahead());
      const bool admitted = budget.admits(norms.products, norms.taps, tiles.size());
      if (admitted) add_taps(panel, sums.weights, sums.stride);
      stopwatch.lap(&PhaseTimes::output);
      if (stopwatch.counts()) stopwatch.count(&PhaseTimes::tiles, tiles.size());
      if (admitted) continue;
      if (stopwatch.counts()) stopwatch.count(&PhaseTimes::direct_tiles, tiles.size());
      block.for_each_run(Route::planned, tiles_in_box(), [&](const Strip& strip) {
        direct_.add(factors, {Steps{strip.image}, Steps{strip.z}, strip.y, strip.x}, panel,
                    {sums.weights, sums.stride, nullptr}, stopwatch);
      });
    }
  }

 private:
  struct Norms {
    double products = 0;
    double taps = 0;
  };

  /// Its rows have room for a last block of channels, whose vectors may overrun.
  static Layer roomy(Layer layer, const Tile& tile) {
    layer.outputs = tile.pieces() * layer.inputs + (tile.pieces() > 1 ? lanes : 0);
    return layer;
  }

  [[nodiscard]] Index tiles_in_box() const { return gradient_terms / (tile_.y.outputs * tile_.x.outputs); }
  [[nodiscard]] Box largest_box() const {
    return {Steps{},
            Steps{},
            {0, tile_.y.outputs, tiling_.y.step},
            {0, tiles_in_box() * tile_.x.outputs, tiling_.x.step}};
  }

  /// Into a panel for each point, with a row for each tile. Past the last output, dy is read as zeros.
  void transform_gradients(const Block& block, const Reader& dy, const Strip& whole, Range outputs,
                           float* bias) const {
    const StripShape shape(job_, outputs.size(), tile_);
    const Index width = round_up(outputs.size(), lanes);
    tiling_.split(whole, shape.tiles, [&](const Strip& strip) {
      const Points& y_points = tiling_.y_points(strip);
      const Index rows = tiling_.y.yield(y_points);
      const Index last = strip.tiles.size() - 1;
      const Index columns = last * tile_.x.outputs + tiling_.x.yield(tiling_.x_points(strip, last));
      for (Index first = 0; first < outputs.size(); first += shape.channels) {
        const Range channels{outputs.begin + first,
                             std::min(outputs.begin + first + shape.channels, outputs.end)};
        const Patch patch = memory_.patch(channels.size());
        if (channels.size() < patch.pixel_stride)
          clear_floats(patch.data, rows * patch.row_stride);  // the norms see every lane
        dy.read({strip.image,
                 channels,
                 strip.z,
                 {strip.y.first, rows, strip.y.step},
                 {strip.x.first, columns, strip.x.step}},
                patch, {});
        for (Index c = 0; bias != nullptr && c < channels.size(); c += lanes)
          add_pixels(bias + first + c, patch.data + c, rows, patch.row_stride, columns, patch.pixel_stride);
        if (y_points.count() > 1) transform_filter(Block::along_columns(patch, y_points, columns), rows);
        tiling_.for_each_alike(strip, [&](Range some, const Points& x_points) {
          const Lines points{gradients_ + block.state(strip, some.begin).row * width + first, gradient_step_,
                             tile_.x.inputs() * gradient_step_, width};
          transform_filter({block.along_row(patch, some.begin), points, x_points, y_points,
                            patch.pixel_stride, some.size()},
                           tiling_.x.yield(x_points));
        });
      }
    });
  }

  /// Each line of points is transformed back while it is cached. That leaves a matrix for each tap of a
  /// piece.
  Norms multiply_points(const Block& block, const ChannelBlock& panel, Stopwatch& stopwatch,
                        const Lookahead& ahead) {
    const Index width = round_up(panel.outputs.size(), lanes);
    const Index rows = tile_.pieces() * panel.inputs.size();
    const std::span<const Index> offsets = row_list_.list({1, 1, 1, rows}, {0, 0, 0, 1});
    const Index line = tile_.x.taps * product_step_;
    Norms norms;
    for (Index y = 0, point = 0; y < tile_.y.inputs(); ++y) {
      for (Index x = 0; x < tile_.x.inputs(); ++x, ++point) {
        const Range terms = block.rows_at(point);
        const Index next = point + 1 < tile_.points() ? point + 1 : 0;
        float* const products = products_ + x * product_step_;
        if (terms.size() == 0) {
          clear_floats(products, rows * width);
          continue;
        }
        multiply({.left = {memory_.inputs + point * memory_.point_stride,
                           offsets,
                           {memory_.row_offsets + terms.begin, to_size(terms.size())},
                           1},
                  .weights = gradients_ + point * gradient_step_ + terms.begin * width,
                  .panels = {terms.size(), width},
                  .columns = {0, width},
                  .results = products,
                  .result_stride = width,
                  .next_weights = gradients_ + next * gradient_step_,
                  .lookahead = ahead.part(tile_.points(), point)});
        norms.products +=
            squared_gain(tile_.y, y) * squared_gain(tile_.x, x) * sum_of_squares(products, rows * width);
      }
      stopwatch.lap(&PhaseTimes::gemm);
      transform_output({.pixels = {taps_ + y * line, product_step_},
                        .points = {products_, product_step_},
                        .along = tiling_.x.full,
                        .size = rows * width},
                       tile_.x.taps);
      stopwatch.lap(&PhaseTimes::output);
    }
    const Lines columns{taps_, line, 0, product_step_};
    transform_output({columns, columns, tiling_.y.full, {}, rows * width, tile_.x.taps}, tile_.y.taps);
    for_each_tap(panel, [&](const float* sums, Index /*tap*/) {
      norms.taps += sum_of_squares(sums, panel.inputs.size() * width);
    });
    return norms;
  }

  /// Calls `function(sums, tap)` with the rows of each tap of the kernel.
  template <class Function>
  void for_each_tap(const ChannelBlock& panel, const Function& function) const {
    const Index size = panel.inputs.size() * round_up(panel.outputs.size(), lanes);
    for (Index piece = 0; piece < tile_.pieces(); ++piece)
      tile_.for_each_tap(memory_.pieces[piece], [&](Index i, Index j, Index tap) {
        function(taps_ + (i * tile_.x.taps + j) * product_step_ + piece * size, tap);
      });
  }

  void add_taps(const ChannelBlock& panel, float* sums, Index stride) const {
    const Index width = round_up(panel.outputs.size(), lanes);
    for_each_tap(panel, [=, inputs = panel.inputs.size(), step = job_.layer.taps() * stride](
                            const float* from, Index tap) {
      for (Index input = 0; input < inputs; ++input)
        add_floats(sums + tap * stride + input * step, from + input * width, width);
    });
  }

  const Job& job_;
  const Tiling& tiling_;
  const Tile& tile_;
  BlockMemory memory_;
  DirectGradient direct_;
  OffsetList row_list_;
  Index width_;
  Index gradient_step_;  ///< between points
  Index product_step_;   ///< between points, or taps
  float* gradients_;
  float* products_;  ///< of one line of points
  float* taps_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
