// Picks the plan with the least modelled time, among those that are accurate and that the options allow.
#pragma once

#include <limits>
#include <vector>

#include "wino/cost.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// A plan, or why there is none.
struct Choice {
  Plan plan = {};
  Refusal refusal = {};
};

inline Refusal check_winograd_applies(const Layer& layer) {
  const Extents& stride = layer.window.stride;
  if (std::any_of(stride.begin(), stride.end(), [](Index s) { return s != 1; }))
    return concat("winograd needs a stride of 1, but stride is ", stride);
  if (layer.kernel()[1] == 1 && layer.kernel()[2] == 1)
    return concat("winograd needs a kernel higher or wider than 1, but kernel is ", layer.window.kernel);
  if (layer.depthwise())
    return concat("winograd does not apply to a depthwise layer: its ", layer.groups,
                  " groups have one channel each");
  return {};
}

/// The ways to tile one axis, with `outputs` outputs unless that is 0.
inline std::vector<TileAxis> axis_candidates(Index kernel, Index outputs) {
  if (kernel == 1) return {TileAxis{}};
  std::vector<TileAxis> candidates;
  for (Index taps = std::min<Index>(kernel, 3); taps <= std::min(kernel, max_points - 1); ++taps) {
    if (taps != ceil_div(kernel, ceil_div(kernel, taps))) continue;  // as many shorter pieces would do
    for (Index m = 2; m <= max_tile_outputs && m + taps - 1 <= max_points; ++m)
      if (outputs == 0 || m == outputs) candidates.push_back({m, taps, kernel});
  }
  return candidates;
}

/// The accurate tiles, of the given size unless that is empty.
inline std::vector<Plan> winograd_candidates(const Layer& layer, const Extents& size) {
  constexpr Index fewest_terms = 64;
  const Volume kernel = layer.kernel();
  const auto along = [&](Index axis) {
    return axis_candidates(kernel[axis], size.empty() ? 0 : option_at(size, layer.rank(), axis, 0));
  };
  std::vector<Plan> candidates;
  for (const TileAxis& y : along(1)) {
    for (const TileAxis& x : along(2)) {
      Tile tile{y, x, kernel[0], max_terms};
      const auto accurate = [&] { return modelled_error(tile, layer.inputs) <= max_modelled_error; };
      while (!accurate() && tile.terms > fewest_terms) tile.terms /= 2;
      if (accurate()) candidates.emplace_back(tile);
    }
  }
  return candidates;
}

/// The input that plans are costed on. The default has a mid-sized output.
inline Shape typical_input(const Layer& layer, const ConvOptions& options) {
  constexpr Volume mid_sized{4096, 56, 24};  // by rank
  Shape shape = options.typical_input.value_or(Shape{1, layer.all_inputs(), layer.window.kernel});
  shape.batch = std::max<Index>(shape.batch, 1);
  if (options.typical_input) return shape;
  const Axes axes = layer.window.over(shape.spatial);
  for (Index i = 0; i < layer.rank(); ++i) {
    const Axis& axis = axes[max_rank - layer.rank() + i];
    shape.spatial[i] =
        std::max<Index>(axis.start(mid_sized[layer.rank() - 1] - 1) + axis.span() - axis.after, 1);
  }
  return shape;
}

inline Choice cheapest(const Layer& layer, const ConvOptions& options, Layout layout,
                       const std::vector<Plan>& candidates) {
  const Shape input = typical_input(layer, options);
  Plan best;
  std::pair least{true, std::numeric_limits<double>::infinity()};
  std::size_t smallest = std::numeric_limits<std::size_t>::max();
  for (const Plan& plan : candidates) {
    const Weights weights(layer, plan);
    smallest = std::min(smallest, weights.storage_bytes());
    if (weights.storage_bytes() > options.max_packed_bytes) continue;
    const Job job(layer, weights, input, layout);
    const bool too_much_scratch = plan && WinogradDriver(job, *plan, 1).scratch_bytes() > max_scratch_bytes;
    if (const std::pair cost{too_much_scratch, modelled_cycles(job, plan)}; cost < least) {
      least = cost;
      best = plan;
    }
  }
  if (smallest <= options.max_packed_bytes) return {.plan = best};
  return {.refusal = concat("max_packed_bytes is ", options.max_packed_bytes,
                            ", but the smallest plan needs ", smallest)};
}

inline Choice choose_plan(const FilterShape& filters, const ConvOptions& options, Layout layout) {
  if (auto refusal = check_layer(filters, options)) return {.refusal = refusal};
  const Layer layer(filters, options);
  const bool tiled = !options.tile.empty();
  if (tiled) {
    if (options.algorithm == Algorithm::direct)
      return {.refusal = concat("tile is ", options.tile, ", but the direct algorithm has no tiles")};
    if (auto refusal = check_option("tile", options.tile, layer.rank(), 1)) return {.refusal = refusal};
  }
  const bool forced = tiled || options.algorithm == Algorithm::winograd;
  const Refusal no_winograd = check_winograd_applies(layer);
  if (forced && no_winograd) return {.refusal = no_winograd};

  std::vector<Plan> candidates;
  if (options.algorithm != Algorithm::direct && !no_winograd)
    candidates = winograd_candidates(layer, options.tile);
  if (!forced) candidates.emplace_back();
  if (candidates.empty())
    return {.refusal =
                concat("winograd has no tile ", tiled ? concat("of ", options.tile, " ") : "", "for kernel ",
                       filters.kernel,
                       ": a tile has 2 to 8 outputs along an axis, and must keep the error under 1e-5")};
  return cheapest(layer, options, layout, candidates);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
