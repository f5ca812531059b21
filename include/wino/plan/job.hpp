// The sizes of one call, which the planner costs and the drivers run.
#pragma once

#include "wino/plan/weights.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// The part of a last-level cache that a call can count on.
inline constexpr Index shared_cache_bytes = 16 << 20;

/// Some taps along each axis.
using Taps = Array<Range, max_rank>;

/// What every driver works from during one call.
struct Job {
  const Layer& layer;
  Plan plan;
  const Weights& weights;
  Axes axes;
  Index batch;
  Layout layout;
  Index dropped_axes = 0;  ///< the innermost ones, which the others have moved in to replace

  Job(const Layer& of, const Plan& by, const Weights& with, const Shape& input, Layout in)
      : layer(of),
        plan(by),
        weights(with),
        axes(of.window.over(input.spatial)),
        batch(input.batch),
        layout(in) {}

  /// The same call, for a layer with other channels.
  Job(const Job& job, const Layer& of)
      : layer(of),
        plan(job.plan),
        weights(job.weights),
        axes(job.axes),
        batch(job.batch),
        layout(job.layout),
        dropped_axes(job.dropped_axes) {}

  /// Without the innermost axes of extent 1, so that rows are long. A part keeps the axes of its phases.
  [[nodiscard]] Job squeezed() const {
    Job job = *this;
    const auto is_point = [](const Axis& axis) {
      return axis.input == 1 && axis.output == 1 && axis.kernel == 1 && axis.before == 0;
    };
    while (!layer.is_part && job.dropped_axes < layer.rank() - 1 && is_point(job.axes[2]) &&
           (!plan.tile || job.plan.tile->can_turn())) {
      job.axes = {Axis{}, job.axes[0], job.axes[1]};
      for (std::optional<Tile>* tile : {&job.plan.tile, &job.plan.small_tile})
        if (*tile) *tile = (*tile)->turned();
      ++job.dropped_axes;
    }
    return job;
  }

  /// The padding may crop all of a transposed layer's part.
  [[nodiscard]] bool has_outputs() const {
    return axes[0].output > 0 && axes[1].output > 0 && axes[2].output > 0;
  }

  [[nodiscard]] bool padding_adds_nothing() const {
    return weights.finite && layer.padding_mode == PaddingMode::zeros;
  }

  /// Whether the direct GEMM may leave out taps that meet only padding.
  [[nodiscard]] bool crops_taps() const {
    return padding_adds_nothing() && weights.dots == nullptr && !plan.narrow;
  }

  /// If each output along z or y has boxes of its own, which leave out its taps in the padding: the share of
  /// the taps that remain. Otherwise 1. Rows must be long, and much must be saved.
  [[nodiscard]] double share_of_own_boxes(Index i) const {
    constexpr double most = 0.8;
    constexpr Index most_taps = 64;
    const Axis& axis = axes[i];
    if (i == 2 || axis.kernel > most_taps || axis.input > 4 * axis.span() || plan.tile || !crops_taps() ||
        axes[2].output * (i == 0 ? axes[1].output : 1) < 2 * Index{isa.gemm_rows})
      return 1;
    Index live = 0;
    for (Index tap = 0; tap < axis.kernel; ++tap)
      live += inside(tap * axis.dilation - axis.before, axis.stride, axis.output, axis.input).size();
    const double share = real(live) / real(axis.output) / real(live_taps(i, {0, axis.output}).size());
    return share <= most ? share : 1;
  }

  /// The taps of an axis that meet more than padding in the window of some of these outputs.
  [[nodiscard]] Range live_taps(Index i, const Steps& outputs) const {
    const Axis& axis = axes[i];
    if (!crops_taps() || axis.kernel == 1) return {0, axis.kernel};
    const Index travel = (outputs.count - 1) * axis.stride;
    const Range live =
        inside(axis.start(outputs.first) + travel, axis.dilation, axis.kernel, axis.input + travel);
    return live.size() > 0 ? live : Range{0, 1};
  }

  /// The taps that the GEMM takes for any box: all, along an axis that is as long as the window.
  [[nodiscard]] Taps live_taps() const {
    Taps taps;
    for (Index i = 0; i < max_rank; ++i)
      taps[i] =
          axes[i].span() <= axes[i].input ? Range{0, axes[i].kernel} : live_taps(i, {0, axes[i].output});
    return taps;
  }

  /// The window of some taps.
  [[nodiscard]] Axes axes_of(const Taps& taps) const {
    Axes live = axes;
    for (Index i = 0; i < max_rank; ++i) {
      live[i].kernel = taps[i].size();
      live[i].before -= taps[i].begin * live[i].dilation;
    }
    return live;
  }

  /// What one pass over a group's weights reads. It counts f32, so that no plan depends on the filters' type.
  [[nodiscard]] Index streamed_bytes() const {
    const Index floats = plan.tile && !plan.compact ? plan.tile->points() * weights.point_panels.size()
                                                    : weights.direct_panels.size();
    return floats * Index{sizeof(float)};
  }

  /// Of the input and the output together, in f32.
  [[nodiscard]] double tensor_bytes() const {
    const auto floats = [&](Index Axis::* side, Index channels) {
      return real(batch) * real(axes[0].*side) * real(axes[1].*side) * real(axes[2].*side) * real(channels);
    };
    return (floats(&Axis::input, layer.all_inputs()) + floats(&Axis::output, layer.all_outputs())) *
           sizeof(float);
  }

  /// Whether the GEMM's prefetching of the next pixels pays. The hardware does as well for tensors that fit a
  /// few times L2, and for any cached ones that are read in order. Dilated pixels are dear to list.
  [[nodiscard]] bool prefetches_pixels() const {
    const bool jumps = plan.tile ? axes[2].dilation == 1 : layout == nchw;
    return tensor_bytes() > real(jumps ? 3 * isa.l2_bytes : shared_cache_bytes);
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
