// Lists what a driver touches next, for the GEMM to prefetch.
#pragma once

#include "wino/io/patch.hpp"
#include "wino/plan/job.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// The pixels that the windows of some outputs add to those of the outputs before them.
inline Region newest_inputs(const Job& job, const Region& outputs, Range groups) {
  const auto along = [](const Axis& axis, const Steps& steps) {
    const Index fresh = std::min(axis.stride, axis.span());
    const Index first = axis.start(steps.first) + axis.span() - fresh;
    return fresh == 1 ? Steps{first, steps.count, steps.step * axis.stride}
                      : Steps{first, (steps.count - 1) * axis.stride + fresh};
  };
  return {outputs.image, job.layer.input_channels(groups), along(job.axes[0], {outputs.z}).first,
          along(job.axes[1], outputs.y), along(job.axes[2], outputs.x)};
}

/// The outputs of one item of work, and the inputs of the next. `for_each_region(item, function)` calls
/// `function(outputs, groups)` for the regions that an item writes.
template <class Regions>
Lookahead list_ahead(const Job& job, const Reader& reader, const Writer& writer, Lookahead list, Index item,
                     Index items, const Regions& for_each_region) {
  if (!job.prefetches_pixels()) return list;
  for_each_region(item, [&](const Region& region, Range /*groups*/) { writer.expect(region, list); });
  if (item + 1 < items)
    for_each_region(item + 1, [&](const Region& region, Range groups) {
      reader.expect(newest_inputs(job, region, groups), list);
    });
  return list;
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
