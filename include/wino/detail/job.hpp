// What the drivers share: the description of one call, and how workers divide it.
#pragma once

#include "wino/detail/weights.hpp"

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

  /// The pixels that the windows of some outputs add to those of the outputs before them.
  [[nodiscard]] Region newest_inputs(Region outputs, Range groups) const {
    const auto along = [](const Axis& axis, const Steps& steps) {
      const Index fresh = std::min(axis.stride, axis.span());
      const Index first = axis.start(steps.first) + axis.span() - fresh;
      return fresh == 1 ? Steps{first, steps.count, steps.step * axis.stride}
                        : Steps{first, (steps.count - 1) * axis.stride + fresh};
    };
    return {outputs.image, layer.input_channels(groups), along(axes[0], {outputs.z}).first,
            along(axes[1], outputs.y), along(axes[2], outputs.x)};
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
