// Plans a weight gradient, which sums x * dy over all outputs of the batch.
//
// The weights are cut into blocks of channels, and the outputs into items: boxes, or blocks of Winograd
// tiles. A task sums one slice of the items for one block. No cut depends on the workers, and so no bit does.
#pragma once

#include <bit>

#include "wino/plan/planner.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// The terms of a direct sum between restarts, and the most tiles in an item.
inline constexpr Index gradient_terms = std::min<Index>(128, max_terms);
inline constexpr Index gradient_tiles = 64;

/// Whether each filter reads one channel that no other does.
inline bool is_per_channel(const Layer& layer) { return layer.inputs == 1 && layer.outputs == 1; }

/// Some weights. Their sums lie by input, tap and output, and a row for the bias follows them.
struct ChannelBlock {
  Range inputs;   ///< channels of x
  Range outputs;  ///< channels of dy
  Range rows;     ///< the inputs of a filter

  /// The skipping kernel may take the last input twice, so that has room before the bias.
  [[nodiscard]] Index bias_offset(Index taps) const { return (rows.size() + 1) * taps * stride(); }
  [[nodiscard]] Index stride() const { return spread(round_up(outputs.size(), lanes)); }
};

class ChannelBlocks {
 public:
  ChannelBlocks(const Layer& layer, const std::optional<Tile>& tile) : layer_(layer) {
    const auto even = [](Index total, Index most, Index unit) {
      return std::min(total, round_up(ceil_div(total, ceil_div(total, std::max(most, unit))), unit));
    };
    // A direct block's sums stay in L2. A tile's are touched more rarely, but its products must stay there.
    constexpr Index most_floats = isa.l2_bytes / 2 / Index{sizeof(float)};
    const Index most_outputs = layer.taps() > 1 && !tile ? 2 * slice_width : 4 * slice_width;
    outputs = even(all_columns(), most_outputs, panel_width);
    const Index most_inputs =
        tile ? 2 * slice_width / tile->pieces() : most_floats / (layer.taps() * outputs);
    inputs = even(layer.inputs, most_inputs, layer.taps() < most_floats / (lanes * outputs) ? lanes : 1);
  }

  [[nodiscard]] Index input_blocks() const { return ceil_div(layer_.inputs, inputs); }
  [[nodiscard]] Index output_blocks() const { return ceil_div(all_columns(), outputs); }
  [[nodiscard]] Index count() const {
    return input_blocks() * output_blocks() * layer_.all_outputs() / all_columns();
  }
  /// Of any block's sums.
  [[nodiscard]] Index floats() const {
    return ((inputs + 1) * layer_.taps() + 1) * (round_up(outputs, lanes) + 16);
  }

  [[nodiscard]] ChannelBlock operator[](Index number) const {
    Digits digits(number);
    const Range columns = digits.next_block(all_columns(), outputs);
    const Range rows = digits.next_block(layer_.inputs, inputs);
    if (is_per_channel(layer_)) return {columns, columns, rows};
    const Index group = digits.rest();
    return {{group * layer_.inputs + rows.begin, group * layer_.inputs + rows.end},
            layer_.output_channels({group, group + 1}, columns),
            rows};
  }

  /// A layer with the channels of the largest block.
  [[nodiscard]] Layer layer() const {
    Layer block = layer_;
    block.groups = 1;
    block.inputs = is_per_channel(layer_) ? outputs : inputs;
    block.outputs = outputs;
    return block;
  }

  Index inputs;  ///< the most in a block
  Index outputs;

 private:
  [[nodiscard]] Index all_columns() const { return is_per_channel(layer_) ? layer_.groups : layer_.outputs; }

  const Layer& layer_;
};

