// A model of a plan's time, as a pure function of the sizes.
#pragma once

#include <cmath>

#include "wino/plan/blocking.hpp"
#include "wino/plan/boxing.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

// The constants below were fitted to sweeps of every tile on AMD Zen 3 (AVX2) and Zen 5 (AVX-512).

/// Cycles to multiply `rows` rows, restarting the sums after `terms` terms.
inline double gemm_cycles(const Panels& panels, double rows, Index terms) {
  constexpr double fma_latency = 4;
  constexpr double restart_cycles = 30;
  if (rows == 0) return 0;
  const auto panel = [&](Index width) {
    if (width == 0) return 0.0;
    const double tiles = rows < 1 ? rows : std::ceil(rows / real(tile_rows(width / packet_lanes)));
    const double height = rows / tiles;
    const double packets = real(width / packet_lanes);
    const double step =
        std::max({height * packets / 2, (height + packets + 1) / 2, fma_latency});  // FMAs, loads
    return tiles * (step * real(panels.depth) + restart_cycles * real(ceil_div(panels.depth, terms)));
  };
  const Index whole_panels = panels.padded_columns() / panel_width;
  return real(whole_panels) * panel(panel_width) + panel(panels.padded_columns() % panel_width);
}

/// Cycles for GEMMs that take `compute` cycles on their own, while their weights stream in `passes` times.
/// The first time they come from memory, since a network's other layers have evicted them.
inline double streaming_cycles(double compute, double bytes, double passes) {
  constexpr double cache_bytes_per_cycle = 20;
  const auto pass = [&](double cycles_per_byte) {
    const double stream = bytes * cycles_per_byte;
    return std::max(compute / passes, stream) +
           0.15 * std::min(compute / passes, stream);  // prefetching hides the rest
  };
  const double missed = std::clamp(bytes / shared_cache_bytes - 1, 0.0, 1.0);
  const double again =
      bytes < real(isa.l2_bytes) / 2 ? 0 : (1 - missed) / cache_bytes_per_cycle + missed / isa.memory_rate;
  return pass(1.0 / isa.memory_rate) + (passes - 1) * pass(again);
}

/// Wider vectors gain less in the transforms, which wait for the caches, than in the GEMM.
inline constexpr double vector_cost = sizeof(Vec) > 32 ? 1.4 : 1;
/// Cycles to move one vector into or out of a patch.
inline constexpr double move_cycles = 2.5 * vector_cost;
/// More, if it is transposed on the way.
inline constexpr double transpose_cycles = 4 * vector_cost;

/// The share of its time that a direct layer keeps by skipping zeros. A layer with a ReLU, or in training, is
/// taken to follow one, and so to have half of its inputs 0.
inline double skipping_share(const Layer& layer) {
  const auto rectifies = [](const Activation& activation) {
    return activation.kind == Activation::Kind::clamp && activation.low == 0;
  };
  const bool trains_forward = layer.packs_each_call && !layer.is_part;
  if (!trains_forward && !rectifies(layer.activation) && !rectifies(layer.input_activation)) return 1;
  return std::min(1.0, skipping_cost(0.5, layer.inputs, layer.outputs));
}

/// For the channels of one pixel.
inline double transposing_cycles(const Job& job, Index channels) {
  return job.layout == nchw ? transpose_cycles * real(ceil_div(channels, lanes)) : 0;
}

