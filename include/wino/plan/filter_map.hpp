// Where a layer's weights lie in the caller's array.
#pragma once

#include "wino/plan/layer.hpp"

namespace winopool::detail {

/// Steps in the caller's weights, along the shape's outputs, its inputs and its taps.
struct FilterSteps {
  Index first, second, tap;

  explicit FilterSteps(const FilterShape& shape) {
    const Index taps = shape.kernel.volume();
    const bool outputs_last = shape.order == FilterOrder::hwio;
    first = outputs_last ? 1 : taps * shape.inputs;
    second = outputs_last ? shape.outputs : shape.order == FilterOrder::ohwi ? 1 : taps;
    tap = shape.order == FilterOrder::oihw ? 1 : shape.inputs * second;
  }
};

inline FilterShape filter_shape(const Layer& layer, FilterOrder order = FilterOrder::oihw) {
  return {layer.all_outputs(), layer.inputs, layer.window.kernel, order};
}

/// It serves the parts of a transposed layer too, whose taps run backwards and whose outputs are by phase.
struct FilterMap {
  Index size;     ///< of the array
  Index outputs;  ///< of one group and phase
  Index group_step, output_step, input_step;
  Volume tap_step;
  Index first_tap = 0;
  Volume phases = {1, 1, 1};
  Volume phase_step = {};

  FilterMap(const FilterShape& shape, Index groups) : size(shape.size()), outputs(shape.outputs / groups) {
    const FilterSteps steps(shape);
    const Volume kernel = to_volume(shape.kernel, 1);
    group_step = outputs * steps.first;
    output_step = steps.first;
    input_step = steps.second;
    tap_step = {kernel[1] * kernel[2] * steps.tap, kernel[2] * steps.tap, steps.tap};
  }

  /// Where the filter of one of all the output channels starts.
  [[nodiscard]] Index filter(Index channel) const {
    Digits digits(channel);
    Index offset = digits.next(outputs) * output_step;
    for (Index axis = max_rank - 1; axis >= 0; --axis) offset += digits.next(phases[axis]) * phase_step[axis];
    return offset + digits.rest() * group_step;
  }
};

struct FilterSource {
  Values values;
  FilterMap map;
};

}  // namespace winopool::detail
