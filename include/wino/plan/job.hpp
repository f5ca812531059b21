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

  /// What one pass over a group's weights reads.
  [[nodiscard]] Index streamed_bytes() const {
    return plan.tile && !plan.compact
               ? plan.tile->points() * weights.point_panels.size() * Index{sizeof(float)}
               : weights.direct_panels.size() * weights.element_bytes();
  }

  /// Whether prefetching the next pixels pays. For tensors that fit a few times L2, the hardware does as
  /// well.
  [[nodiscard]] bool prefetches_pixels() const {
    const auto floats = [&](Index Axis::* side, Index channels) {
      return real(batch) * real(axes[0].*side) * real(axes[1].*side) * real(axes[2].*side) * real(channels);
    };
    const double bytes =
        (floats(&Axis::input, layer.all_inputs()) + floats(&Axis::output, layer.all_outputs())) *
        sizeof(float);
    const bool scattered = plan.tile && axes[2].dilation > 1;  // listing each pixel is dear
    return bytes > real(scattered ? shared_cache_bytes : 3 * isa.l2_bytes);
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