/// With lanes across the channels.
inline double across_cycles(const Job& job) {
  const Layer& layer = job.layer;
  const Axes live = job.axes_of(job.live_taps());
  const Panels panels{live[0].kernel * live[1].kernel * live[2].kernel * layer.inputs,
                      job.weights.direct_panels.columns};
  const Index matrices = layer.all_outputs() / panels.columns;
  const double outputs =
      real(job.batch) * real(job.axes[0].output) * real(job.axes[1].output) * real(job.axes[2].output);
  const double pixels_read = 1.3 * real(std::min(live[1].stride, live[1].kernel) *
                                        std::min(live[2].stride, live[2].kernel));  // for each output
  const double transposing = outputs * (pixels_read * transposing_cycles(job, layer.all_inputs()) +
                                        transposing_cycles(job, layer.all_outputs()));
  const double gain = job.plan.narrow ? narrow_of(layer.precisions.arithmetic).gain : 1;
  if (layer.depthwise())
    return transposing + outputs / gain * real(ceil_div(layer.groups, lanes)) *
                             (0.6 * real(panels.depth) + move_cycles * (pixels_read + 1));
  if (takes_dots(layer)) {
    constexpr double row_cycles = 5;
    const double vectors = real(ceil_div(layer.inputs, lanes));
    return transposing + outputs * (real(layer.outputs) * (0.8 * vectors * real(layer.taps()) + row_cycles) +
                                    move_cycles * (vectors + 1));
  }
  const double rows = std::min(outputs, real(box_outputs));
  const double dense = outputs / rows * real(matrices) * gemm_cycles(panels, rows, max_terms);
  constexpr double window_cycles = 8;  // to start packing one
  const double packing =
      outputs * real(matrices) * (window_cycles + real(layer.taps() * (1 + ceil_div(layer.inputs, lanes))));
  const double gemm =
      job.plan.narrow ? dense / gain + packing
                      : dense * skipping_share(layer) * job.share_of_own_boxes(0) * job.share_of_own_boxes(1);
  return transposing +
         streaming_cycles(gemm, real(matrices * panels.size()) * (job.plan.narrow ? 2 : 4), outputs / rows) +
         outputs * move_cycles * (pixels_read * real(layer.all_inputs()) + real(layer.all_outputs())) / lanes;
}

inline double along_rows_cycles(Job job) {
  constexpr double row_cycles = 4;     // to start a row of a sheet or of the output
  constexpr double sheet_cycles = 30;  // to start one, or a call of the kernel
  if (!can_go_along_rows(job)) return std::numeric_limits<double>::infinity();
  job.plan.along_rows = true;
  const Layer& layer = job.layer;
  const Boxing boxing(job, 1);
  const Box& box = boxing.largest();
  const Sheets sheets(job.axes, box[2].count, box[3].count);
  // For one channel of a set, whose pixels lie `step` apart.
  const auto moving = [&](Index rows, Index columns, Index step, Index channels, Index all_channels) {
    if (transposes(job, channels))
      return real(rows * columns * ceil_div(channels, lanes)) * (2 * move_cycles + transpose_cycles) /
             real(channels);
    if (job.layout == nhwc) step *= all_channels;
    const double each = step == 1 ? 1 : step == 2 && has_masks ? 3 : lanes / 2;
    return sheet_cycles + real(rows) * (row_cycles + move_cycles * each * real(ceil_div(columns, lanes)));
  };
  // Each tile of outputs reads the sheets again, from L2 if they are many.
  const bool spills = sheets.count * layer.inputs > 64;
  // A term is an FMA for each output, or else a load that spans two cache lines.
  const double term =
      std::max(real(layer.outputs) / 2, real(ceil_div(layer.outputs, sheet_outputs)) * vector_cost * 0.7) *
      (spills ? 1.25 : 1);
  const double plane =
      real(sheets.count * layer.inputs) * moving(sheets.y.slots, sheets.x.slots, job.axes[2].stride,
                                                 boxing.set_groups() * layer.inputs, layer.all_inputs()) +
      real(layer.taps() * layer.inputs) * term * real(ceil_div(sheets.positions, lanes) + 2) +
      real(layer.outputs) *
          moving(box[2].count, box[3].count, 1, boxing.set_groups() * layer.outputs, layer.all_outputs());
  return plane * real(layer.groups) * real(job.batch) * real(job.axes[0].output) *
         real(ceil_div(job.axes[1].output, box[2].count)) * real(ceil_div(job.axes[2].output, box[3].count));
}

inline double direct_cycles(const Job& job) {
  return job.plan.narrow ? across_cycles(job) : std::min(across_cycles(job), along_rows_cycles(job));
}

/// The fastest way for a direct job, whose plan is narrow if its weights allow that. It goes by the map
/// alone, so that an image's result does not depend on its batch.
inline Plan settle_direct(Job job) {
  job.batch = 1;
  if (job.plan.narrow) {
    const double narrow = across_cycles(job);
    job.plan.narrow = false;
    if (narrow < direct_cycles(job)) return {.narrow = true};
  }
  return {.along_rows = can_go_along_rows(job) && along_rows_cycles(job) < across_cycles(job)};
}

