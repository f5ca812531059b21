// Picks the plan with the least modelled time, among those that are accurate and that the options allow.
#pragma once

#include <limits>
#include <vector>

#include "wino/plan/trial.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// A plan, or why there is none.
struct Choice {
  Plan plan = {};
  Shape typical = {};  ///< the input that it was chosen for
  Refusal refusal = {};
};

inline Refusal check_winograd_applies(const Layer& layer) {
  if (layer.pieces(1).length() == 1 && layer.pieces(2).length() == 1)
    return concat("winograd needs a kernel higher or wider than its stride, but kernel is ",
                  layer.window.kernel, " and stride is ", layer.window.stride);
  if (layer.depthwise())
    return concat("winograd does not apply to a depthwise layer: its ", layer.groups,
                  " groups have one channel each");
  return {};
}

/// The ways to tile one axis, with `outputs` outputs unless that is 0.
inline std::vector<TileAxis> axis_candidates(const Pieces& by_taps, Index outputs) {
  const Index length = by_taps.length();
  if (length == 1) return {TileAxis{by_taps}};
  std::vector<TileAxis> candidates;
  for (Index taps = std::min<Index>(length, 3); taps <= std::min(length, max_points - 1); ++taps) {
    if (taps != ceil_div(length, ceil_div(length, taps))) continue;  // as many shorter pieces would do
    for (Index m = 2; m <= max_tile_outputs && m + taps - 1 <= max_points; ++m)
      if (outputs == 0 || m == outputs) candidates.push_back({{taps, by_taps.kernel, by_taps.stride}, m});
  }
  return candidates;
}

/// Shortens a tile's sums until it is accurate, if that is possible.
inline std::optional<Tile> accurate_tile(const Layer& layer, const TileAxis& y, const TileAxis& x) {
  constexpr Index fewest_terms = 64;
  Tile tile{layer.pieces(0), y, x, max_terms};
  const auto accurate = [&] { return modelled_error(tile, layer.inputs) <= max_modelled_error; };
  while (!accurate() && tile.terms > fewest_terms) tile.terms /= 2;
  return accurate() ? std::optional(tile) : std::nullopt;
}

/// The accurate tiles, of the given size unless that is empty.
inline std::vector<Plan> winograd_candidates(const Layer& layer, const Extents& size) {
  const auto along = [&](Index axis) {
    return axis_candidates(layer.pieces(axis), size.empty() ? 0 : option_at(size, layer.rank(), axis, 0));
  };
  std::vector<Plan> candidates;
  for (const TileAxis& y : along(1))
    for (const TileAxis& x : along(2))
      if (const auto tile = accurate_tile(layer, y, x)) candidates.push_back({tile});
  return candidates;
}

/// The fastest way for a tile that the guard turns away: a tile that reads only each output's own window, or
/// none for direct convolution.
inline std::optional<Tile> choose_small_tile(const Trial& trial, const Tile& planned) {
  const auto keeps_to_windows = [](const Tile& tile) {
    return tile.y.keeps_to_windows(tile.y.points()) && tile.x.keeps_to_windows(tile.x.points());
  };
  std::vector<Plan> plans =
      keeps_to_windows(planned) ? std::vector<Plan>() : winograd_candidates(trial.layer, 2);
  std::erase_if(plans, [&](const Plan& plan) { return !keeps_to_windows(*plan.tile); });
  for (Plan& plan : plans) plan.compact = true;
  plans.emplace_back();
  return trial.cheapest(plans).tile;
}

inline std::string too_few_bytes(std::size_t most, std::size_t needed) {
  return concat("max_packed_bytes is ", most, ", but the smallest plan needs ", needed);
}

inline Choice choose_among(const Layer& layer, const Trial& trial, std::vector<Plan> candidates,
                           std::size_t max_packed_bytes) {
  std::size_t smallest = std::numeric_limits<std::size_t>::max();
  std::erase_if(candidates, [&](const Plan& plan) {
    const std::size_t bytes = Weights(layer, plan).storage_bytes();
    smallest = std::min(smallest, bytes);
    return bytes > max_packed_bytes;
  });
  if (candidates.empty()) return {.refusal = too_few_bytes(max_packed_bytes, smallest)};
  Plan plan = trial.cheapest(candidates);
  if (plan.tile) plan.small_tile = choose_small_tile(trial, *plan.tile);
  return {.plan = plan, .typical = trial.input};
}

/// It reads only the options that steer the planner.
inline Choice choose_plan(const Layer& layer, const ConvOptions& options, Layout layout) {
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
  // Without a cap, a forced tile packs alike for every input, so that stages can share the weights.
  const bool may_be_compact = !tiled || options.max_packed_bytes != std::numeric_limits<std::size_t>::max();
  for (std::size_t i = 0, packed = candidates.size(); may_be_compact && i < packed; ++i)
    candidates.push_back({.tile = candidates[i].tile, .compact = true});
  if (!forced) candidates.emplace_back();
  if (!forced && can_be_narrow(layer, layout)) candidates.push_back({.narrow = true});
  if (candidates.empty())
    return {.refusal =
                concat("winograd has no tile ", tiled ? concat("of ", options.tile, " ") : "", "for kernel ",
                       layer.window.kernel,
                       ": a tile has 2 to 8 outputs along an axis, and must keep the error under 1e-5")};
  return choose_among(layer, {layer, options, layout}, std::move(candidates), options.max_packed_bytes);
}

inline Choice choose_plan(const FilterShape& filters, const ConvOptions& options, Layout layout,
                          Precisions precisions = {}) {
  if (auto refusal = check_layer(filters, options)) return {.refusal = refusal};
  return choose_plan(Layer(filters, options, precisions), options, layout);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
