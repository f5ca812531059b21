// Where the pixels outside a tensor come from.
#pragma once

#include "wino/options.hpp"
#include "wino/plan/subproblems.hpp"

namespace winopool::detail {

/// The slots of a lattice that hold pixels of the tensor, or copies of them. The others hold zeros, and so do
/// those past the last window, which a tile may cover but which nothing sizes.
inline Range filled_slots(const Steps& steps, const Axis& axis, PaddingMode mode) {
  const Index begin = mode == PaddingMode::zeros ? 0 : -axis.before;
  const Index end = std::min(axis.start(axis.output - 1) + axis.span(),
                             axis.input + (mode == PaddingMode::zeros ? 0 : axis.after));
  return inside(steps.first - begin, steps.step, steps.count, std::max<Index>(end - begin, 0));
}

/// The pixel that a filled position holds.
inline Index source_of(Index position, const Axis& axis, PaddingMode mode) {
  const Index last = axis.input - 1;
  if (position >= 0 && position <= last) return position;
  if (mode == PaddingMode::reflect) return position < 0 ? -position : 2 * last - position;
  if (mode == PaddingMode::circular) return position < 0 ? position + axis.input : position - axis.input;
  return position < 0 ? 0 : last;
}

/// Calls `function(first slot, pixels)` for the filled slots, in order: those inside the tensor at once, and
/// the others one by one.
template <class Function>
void for_each_stretch(const Steps& steps, Range filled, const Axis& axis, PaddingMode mode,
                      const Function& function) {
  const Range within =
      mode == PaddingMode::zeros ? filled : inside(steps.first, steps.step, steps.count, axis.input);
  for (Index slot = filled.begin; slot < filled.end;) {
    const Index count = within.contains(slot) ? std::min(within.end, filled.end) - slot : 1;
    function(slot, Steps{source_of(steps[slot], axis, mode), count, steps.step});
    slot += count;
  }
}

}  // namespace winopool::detail
