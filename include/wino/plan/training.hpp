// Plans the three products of a layer in training. An ordinary layer goes down from a wide tensor to a narrow
// one, and its input gradient goes back up. A transposed layer goes up, and its input gradient down.
#pragma once

#include "wino/plan/gradient.hpp"
#include "wino/plan/parts.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

class TrainingPlan {
 public:
  /// For arguments that have passed `check`. It may still have a `refusal`.
  TrainingPlan(const FilterShape& filter_shape, const ConvOptions& options, ConvKind kind, Layout layout)
      : filters(filter_shape),
        transposed(kind == ConvKind::transposed),
        up(transposed ? filters : swapped(filters), options),
        down{Layer(transposed ? swapped(filters) : filters, options)} {
    up.whole.packs_each_call = down.layer.packs_each_call = true;
    if (transposed)
      down.layer.window.padding = Sides{each(&TransposedAxis::before), each(&TransposedAxis::after)};
    ConvOptions backward = options;
    if (options.typical_input) backward.typical_input = output_shape(*options.typical_input);
    if (!transposed && options.typical_input) up = fitted(*options.typical_input);
    refusal = transposed ? plan_up(options, layout) : plan_down(options, layout);
    if (refusal) return;
    // A forced algorithm or tile binds the gradients where it can.
    const auto plan_backward = [&] {
      return transposed ? plan_down(backward, layout) : plan_up(backward, layout);
    };
    if (plan_backward()) {
      backward.tile = {};
      if (backward.algorithm == Algorithm::winograd) backward.algorithm = Algorithm::automatic;
      refusal = plan_backward();
    }
    gradient_plans = gradient_candidates(down.layer, options);
  }

  [[nodiscard]] static Refusal check(const FilterShape& filters, const ConvOptions& options, ConvKind kind) {
    const bool transposed = kind == ConvKind::transposed;
    if (auto refusal = transposed ? Transposition::check(filters, options) : check_layer(filters, options))
      return refusal;
    if (options.padding_mode != PaddingMode::zeros)
      return concat("padding_mode is ", options.padding_mode, ", but training takes only zeros");
    if (options.activation != Activation{} || options.input_activation != Activation{})
      return "training takes no activation or input_activation, since the gradients would leave them out";
    return transposed
               ? Refusal()
               : Transposition::check(
                     swapped(filters),
                     {.stride = options.stride, .dilation = options.dilation, .groups = options.groups});
  }

  [[nodiscard]] Refusal check_input(const Shape& input) const {
    return transposed ? up.check_input("input", input) : down.layer.check_input("input", input);
  }
  [[nodiscard]] Shape output_shape(const Shape& input) const {
    return transposed ? up.output_shape(input) : down.layer.output_shape(input);
  }
  [[nodiscard]] Index output_channels() const { return (transposed ? up.whole : down.layer).all_outputs(); }
  /// These take the layer's input.
  [[nodiscard]] Shape wide(const Shape& input) const { return transposed ? output_shape(input) : input; }
  [[nodiscard]] Shape narrow(const Shape& input) const { return transposed ? input : output_shape(input); }

  /// The way up to a wide tensor of this very size: a stride may leave its last pixels unread.
  [[nodiscard]] Transposition fitted(const Shape& wide) const {
    Transposition layer = up;
    const Axes axes = down.layer.window.over(wide.spatial);
    for (Index i = 0; !transposed && i < max_rank; ++i) {
      layer.axes[i].before = axes[i].before;
      layer.axes[i].after = axes[i].start(axes[i].output - 1) + axes[i].span() - axes[i].input;
    }
    return layer;
  }
  [[nodiscard]] PlannedLayer part(const Transposition& layer, std::size_t i) const {
    PlannedLayer own = parts.layers[i];
    own.layer.window = layer.window(parts.phases[i]);
    return own;
  }

  FilterShape filters;
  bool transposed;
  Transposition up;
  PlannedParts parts = {};
  PlannedLayer down;
  std::vector<Plan> gradient_plans = {};
  Refusal refusal = {};

 private:
  /// The same array is the filters of both ways.
  static FilterShape swapped(FilterShape shape) {
    std::swap(shape.inputs, shape.outputs);
    return shape;
  }

  [[nodiscard]] Extents each(Index TransposedAxis::* field) const {
    return to_extents({up.axes[0].*field, up.axes[1].*field, up.axes[2].*field}, up.whole.rank());
  }

  Refusal plan_down(const ConvOptions& options, Layout layout) {
    const Choice choice = choose_plan(down.layer, options, layout);
    down = down.with(choice, options);
    return choice.refusal;
  }
  Refusal plan_up(const ConvOptions& options, Layout layout) {
    parts = plan_parts(up, options, layout);
    return parts.refusal;
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
