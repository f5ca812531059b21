// A layer with the plan that its weights are packed for, and the plan that a call takes from that.
#pragma once

#include "wino/plan/planner.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

struct PlannedLayer {
  Layer layer;
  Plan plan = {};
  Shape typical = {};
  bool any_tile = false;
  bool any_algorithm = false;

  static PlannedLayer choose(const FilterShape& filters, const ConvOptions& options, Layout layout,
                             Precisions precisions = {}) {
    const Choice choice = choose_plan(filters, options, layout, precisions);
    require(choice.refusal);
    return PlannedLayer{Layer(filters, options, precisions)}.with(choice, options);
  }

  [[nodiscard]] PlannedLayer with(const Choice& choice, const ConvOptions& options) const {
    return {layer, choice.plan, choice.typical, options.tile.empty(),
            options.tile.empty() && options.algorithm == Algorithm::automatic};
  }

  /// Whether each can run on the other's weights.
  [[nodiscard]] bool packs_as(const PlannedLayer& other) const {
    return layer == other.layer && plan.tile == other.plan.tile && plan.compact == other.plan.compact;
  }

  [[nodiscard]] std::size_t packed_bytes() const { return Weights(layer, plan).storage_bytes(); }

  /// A smaller tile's points are among a larger one's, so a call on another map than the typical one can take
  /// a smaller tile, and stream fewer weights, or be direct. It goes by the map alone, so that an image's
  /// result does not depend on its batch.
  [[nodiscard]] Job job(const Weights& weights, const Shape& input, Layout layout) const {
    Job best(layer, plan, weights, input, layout);
    if (!plan.tile || !any_tile || input.spatial == typical.spatial ||
        best.streamed_bytes() < isa.l2_bytes / 2)
      return best;
    const Index outputs = layer.output_shape({1, input.channels, input.spatial}).size();
    if (outputs == 0) return best;  // a part of a transposed layer, all of which the padding crops
    Job trial = best;
    trial.batch = std::min(typical.batch, std::max<Index>(max_elements / outputs, 1));
    std::pair least = cost_of(trial);
    const auto consider = [&](const Plan& candidate) {
      trial.plan = candidate;
      if (const std::pair cost = cost_of(trial); cost < least) {
        least = cost;
        best.plan = candidate;
      }
    };
    Plan smaller = plan;
    for_each_smaller(plan.tile->y, smaller.tile->y,
                     [&] { for_each_smaller(plan.tile->x, smaller.tile->x, [&] { consider(smaller); }); });
    if (any_algorithm) consider({});
    return best;
  }

 private:
  /// Calls `function` with `axis` set to each tile that `packed` serves. One with infinity needs it packed.
  template <class Function>
  void for_each_smaller(const TileAxis& packed, TileAxis& axis, const Function& function) const {
    for (axis.outputs = packed.outputs; axis.outputs >= std::min<Index>(packed.outputs, 2); --axis.outputs) {
      if (plan.compact) axis.packed_outputs = axis.outputs;
      if (!axis.points().infinity || axis.packed_points().infinity) function();
    }
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
