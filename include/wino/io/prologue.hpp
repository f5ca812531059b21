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
    Index slope_step;  ///< 0 if all channels have one slope

    /// `each(values)` picks the lanes' own from values that run over the channels.
    template <Index n, class Each>
    [[gnu::always_inline]] void apply(Array<Vec, n>& x, Index c, const Each& each) const {
      if (scale != nullptr || shift != nullptr) {
        const Vec factor = scale != nullptr ? each(scale + c) : Vec(1);
        const Vec term = shift != nullptr ? each(shift + c) : Vec(0);
        unrolled<n>([&](Index i) WINOPOOL_INLINE { x[i] = xsimd::fma(x[i], factor, term); });
      }
      if (activates) activate(x, [&](Index) WINOPOOL_INLINE { return each(slopes + c * slope_step); });
    }
  };

  const Job& job;
  std::span<const float> scale = {};
  std::span<const float> shift = {};
  bool activates = job.layer.input_activation != Activation{};

  [[nodiscard]] bool empty() const { return !activates && scale.empty() && shift.empty(); }

  /// Whether it does the same to every channel.
  [[nodiscard]] bool is_uniform() const {
    return scale.empty() && shift.empty() && job.layer.input_activation.slopes.size() <= 1;
  }

  [[nodiscard]] Part part(Index image, Index channel) const {
    const Layer& layer = job.layer;
    const auto at = [&](std::span<const float> values) {
      return values.empty() ? nullptr
                            : values.data() + channel +
                                  (std::ssize(values) > layer.all_inputs() ? image * layer.all_inputs() : 0);
    };
    return {Activator(layer.input_activation),
            job.weights.input_slopes + (layer.input_activation.slopes.empty() ? 0 : channel),
            at(scale),
            at(shift),
            activates,
            layer.input_activation.slopes.size() > 1 ? 1 : 0};
  }
};

/// In place of a `Prologue::Part`.
struct NoPrologue {
  template <Index n, class Each>
  void apply(Array<Vec, n>& /*x*/, Index /*c*/, const Each& /*each*/) const {}
};

/// Some rows of pixels with their channels.
struct Extent3d {
  Index rows, columns, channels;
};

/// Copies pixels whose channels lie side by side, and raises their sizes if `sized`. Into an exact patch, it
/// may run in place.
template <bool sized, Element T, class Operations>
[[gnu::noinline]] void copy_pixels(const Placed<const T> source, const Patch patch, const Extent3d extent,
                                   PixelSizes sizes, const Operations operations) {
  const Index step = source.step[3];
  const auto copy = [&]<Index n>(const T* from, float* to, Vec* size_of) WINOPOOL_INLINE {
    Array<Vec, n> size{};
    cover_with_vectors(extent.channels, !patch.exact, [&](Index c, Index count) WINOPOOL_INLINE {
      Array<Vec, n> values;
      unrolled<n>([&](Index i) WINOPOOL_INLINE { values[i] = load_vec(from + (i * step + c), count); });
      operations.apply(values, c, [=](const float* each) WINOPOOL_INLINE { return load_vec(each, count); });
      if (!std::same_as<Operations, NoPrologue> && count < lanes)
        unrolled<n>([&](Index i) WINOPOOL_INLINE { values[i] = keep_first(values[i], count); });
      const Vec weight = sized ? load_vec(sizes.channel_weights + c) : Vec(0);
      unrolled<n>([&](Index i) WINOPOOL_INLINE {
        store_vec(to + (i * patch.pixel_stride + c), values[i], patch.exact ? count : lanes);
        if constexpr (sized) size[i] = larger_size(size[i], xsimd::abs(values[i] * weight));
      });
    });
    if constexpr (sized) unrolled<n>([&](Index i) WINOPOOL_INLINE { size_of[i] = size[i]; });
  };
  constexpr Index together = 4;
  Square largest;
  if constexpr (sized) unrolled<lanes>([&](Index i) WINOPOOL_INLINE { largest[i] = Vec(0); });
  for (Index y = 0; y < extent.rows; ++y) {
    for (Index first = 0; first < extent.columns; first += lanes) {
      const Index some = std::min(extent.columns - first, lanes);
      const T* const from = source.data + (y * source.step[2] + first * step);
      Index x = 0;
      for (; x + together <= some; x += together)
        copy.template operator()<together>(from + x * step, patch.at(y, first + x), &largest[x]);
      for (; x < some; ++x) copy.template operator()<1>(from + x * step, patch.at(y, first + x), &largest[x]);
      if constexpr (sized)
        sizes.raise(
            y * PixelSizes::row_stride + first,
            keep_first(merge_rows(largest, [](Vec a, Vec b) WINOPOOL_INLINE { return larger_size(a, b); }),
                       some));
    }
  }
}

/// Copies rows into a planar patch, and touches nothing beside them.
template <Element T, class Operations>
[[gnu::noinline]] void copy_planes(const Placed<const T> source, const Patch patch, const Extent3d extent,
                                   const Operations operations) {
  const auto copy = [&](const auto& load) WINOPOOL_INLINE {
    for (Index c = 0; c < extent.channels; ++c) {
      const T* from = source.data + c * source.channel_step;
      float* to = patch.data + c * patch.plane_stride;
      for (Index y = 0; y < extent.rows; ++y, to += patch.row_stride)
        cover_with_vectors(extent.columns, !has_masks, [&](Index x, Index count) WINOPOOL_INLINE {
          Array<Vec, 1> values{load(from + y * source.step[2], x, count)};
          operations.apply(values, c, [](const float* own) WINOPOOL_INLINE { return Vec(*own); });
          store_vec(to + x, values[0], count);
        });
    }
  };
  const Index step = source.step[3];
  if (step == 1)
    return copy([](const T* row, Index x, Index count) WINOPOOL_INLINE { return load_vec(row + x, count); });
  copy([=](const T* row, Index x, Index count)
           WINOPOOL_INLINE { return load_spaced(row + x * step, step, count); });
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
