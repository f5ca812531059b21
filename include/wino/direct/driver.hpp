// Cuts a direct convolution into boxes of outputs and slices of channels, and runs a worker's share of them.
#pragma once

#include "wino/direct/box.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

class DirectDriver {
 public:
  /// The outputs in a box: enough to hide the weights' trip from memory, and few enough for L1.
  static constexpr Index box_outputs = 112;

  DirectDriver(const Job& job, Index workers)
      : job_(job),
        extent_{job.batch, job.axes[0].output, job.axes[1].output, job.axes[2].output},
        workers_(workers) {
    const Aim aim = aim_for(job);
    slice_groups_ = std::clamp<Index>(aim.groups, 1, job.layer.groups);
    for (Index axis = 3, room = aim.outputs; axis >= 0; room /= largest_[axis--].count) {
      const Index most = std::clamp<Index>(axis == 3 ? aim.width : room, 1, extent_[axis]);
      largest_[axis].count = ceil_div(extent_[axis], ceil_div(extent_[axis], most));
    }
    // Stay in L2, unless that would leave too few outputs to share each weight.
    while (scratch_bytes() >
               (volume(largest_) > 4 * Index{isa.gemm_rows} ? isa.l2_bytes / 2 : max_scratch_bytes) &&
           halve(largest_)) {
    }
    // Scratch is sized before this, so that it does not depend on the workers.
    Box box = largest_;
    do {
      for (Index axis = 0; axis < 4; ++axis) boxes_[axis] = ceil_div(extent_[axis], box[axis].count);
    } while (workers > 1 && tasks() < 8 * workers && tasks() % workers != 0 &&
             volume(box) > 2 * Index{isa.gemm_rows} && halve(box));
  }

  [[nodiscard]] Index scratch_bytes() const {
    Arena arena;
    const DirectScratch scratch(job_, largest_, slice_groups_, arena);
    const Lookahead list(arena);
    return arena.used();
  }

  void run(Index worker, const Reader& reader, const Writer& writer, std::byte* memory,
           Stopwatch& stopwatch) const {
    const Layer& layer = job_.layer;
    Arena arena(memory);
    const DirectScratch scratch(job_, largest_, slice_groups_, arena);
    const Lookahead empty_lookahead(arena);
    for_each_share(items(), layer.outputs, grain(), workers_, worker, [&](Index item, Range outputs) {
      const Box own = box(item);
      const DirectBox inputs(job_, reader, scratch, {&own, 1}, own, groups(item));
      stopwatch.lap(&PhaseTimes::input);
      Lookahead list = empty_lookahead;
      if (job_.outgrows_cache() && !layer.depthwise()) {
        for_each_plane(box(item), layer.output_channels(groups(item), outputs),
                       [&](const Region& region) { writer.expect(region, list); });
        if (item + 1 < items())
          for_each_plane(box(item + 1), {}, [&](const Region& region) {
            reader.expect(job_.newest_inputs(region, groups(item + 1)), list);
          });
      }
      inputs.compute(groups(item), outputs, writer, stopwatch, list);
    });
  }

 private:
  struct Aim {
    Index outputs;
    Index width;
    Index groups;
  };

  /// A depthwise layer spends half its time copying. So its boxes are squarer, for less halo, and long along
  /// the layout's innermost axis.
  static Aim aim_for(const Job& job) {
    if (!job.layer.depthwise())
      return {box_outputs, box_outputs, slice_width / std::max(job.layer.inputs, job.layer.outputs)};
    const Aim aim = job.layout == nhwc
                        ? Aim{box_outputs, 2 * depthwise_outputs, 3 * slice_width}
                        : Aim{4 * box_outputs, 8 * depthwise_outputs, std::max<Index>(32, lanes)};
    return {aim.outputs, job.axes[1].kernel > 1 ? aim.width : aim.outputs, aim.groups};
  }

  static Index volume(const Box& box) { return box[0].count * box[1].count * box[2].count * box[3].count; }

  /// Halves the outermost axis that can be halved.
  static bool halve(Box& box) {
    Steps* const axis =
        std::find_if(box.begin(), box.end(), [](const Steps& steps) { return steps.count > 1; });
    if (axis != box.end()) axis->count = ceil_div(axis->count, 2);
    return axis != box.end();
  }

  // An item is one box with one set of groups. A task is one grain of its outputs.
  [[nodiscard]] Index group_sets() const { return ceil_div(job_.layer.groups, slice_groups_); }
  [[nodiscard]] Index items() const { return boxes_[0] * boxes_[1] * boxes_[2] * boxes_[3] * group_sets(); }
  [[nodiscard]] Index grain() const { return slice_groups_ > 1 ? job_.layer.outputs : panel_width; }
  [[nodiscard]] Index tasks() const { return items() * ceil_div(job_.layer.outputs, grain()); }

  [[nodiscard]] Range groups(Index item) const {
    const Index first = item % group_sets() * slice_groups_;
    return {first, std::min(first + slice_groups_, job_.layer.groups)};
  }

  [[nodiscard]] Box box(Index item) const {
    Index number = item / group_sets();
    Box result;
    for (Index axis = 3; axis >= 0; number /= boxes_[axis--]) {
      const Range range = share(extent_[axis], boxes_[axis], number % boxes_[axis]);
      result[axis] = {range.begin, range.size()};
    }
    return result;
  }

  const Job& job_;
  Array<Index, 4> extent_;
  Array<Index, 4> boxes_{};
  Box largest_;
  Index slice_groups_ = 1;
  Index workers_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
