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

inline FilterShape filter_shape(const Layer& layer) {
  return {layer.all_outputs(), layer.inputs, layer.window.kernel};
}

/// A part has no bias and no activation: the whole layer's are applied at the store.
inline Layer part_layer(const Transposition& transposition, const PhaseSet& part) {
  Layer layer = transposition.whole;
  layer.outputs *= phases_in(part);
  layer.window = transposition.window(part);
  layer.activation = {};
  return layer;
}

/// A forced algorithm or tile binds the parts that Winograd applies to, and there must be one. Earlier parts
/// have the most taps, and so get the first claim on `max_packed_bytes`.
inline PlannedParts plan_parts(const FilterShape& filters, const ConvOptions& options, Layout layout,
                               Precision precision = Precision::f32) {
  if (auto refusal = Transposition::check(filters, options)) return {.refusal = refusal};
  Transposition transposition(filters, options);
  transposition.whole.precision = precision;
  PlannedParts parts{transposition.parts()};
  std::size_t least = Weights::post_op_bytes(transposition.whole);
  for (const PhaseSet& part : parts.phases)
    least += parts.layers.emplace_back(PlannedLayer{part_layer(transposition, part), {}}).packed_bytes();
  if (least > options.max_packed_bytes) return {.refusal = too_few_bytes(options.max_packed_bytes, least)};
  std::size_t spare = options.max_packed_bytes - least;
  for (PlannedLayer& part : parts.layers) {
    if (&part != &parts.layers.front() && check_winograd_applies(part.layer)) continue;
    ConvOptions own = options;
    own.max_packed_bytes = spare + part.packed_bytes();
    const Choice choice = choose_plan(part.layer, own, layout);
    if (choice.refusal) return {.refusal = concat("in a phase of the transposed layer, ", *choice.refusal)};
    part = part.with(choice, options);
    spare = own.max_packed_bytes - part.packed_bytes();
  }
  return parts;
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
