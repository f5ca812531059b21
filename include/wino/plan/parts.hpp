// Plans each part of a transposed layer.
#pragma once

#include "wino/plan/planned_layer.hpp"
#include "wino/plan/transposition.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

struct PlannedParts {
  std::vector<PhaseSet> phases = {};
  std::vector<PlannedLayer> layers = {};
  Refusal refusal = {};
};

/// A part has no bias and no activation: the whole layer's are applied at the store.
inline Layer part_layer(const Transposition& transposition, const PhaseSet& part) {
  Layer layer = transposition.whole;
  layer.outputs *= phases_in(part);
  layer.window = transposition.window(part);
  layer.activation = {};
  layer.is_part = true;
  return layer;
}

/// Of the smallest plan that a part may take.
inline std::size_t least_packed_bytes(const Layer& layer, bool forced, const Extents& tile) {
  std::vector<Plan> plans;
  if (forced && !check_winograd_applies(layer) &&
      (tile.empty() || !check_option("tile", tile, layer.rank(), 1)))
    plans = winograd_candidates(layer, tile);
  std::size_t least =
      plans.empty() ? Weights(layer, {}).storage_bytes() : std::numeric_limits<std::size_t>::max();
  for (const Plan& plan : plans)
    least = std::min(least, Weights(layer, {.tile = plan.tile, .compact = true}).storage_bytes());
  return least;
}

/// A forced algorithm or tile binds the parts that Winograd applies to, and there must be one. Earlier parts
/// have the most taps, and so get the first claim on what `max_packed_bytes` leaves over the least.
inline PlannedParts plan_parts(const Transposition& transposition, const ConvOptions& options,
                               Layout layout) {
  PlannedParts parts{transposition.parts()};
  std::size_t least = Weights::post_op_bytes(transposition.whole);
  const bool forced = options.algorithm == Algorithm::winograd || !options.tile.empty();
  std::vector<std::size_t> reserved;
  for (const PhaseSet& part : parts.phases) {
    const Layer& layer = parts.layers.emplace_back(PlannedLayer{part_layer(transposition, part), {}}).layer;
    least += reserved.emplace_back(least_packed_bytes(layer, forced, options.tile));
  }
  if (least > options.max_packed_bytes) return {.refusal = too_few_bytes(options.max_packed_bytes, least)};
  std::size_t spare = options.max_packed_bytes - least;
  for (std::size_t i = 0; i < parts.layers.size(); ++i) {
    PlannedLayer& part = parts.layers[i];
    const bool must_be_direct = i > 0 && check_winograd_applies(part.layer);
    if (must_be_direct && !can_be_narrow(part.layer, layout)) continue;
    ConvOptions own = must_be_direct ? ConvOptions{.typical_input = options.typical_input} : options;
    own.max_packed_bytes = spare + reserved[i];
    const Choice choice = choose_plan(part.layer, own, layout);
    if (choice.refusal) return {.refusal = concat("in a phase of the transposed layer, ", *choice.refusal)};
    part = part.with(choice, options);
    spare = own.max_packed_bytes - part.packed_bytes();
  }
  return parts;
}

inline PlannedParts plan_parts(const FilterShape& filters, const ConvOptions& options, Layout layout,
                               Precisions precisions = {}) {
  if (auto refusal = Transposition::check(filters, options)) return {.refusal = refusal};
  Transposition transposition(filters, options);
  transposition.whole.precisions = precisions;
  return plan_parts(transposition, options, layout);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
