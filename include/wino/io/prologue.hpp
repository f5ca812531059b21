// What is done to pixels on their way into a patch: the operations on the input, and sizing for the guard.
#pragma once

#include <span>

#include "wino/io/patch.hpp"
#include "wino/plan/job.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// x' = activation(x * scale + shift).
struct Prologue {
  /// For some channels of one image.
  struct Part {
    Activator activate;
    const float* slopes;
    const float* scale;
    const float* shift;
    bool activates;

    template <Index n>
    [[gnu::always_inline]] void apply(Array<Vec, n>& x, Index c, Index count) const {
      if (scale != nullptr || shift != nullptr) {
        const Vec factor = scale != nullptr ? load_vec(scale + c, count) : Vec(1);
        const Vec term = shift != nullptr ? load_vec(shift + c, count) : Vec(0);
        unrolled<n>([&](Index i) WINOPOOL_INLINE { x[i] = xsimd::fma(x[i], factor, term); });
      }
      if (activates) activate(x, [&](Index) WINOPOOL_INLINE { return load_vec(slopes + c); });
      if (count < lanes) unrolled<n>([&](Index i) WINOPOOL_INLINE { x[i] = keep_first(x[i], count); });
    }
  };

  const Job& job;
  std::span<const float> scale = {};
  std::span<const float> shift = {};
  bool activates = job.layer.input_activation != Activation{};

  [[nodiscard]] bool empty() const { return !activates && scale.empty() && shift.empty(); }

  [[nodiscard]] Part part(Index image, Index channel) const {
    const Layer& layer = job.layer;
    const auto at = [&](std::span<const float> values) {
      return values.empty() ? nullptr
                            : values.data() + channel +
                                  (std::ssize(values) > layer.all_inputs() ? image * layer.all_inputs() : 0);
    };
    return {Activator(layer.input_activation),
            job.weights.input_slopes + (layer.input_activation.slopes.empty() ? 0 : channel), at(scale),
            at(shift), activates};
  }
};

/// In place of a `Prologue::Part`.
struct NoPrologue {
  template <Index n>
  void apply(Array<Vec, n>& /*x*/, Index /*c*/, Index /*count*/) const {}
};

/// Copies a row of pixels whose channels lie side by side, and raises their sizes if `sized`. It may run in
/// place, and then it must be `exact`, which stores nothing beside the channels.
template <bool sized, Element T, class Operations>
[[gnu::noinline]] void copy_pixels(const Planes<const T> from, float* to, Index pitch, Index channels,
                                   Index pixels, const PixelSizes sizes, const Operations operations,
                                   bool exact) {
  Square largest;
  const auto copy = [&]<Index n>(Index x, Vec* size_of) WINOPOOL_INLINE {
    Array<Vec, n> size{};
    cover_with_vectors(channels, !exact, [&](Index c, Index count) WINOPOOL_INLINE {
      Array<Vec, n> values;
      unrolled<n>([&](Index i) WINOPOOL_INLINE {
        values[i] = load_vec(from.data + ((x + i) * from.pixel_step + c), count);
      });
      operations.apply(values, c, count);
      unrolled<n>([&](Index i) WINOPOOL_INLINE {
        store_vec(to + ((x + i) * pitch + c), values[i], exact ? count : lanes);
        if constexpr (sized)
          size[i] = larger_size(size[i], xsimd::abs(values[i] * load_vec(sizes.channel_weights + c)));
      });
    });
    if constexpr (sized) unrolled<n>([&](Index i) WINOPOOL_INLINE { size_of[i] = size[i]; });
  };
  constexpr Index together = 4;
  for (Index first = 0; first < pixels; first += lanes) {
    const Index some = std::min(pixels - first, lanes);
    Index x = 0;
    for (; x + together <= some; x += together) copy.template operator()<together>(first + x, &largest[x]);
    for (; x < some; ++x) copy.template operator()<1>(first + x, &largest[x]);
    if constexpr (sized) {
      for (; x < lanes; ++x) largest[x] = Vec(0);
      sizes.raise(first, merge_rows(largest, [](Vec a, Vec b) WINOPOOL_INLINE { return larger_size(a, b); }));
    }
  }
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
