// Cuts a direct convolution into boxes of outputs and sets of groups.
#pragma once

#include <numeric>

#include "wino/plan/sheets.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// The outputs in a box: enough to hide the weights' trip from memory, and few enough for L1.
inline constexpr Index box_outputs = 112;

/// Neighbouring outputs that are summed together. With a kernel row of 7 taps, they fill 16 registers.
inline constexpr Index depthwise_outputs = 7;

/// They lie along the innermost axis that fills half a strip, or else along the longest.
inline Index line_axis(const Axes& axes) {
  const auto filled = [&](Index i) { return std::min(axes[i].output, ceil_div(depthwise_outputs, 2)); };
  const Index outer = filled(1) >= filled(0) ? 1 : 0;
  return filled(2) >= filled(outer) ? 2 : outer;
}

/// They lie this far apart. At stride 1, every dilation-th output shares its pixels.
inline Index depthwise_spacing(const Axis& axis) {
  constexpr Index most = 8;
  return axis.stride == 1 && axis.kernel > 1 && axis.dilation <= most ? axis.dilation : 1;
}

inline Index outputs_in(const Box& box) { return box[0].count * box[1].count * box[2].count * box[3].count; }

/// The pixels that a box reads along one axis, in the order of their slots in a patch: the whole stretch
/// under its windows or, where that is mostly gaps, a separate run for each tap.
struct Coverage {
  Steps run;
  Index runs = 1;
  Index run_shift = 0;  ///< in pixels
  Index output_step;    ///< in slots
  Index tap_step;       ///< in slots

  Coverage(const Axis& axis, const Steps& outputs) {
    const Index stride = outputs.count > 1 ? outputs.step * axis.stride : 0;
    const Index dilation = axis.kernel > 1 ? axis.dilation : 0;
    const Index step = stride == 1 || dilation == 1 ? 1 : std::max<Index>(std::gcd(stride, dilation), 1);
    output_step = stride / step;
    tap_step = dilation / step;
    run = {axis.start(outputs.first), (outputs.count - 1) * output_step + (axis.kernel - 1) * tap_step + 1,
           step};
    if (run.count <= axis.kernel * outputs.count) return;
    run = {run.first, outputs.count, stride};
    runs = axis.kernel;
    run_shift = dilation;
    output_step = 1;
    tap_step = outputs.count;
  }

  [[nodiscard]] Index slots() const { return runs * run.count; }
  [[nodiscard]] Steps operator[](Index i) const { return {run.first + i * run_shift, run.count, run.step}; }
};

/// The floats in a copy of a box's inputs.
inline Index staged_floats(const Job& job, const Box& box, Index groups) {
  if (job.plan.along_rows) {
    const Sheets sheets(job.axes, box[2].count, box[3].count);
    return capped_product(sheets.count * groups * job.layer.inputs, sheets.floats);
  }
  Index floats = box[0].count * spread(groups * job.layer.inputs);
  for (Index axis = 0; axis < max_rank; ++axis)
    floats = capped_product(floats, Coverage(job.axes[axis], box[axis + 1]).slots());
  return floats;
}

/// The words of one output's window, packed for 16-bit arithmetic.
inline Index packed_words(const Job& job) { return round_up(job.weights.direct_panels.depth / 2, lanes); }

/// An item is one box with one set of groups.
class Boxing {
 public:
  struct Aim {
    Index outputs;
    Index width;
    Index groups;
    Index unit = 1;  ///< of the width
  };

  Boxing(const Job& job, Index workers) : Boxing(job, workers, aim_for(job)) {}
  Boxing(const Job& job, Index workers, const Aim& aim)
      : job_(job), extent_{job.batch, job.axes[0].output, job.axes[1].output, job.axes[2].output} {
    set_groups_ = std::clamp<Index>(aim.groups, 1, job.layer.groups);
    unit_ = aim.unit;
    fill_from_the_inside(aim);
    shrink_to_the_cache();
    balance(workers);
  }

  /// These two size the scratch, and so do not depend on the workers.
  [[nodiscard]] const Box& largest() const { return largest_; }
  [[nodiscard]] Index set_groups() const { return set_groups_; }

  [[nodiscard]] Index items() const { return boxes_[0] * boxes_[1] * boxes_[2] * boxes_[3] * sets(); }
  /// Workers that share an item split its outputs by this many.
  [[nodiscard]] Index grain() const {
    return set_groups_ > 1 || job_.plan.along_rows ? job_.layer.outputs : panel_width;
  }
  [[nodiscard]] Index tasks() const { return items() * ceil_div(job_.layer.outputs, grain()); }

  [[nodiscard]] Range groups(Index item) const {
    return Digits(item).next_block(job_.layer.groups, set_groups_);
  }
  [[nodiscard]] Box box(Index item) const {
    Digits digits(item / sets());
    Box result;
    for (Index axis = 3; axis >= 0; --axis) {
      const Range range = axis == 3 && unit_ > 1 ? digits.next_block(extent_[axis], width_)
                                                 : digits.next_share(extent_[axis], boxes_[axis]);
      result[axis] = {range.begin, range.size()};
    }
    return result;
  }

 private:
  /// With fewer outputs than this, a box waits for its weights.
  static constexpr Index ample_outputs = 4 * Index{isa.gemm_rows};
  /// With this many tasks each, it hardly matters that one worker has one more.
  static constexpr Index ample_tasks = 8;

