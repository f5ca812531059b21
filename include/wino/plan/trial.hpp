// Compares plans on one input.
#pragma once

#include <limits>
#include <vector>

#include "wino/plan/accuracy.hpp"
#include "wino/plan/cost.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Less is better: whether the job's plan is unfit for its input, and then its cycles.
inline std::pair<bool, double> cost_of(const Job& job) {
  const std::optional<Tile>& tile = job.plan.tile;
  return {tile && (!stays_accurate(*tile, job.layer.inputs, job.axes) || !Blocking::fits_scratch(job)),
          modelled_cycles(job.squeezed()) + (job.layer.packs_each_call ? packing_cycles(job) : 0)};
}

/// The layer and the input that plans are costed on.
struct Trial {
  Layer layer;
  Shape input;
  Layout layout;

  /// Without a typical input, it takes one with a mid-sized output. If the window leaves no output, or is
  /// past the limits, it takes a plain one.
  Trial(Layer of, const ConvOptions& options, Layout in) : layer(std::move(of)), layout(in) {
    layer.precisions.filters = Precision::f32;  // as the stages plan it, before they see the filters
    input = options.typical_input.value_or(mid_sized_input());
    input.batch = std::max<Index>(input.batch, 1);
    if (!check_shape("input", input) && !check_shape("output", layer.output_shape(input))) return;
    layer.window = {layer.window.kernel, 1, 0, 1};
    input = mid_sized_input();
  }

  /// In a near tie the smaller packing wins: each doubling must repay a few percent.
  [[nodiscard]] std::pair<bool, double> cost(const Plan& plan) const {
    constexpr double price_of_doubling = 0.03;
    constexpr double negligible_bytes = 4 << 20;
    const Weights weights(layer, plan);
    auto [unfit, cycles] = cost_of({layer, plan, weights, input, layout});
    return {unfit, cycles * (1 + price_of_doubling * std::log2(1 + real(weights.bytes) / negligible_bytes))};
  }

  /// There must be one.
  [[nodiscard]] Plan cheapest(const std::vector<Plan>& plans) const {
    Plan best = plans.front();
    std::pair least{true, std::numeric_limits<double>::infinity()};
    for (const Plan& plan : plans) {
      if (const auto own = cost(plan); own < least) {
        least = own;
        best = plan;
      }
    }
    return best;
  }

 private:
  [[nodiscard]] Shape mid_sized_input() const {
    // Networks halve their maps as they double their channels, and few have more pixels than VGG.
    constexpr Index vgg_span = 28 * 512;
    const Index stride = *std::max_element(layer.window.stride.begin(), layer.window.stride.end());
    const Volume mid_sized{
        4096, std::clamp<Index>(vgg_span / std::max(layer.inputs, layer.outputs) / stride, 14, 56),
        24};  // by rank
    constexpr Index training_batch = 16;
    Shape shape{layer.packs_each_call ? training_batch : 1, layer.all_inputs(), layer.window.kernel};
    const Axes axes = layer.window.over(shape.spatial);
    for (Index i = 0; i < layer.rank(); ++i) {
      const Axis& axis = axes[max_rank - layer.rank() + i];
      shape.spatial[i] =
          std::max<Index>(axis.start(mid_sized[layer.rank() - 1] - 1) + axis.span() - axis.after, 1);
    }
    return shape;
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