/// Cycles to make the weights of all of one group's points.
inline double making_cycles(const Job& job) {
  constexpr double cycles_per_tap = vector_cost;  // of one vector, from L2
  constexpr double start_cycles = 150;            // to list the taps of one point, piece and panel
  const auto taps = [](const TileAxis& axis) {
    return real(std::max<Index>((axis.inputs() - 2) * axis.taps + 2, 1));
  };
  return taps(job.plan.tile->y) * taps(job.plan.tile->x) * real(job.weights.point_panels.size()) / lanes *
             cycles_per_tap +
         real(job.plan.tile->points() * job.plan.tile->pieces() * ceil_div(job.layer.outputs, panel_width)) *
             start_cycles;
}

/// What packing costs beyond that of a direct layer.
inline double packing_cycles(const Job& job) {
  constexpr double guard_cycles = 3 * vector_cost;  // for a vector of the filters
  constexpr double point_cycles = 5 * vector_cost;  // for one of the points' weights
  if (!job.plan.tile) return 0;
  const Weights& weights = job.weights;
  return real(job.layer.groups) / lanes *
         (guard_cycles * real(weights.direct_panels.size()) +
          point_cycles * real(weights.points * weights.point_panels.size()));
}

inline double winograd_cycles(const Job& job) {
  constexpr double cached_cycles = 4 * vector_cost;  // for one vector at one point
  constexpr double point_cycles = 6;                 // the bookkeeping at one point of a tile
  constexpr double multiply_cycles = 100;            // that of one GEMM
  constexpr double vote_cycles = 20 * vector_cost;   // the guard's, for one vector of a tile
  const Layer& layer = job.layer;
  const Blocking blocking(job, 1);
  const Tile& tile = *job.plan.tile;
  const Tiling& tiling = blocking.tiling;
  const bool spills =
      real(blocking.capacity) * real(tile.points() * row_floats(layer, tile)) * sizeof(float) >
      2 * real(isa.l2_bytes);
  const double transform_cycles = cached_cycles * (spills ? 1.8 : 1);
  const double blocks = real(blocking.blocks());
  const double planes = real(layer.groups) * real(tiling.planes);
  const auto share_used = [](const TileAxis& axis) {
    return 1 - real(axis.pieces() - axis.whole_pieces()) / real(axis.pieces() * axis.inputs());
  };
  const double used = share_used(tile.y) * share_used(tile.x);
  double gemm = 0;
  double points = 0;
  for (const bool y_everywhere : {true, false}) {
    for (const bool x_everywhere : {true, false}) {
      const double matrices = real(tiling.y.points_used(y_everywhere) * tiling.x.points_used(x_everywhere));
      const double rows =
          planes * real(tiling.y.tiles_using(y_everywhere)) * real(tiling.x.tiles_using(x_everywhere));
      gemm += blocks * matrices *
              (gemm_cycles(job.weights.point_panels, rows / blocks, tile.terms) * used + multiply_cycles);
      points += matrices * rows;
    }
  }
  const Index together = pieces_together(job, tile);
  const double inputs = real(ceil_div(tile.pieces(), together) * ceil_div(together * layer.inputs, lanes));
  const double reads = real(tile.pieces() * ceil_div(layer.inputs, lanes));
  const double outputs = real(ceil_div(layer.outputs, lanes));
  // Dilated pixels of NCHW move one element at a time, and with more steps between them, one cache line too.
  const double move = job.layout == nchw && tiling.x.step * tile.x.stride > 1
                          ? (1 + 0.3 * real(std::min<Index>(tiling.x.step * tile.x.stride, 16))) * lanes
                          : move_cycles;
  const double transposing = transposing_cycles(job, 1) / 2;  // half hides behind the transforms
  const double pixels = planes * real(job.axes[1].output) * real(job.axes[2].output);
  return streaming_cycles(gemm + (job.plan.compact ? blocks * making_cycles(job) : 0),
                          real(layer.groups * job.streamed_bytes()), blocks / real(layer.groups)) +
         points * (transform_cycles * (inputs + outputs) + (move + transposing) * reads +
                   point_cycles * real(tile.pieces() + 1)) +
         real(layer.groups) * real(tiling.tiles()) * inputs * vote_cycles +
         pixels * (move + transposing) * outputs;
}

/// The time of a call on one core, in cycles.
inline double modelled_cycles(const Job& job) {
  return job.plan.tile ? winograd_cycles(job) : direct_cycles(job);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
