// Models of a plan's time and of its rounding error, as pure functions of the sizes.
#pragma once

#include "wino/direct_driver.hpp"
#include "wino/winograd_driver.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

constexpr double real(Index count) { return static_cast<double>(count); }

/// The relative L2 error of a tile in f32, on normal data. Each addition to a running sum rounds once, and
/// the transforms add about 20 roundings more.
inline double modelled_error(const Tile& tile, Index inputs) {
  const Index terms = tile.pieces() * inputs;
  const double roundings = real(std::min(terms, tile.terms)) + real(terms) / real(tile.terms) + 20;
  return 1.8e-8 * std::sqrt(roundings) * error_gain(tile.y.outputs, tile.y.taps) *
         error_gain(tile.x.outputs, tile.x.taps);
}

/// The bound is 1e-5. Over every tile of 3x3, 5x5 and 7x7, the measured error is at most 1.2 times the model.
inline constexpr double max_modelled_error = 7e-6;

/// Cycles to multiply matrices of `rows` rows, per row.
inline double gemm_cycles(const Panels& panels, double rows) {
  constexpr double fma_latency = 4;
  constexpr double call_cycles = 25;
  const double height = rows / std::ceil(rows / isa.gemm_rows);
  const auto panel = [&](Index width) {
    const double packets = real(width / packet_lanes);
    const double step = std::max({height * packets / 2, (height + packets + 1) / 2, fma_latency});
    return width == 0
               ? 0
               : (step * real(panels.depth) + call_cycles * real(ceil_div(panels.depth, max_terms))) / height;
  };
  return real(panels.padded_columns() / panel_width) * panel(panel_width) +
         panel(panels.padded_columns() % panel_width);
}

/// Cycles to read weights of this size once, when they are read over and over.
inline double stream_cycles(double bytes) {
  constexpr double shared_cache = 16 << 20;
  const double from_memory = std::clamp(bytes / shared_cache - 0.5, 0.0, 1.0);
  return bytes < real(isa.l2_bytes) / 2 ? 0 : bytes * ((1 - from_memory) / 20 + from_memory / 6);
}

/// Prefetching hides most of the shorter of the two.
inline double overlapped(double compute, double memory) {
  return std::max(compute, memory) + 0.15 * std::min(compute, memory);
}

/// The time of a call on one core, in cycles.
inline double modelled_cycles(const Job& job, const Plan& plan) {
  const Layer& layer = job.layer;
  const double outputs =
      real(job.batch) * real(job.axes[0].output) * real(job.axes[1].output) * real(job.axes[2].output);
  const double input_vectors = real(ceil_div(layer.inputs, lanes));
  const double output_vectors = real(ceil_div(layer.outputs, lanes));
  const double groups = real(layer.groups);
  if (!plan) {
    const Panels& panels = job.weights.direct_panels;
    const double matrices = real(layer.all_outputs() / panels.columns);
    const double rows = std::min(outputs, real(DirectDriver::box_outputs));
    const double gemm = outputs * matrices * gemm_cycles(panels, rows);
    const double moves = outputs * (3 * real(layer.all_inputs()) + 2 * real(layer.all_outputs())) / lanes;
    return overlapped(gemm, outputs / rows * stream_cycles(matrices * real(panels.size()) * sizeof(float))) +
           moves;
  }
  const WinogradDriver driver(job, *plan, 1);
  const Tiling& tiling = driver.tiling();
  const double points =
      groups * real(tiling.planes) * real(tiling.y.all_points()) * real(tiling.x.all_points());
  const double rows = points / real(driver.blocks() * plan->points());
  const double gemm = points * gemm_cycles(job.weights.point_panels, rows);
  const double bytes = groups * real(plan->points() * job.weights.point_panels.size()) * sizeof(float);
  const double transforms = points * (4.5 * real(plan->pieces()) * input_vectors + 3.5 * output_vectors) +
                            300 * groups * real(tiling.tiles() * plan->pieces());
  return overlapped(gemm, real(driver.blocks()) / groups * stream_cycles(bytes)) + transforms +
         100 * real(driver.blocks() * plan->points());
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