inline double gradient_cycles(const Job& job) {
  constexpr double input_cycles = 8 * vector_cost;      // to read and transform a vector at one point
  constexpr double gradient_cycles = 5 * vector_cost;   // the same, for dy
  constexpr double inverse_cycles = 2.5 * vector_cost;  // to check and transform back a vector of products
  constexpr double multiply_cycles = 100;
  const Layer& layer = job.layer;
  const ChannelBlocks blocks(layer, job.plan.tile);
  const double outputs =
      real(job.batch) * real(job.axes[0].output) * real(job.axes[1].output) * real(job.axes[2].output);
  const double x_vectors = real(ceil_div(blocks.inputs, lanes));
  const double dy_vectors = real(ceil_div(blocks.outputs, lanes));
  const auto gemm = [&](Index rows, Index terms) {  // for one term
    return gemm_cycles({terms, blocks.outputs}, real(rows), terms) / real(terms);
  };
  if (!job.plan.tile)
    return real(blocks.count()) * outputs *
           (gemm(layer.taps() * blocks.inputs, gradient_terms) + move_cycles * (2 * x_vectors + dy_vectors));
  const Tile& tile = *job.plan.tile;
  const Tiling tiling(job.axes, job.batch, tile);
  const auto points = [](const TiledAxis& axis) {
    return real(axis.points_used(true) * axis.tiles_using(true) +
                axis.points_used(false) * axis.tiles_using(false));
  };
  const Index rows = tile.pieces() * blocks.inputs;
  const double items = real(ceil_div(tiling.tiles(), gradient_tiles));
  return real(blocks.count()) *
         (real(tiling.planes) * points(tiling.y) * points(tiling.x) *
              (gemm(rows, gradient_tiles) + input_cycles * real(tile.pieces()) * x_vectors +
               gradient_cycles * dy_vectors) +
          items * real(tile.points()) * (inverse_cycles * real(rows) * dy_vectors + multiply_cycles));
}

/// The plans that a weight gradient may take.
inline std::vector<Plan> gradient_candidates(Layer layer, const ConvOptions& options) {
  constexpr Index most_pieces = 64;  // which keeps the scratch small
  std::vector<Plan> plans;
  if (options.algorithm != Algorithm::direct && !check_winograd_applies(layer) && !is_per_channel(layer)) {
    layer.inputs = gradient_tiles;  // which are the terms of a sum
    plans = winograd_candidates(layer, options.tile);
    std::erase_if(plans, [](const Plan& plan) { return plan.tile->pieces() > most_pieces; });
  }
  if (plans.empty() || (options.algorithm == Algorithm::automatic && options.tile.empty()))
    plans.emplace_back();
  return plans;
}

inline Job cheapest_gradient(Job job, std::span<const Plan> plans) {
  constexpr double trifling_cycles = 30'000;  // which could not repay a search
  job.plan = plans.back();
  if (!job.plan.tile && gradient_cycles(job) < trifling_cycles) return job.squeezed();
  Plan best;
  double least = std::numeric_limits<double>::infinity();
  for (const Plan& plan : plans) {
    job.plan = plan;
    if (plan.tile && !stays_accurate(*plan.tile, gradient_tiles, job.axes)) continue;
    if (const double cycles = gradient_cycles(job); cycles < least) {
      least = cycles;
      best = plan;
    }
  }
  job.plan = best;
  return job.squeezed();
}

/// A power of two. Slices let more workers help, but each has sums of its own, to be added up afterwards.
inline Index gradient_slices(const Job& job, const ChannelBlocks& blocks, Index items) {
  constexpr Index ample_tasks = 32;
  constexpr double least_cycles = 150;  // of a slice, for each vector of its sums
  const Index floats = blocks.count() * blocks.floats();
  const double affordable = std::min(gradient_cycles(job) / (least_cycles * real(floats) / lanes + 20'000),
                                     real(max_scratch_bytes) / real(floats) / sizeof(float));
  const Index wanted = std::min(items, std::max<Index>(ample_tasks / blocks.count(), 2));
  return static_cast<Index>(
      std::bit_floor(static_cast<std::size_t>(std::max(1.0, std::min(affordable, real(wanted))))));
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
