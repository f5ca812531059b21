// What the drivers share: the description of one call, and how workers divide it.
#pragma once

#include "wino/weights.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// What every driver works from during one call.
struct Job {
  const Layer& layer;
  const Weights& weights;
  Axes axes;
  Index batch;

  Job(const Layer& of, const Weights& with, const Shape& input)
      : layer(of), weights(with), axes(of.window.over(input.spatial)), batch(input.batch) {}
};

/// Divides `items` blocks or boxes, each with `outputs` channels, evenly to the nearest `grain` channels.
/// Calls `function(item, channels)` for this worker's part, so only its first and last items are shared.
template <class Function>
void for_each_share(Index items, Index outputs, Index grain, Index workers, Index worker,
                    const Function& function) {
  const Index grains = ceil_div(outputs, grain);
  const Range mine = share(items * grains, workers, worker);
  for (Index first = mine.begin; first < mine.end;) {
    const Index item = first / grains;
    const Index end = std::min(mine.end, (item + 1) * grains);
    function(item, Range{(first - item * grains) * grain, std::min((end - item * grains) * grain, outputs)});
    first = end;
  }
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