  /// A layer with few weights and channels needs larger boxes, to hide what each costs to set up.
  static Index thin_scale(const Job& job) {
    constexpr Index ample_weights = 2048;
    const Panels& panels = job.weights.direct_panels;
    const Index channels = job.layer.groups * std::max(panels.padded_columns(), job.layer.inputs / 2);
    return std::clamp<Index>(std::min(ample_weights / panels.size(), 4 * slice_width / channels), 1, 16);
  }

  /// The sheets of a set of groups about fill L1, unless that would leave too few outputs for a register
  /// tile.
  static Aim aim_along_rows(const Job& job) {
    constexpr Index cached = 8192;  // floats
    const Layer& layer = job.layer;
    const Sheets large(job.axes, cached, cached);
    // A transposition wants whole vectors of channels.
    const Index least_groups =
        job.layout == nhwc ? std::min(lanes / std::min(layer.inputs, layer.outputs), layer.groups) : 1;
    const Index sheets = large.count * layer.inputs;
    const Index outputs = std::clamp<Index>(cached / (sheets * least_groups), 512, 6144);
    const Index plane = std::min(outputs, job.axes[1].output * job.axes[2].output);
    const Index least_rows =
        std::min(4 * (large.y.slots - cached) + 1, job.axes[1].output);  // for little halo
    return {outputs, std::max(outputs / least_rows, 8 * lanes),
            std::max(least_groups, std::min(cached / 2 / (sheets * plane), slice_width / layer.outputs))};
  }

  /// A depthwise box is squarer, for less halo, and long along the layout's innermost axis. With fewer
  /// channels it has more outputs.
  static Aim aim_for(const Job& job) {
    const Layer& layer = job.layer;
    if (job.plan.along_rows) return aim_along_rows(job);
    if (!layer.depthwise()) {
      const Index outputs = box_outputs * thin_scale(job);
      return {outputs, outputs, job.plan.narrow ? 1 : slice_width / std::max(layer.inputs, layer.outputs)};
    }
    const Index even =
        round_up(ceil_div(layer.groups, ceil_div(layer.groups, 12 * slice_width)), 2 * slice_width);
    const bool small_planes = job.axes[1].output * job.axes[2].output <= box_outputs;
    const Index groups = job.layout == nhwc ? even
                         : small_planes     ? 2 * slice_width
                                            : std::max<Index>(32, lanes);
    const Index scale = std::clamp<Index>(3 * slice_width / std::min(groups, layer.groups), 1, 4);
    const Index spacing = depthwise_spacing(job.axes[2]);
    const Index outputs = scale * box_outputs;
    return {outputs, job.axes[1].kernel > 1 ? 2 * std::max(scale, spacing) * depthwise_outputs : outputs,
            groups, spacing * depthwise_outputs};
  }

  /// Each axis takes an even part of its extent, as large as the axes inside it leave room for.
  void fill_from_the_inside(const Aim& aim) {
    const bool crops = !job_.plan.along_rows && !job_.layer.depthwise();
    for (Index axis = 3, room = aim.outputs; axis >= 0; room /= largest_[axis--].count) {
      const bool alone = crops && axis > 0 && job_.share_of_own_boxes(axis - 1) < 1;
      const Index most = alone ? 1 : std::clamp<Index>(axis == 3 ? aim.width : room, 1, extent_[axis]);
      largest_[axis].count = ceil_div(extent_[axis], ceil_div(extent_[axis], most));
      if (axis == 3) largest_[3].count = std::min(round_up(largest_[3].count, unit_), extent_[3]);
    }
  }

  /// A box's inputs stay in L2, unless that would leave too few outputs to share each weight.
  void shrink_to_the_cache() {
    const auto room = [&] {
      return outputs_in(largest_) > ample_outputs ? isa.l2_bytes * 3 / 8 : max_scratch_bytes * 7 / 8;
    };
    const Index packed = job_.plan.narrow && !job_.layer.depthwise() ? packed_words(job_) : 0;
    while ((staged_floats(job_, largest_, set_groups_) + packed * outputs_in(largest_)) *
                   Index{sizeof(float)} >
               room() &&
           outputs_in(largest_) > 1)
      halve(largest_);
  }

  /// Makes more and smaller boxes, until the workers' shares are even.
  void balance(Index workers) {
    for (Box box = largest_;; halve(box)) {
      for (Index axis = 0; axis < 4; ++axis) boxes_[axis] = ceil_div(extent_[axis], box[axis].count);
      width_ = box[3].count;
      if (tasks() >= ample_tasks * workers || tasks() % workers == 0 || outputs_in(box) <= ample_outputs / 2)
        return;
    }
  }

  /// Halves the outermost axis that can be halved.
  static void halve(Box& box) {
    Steps& axis = *std::find_if(box.begin(), box.end(), [](const Steps& steps) { return steps.count > 1; });
    axis.count = ceil_div(axis.count, 2);
  }

  [[nodiscard]] Index sets() const { return ceil_div(job_.layer.groups, set_groups_); }

  const Job& job_;
  Array<Index, 4> extent_;
  Array<Index, 4> boxes_{};
  Box largest_;
  Index set_groups_ = 1;
  Index unit_ = 1;
  Index width_ = 1;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
