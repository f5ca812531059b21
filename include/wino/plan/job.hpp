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

  /// Whether the pixels come from memory. Only then does prefetching them pay.
  [[nodiscard]] bool outgrows_cache() const {
    const Index pixels = capped_product(batch, axes[0].input * axes[1].input * axes[2].input);
    return capped_product(pixels, (layer.all_inputs() + layer.all_outputs()) * Index{sizeof(float)}) >
           shared_cache_bytes;
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
