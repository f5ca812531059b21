// The sizes of one call, which the planner costs and the drivers run.
#pragma once

#include "wino/plan/weights.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// The part of a last-level cache that a call can count on.
inline constexpr Index shared_cache_bytes = 16 << 20;

/// What every driver works from during one call.
struct Job {
  const Layer& layer;
  Plan plan;
  const Weights& weights;
  Axes axes;
  Index batch;
  Layout layout;

  Job(const Layer& of, const Plan& by, const Weights& with, const Shape& input, Layout in)
      : layer(of),
        plan(by),
        weights(with),
        axes(of.window.over(input.spatial)),
        batch(input.batch),
        layout(in) {}

  [[nodiscard]] bool padding_adds_nothing() const {
    return weights.finite && layer.padding_mode == PaddingMode::zeros;
  }

  /// The taps of an axis that the direct GEMM takes. It leaves out those that meet only padding, in every
  /// window.
  [[nodiscard]] Range live_taps(Index i) const {
    const Axis& axis = axes[i];
    if (axis.span() <= axis.input || !padding_adds_nothing() || weights.dots != nullptr)
      return {0, axis.kernel};
    const Index travel = (axis.output - 1) * axis.stride;
    const Range live = inside(travel - axis.before, axis.dilation, axis.kernel, axis.input + travel);
    return live.size() > 0 ? live : Range{0, 1};
  }

  /// The window of those taps.
  [[nodiscard]] Axes live_axes() const {
    Axes live = axes;
    for (Index i = 0; i < max_rank; ++i) {
      const Range taps = live_taps(i);
      live[i].kernel = taps.size();
      live[i].before -= taps.begin * live[i].dilation;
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

  /// Whether the GEMM's prefetching of the next pixels pays. For tensors that fit a few times L2, the
  /// hardware does as well.
  [[nodiscard]] bool prefetches_pixels() const {
    const bool scattered = plan.tile && axes[2].dilation > 1;  // listing each pixel is dear
    return tensor_bytes() > real(scattered ? shared_cache_bytes : 3 * isa.l2_bytes);
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
