// The last store: from an f32 patch, through the epilogue, into a tensor of any type and layout.
#pragma once

#include <algorithm>
#include <utility>

#include "wino/io/patch.hpp"
#include "winopool/simd/transpose.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Per-channel arrays cover all output channels, and one vector more.
struct PostOps {
  const float* bias;
  const float* slopes;
  const Activation& activation;
};

template <Element T, Layout L>
class TensorWriter final : public Writer {
 public:
  TensorWriter(const View<T, L>& output, const PostOps& post_ops, const ConvCall<T, L>& call,
               Index dropped_axes = 0)
      : output_(Grid<T>(output).squeezed(dropped_axes)),
        residual_(Grid<const T>(call.residual).squeezed(dropped_axes)),
        bias_(post_ops.bias),
        slopes_(post_ops.slopes),
        epilogue_{Activator(post_ops.activation),
                  residual_.data == nullptr        ? Epilogue::Residual::none
                  : call.residual_after_activation ? Epilogue::Residual::after
                                                   : Epilogue::Residual::before,
                  call.residual_scale, call.accumulate} {}

  void write(const Region& region, const Patch& patch) const override {
    Placed<T> output(output_, region);
    Placed<const T> residual(residual_, region);
    Index rows = region.y.count;
    Index columns = region.x.count;
    if (patch.rows_adjoin(columns) && output.rows_adjoin(columns) && residual.rows_adjoin(columns))
      columns *= std::exchange(rows, 1);
    if (patch.is_planar()) return write_sheets(patch, output, residual, region.channels, rows, columns);
    const auto write_rows = [&](const Epilogue epilogue) WINOPOOL_INLINE {
      for (Index y = 0; y < rows; ++y) {
        if constexpr (L == nhwc) {
          write_pixels(epilogue, patch.at(y, 0), patch.pixel_stride, output.row(y), residual.row(y),
                       region.channels, columns);
        } else {
          write_planes(epilogue, patch.at(y, 0), patch.pixel_stride, output.row(y), residual.row(y),
                       region.channels, columns);
        }
      }
    };
    // Narrow vectors are too little work to hide the epilogue's choices, so its commonest case has a loop
    // without any.
    if constexpr (lanes <= 8)
      if (epilogue_.only_clamps()) return write_rows({epilogue_.activate.as_clamp()});
    write_rows(epilogue_);
  }

  void expect(const Region& region, Lookahead& list) const override {
    list_memory<L>(output_, region, list);
    if (residual_.data != nullptr && residual_.data != output_.data) list_memory<L>(residual_, region, list);
  }

  [[nodiscard]] std::optional<OutputInPlace> in_place(const Box& box, Range channels) const override {
    if constexpr (std::same_as<T, float> && L == nhwc) {
      if (has_masks || channels.size() % lanes == 0)
        return OutputInPlace{&epilogue_,
                             bias_ + channels.begin,
                             slopes_ + channels.begin,
                             {output_, box, channels},
                             {residual_, box, channels}};
    }
    return {};
  }

  [[nodiscard]] std::optional<OutputInPlace> in_pairs(const Box& box, Range pairs) const override {
    if constexpr (std::same_as<T, f16> && L == nhwc) {
      const auto words = as_pairs<float>(output_);
      if (words && epilogue_.only_clamps())
        return OutputInPlace{&epilogue_, nullptr, nullptr, {*words, box, pairs}, {}};
    }
    return {};
  }

  [[nodiscard]] std::optional<OutputInPlace> in_planes(const Region& region) const override {
    if constexpr (std::same_as<T, float>) {
      const Placed<float> planes(output_, region);
      if (planes.step[3] == 1 && epilogue_.only_clamps())
        return OutputInPlace{&epilogue_, bias_ + region.channels.begin, nullptr, planes, {}};
    }
    return {};
  }

 private:
  /// Then no element may be stored twice, as that would add to it again.
  [[nodiscard]] bool reads_output() const { return epilogue_.accumulate || output_.data == residual_.data; }

  /// From a planar patch, in either layout.
  [[gnu::noinline]] void write_sheets(const Patch patch, const Placed<T> to, const Placed<const T> skip,
                                      Range channels, Index rows, Index columns) const {
    const auto write = [&](const Epilogue epilogue, Index step, Index skip_step) WINOPOOL_INLINE {
      const bool may_overlap = !has_masks && !reads_output();
      for (Index c = 0; c < channels.size(); ++c) {
        const Vec bias(bias_[channels.begin + c]);
        const Vec slope(slopes_[channels.begin + c]);
        for (Index y = 0; y < rows; ++y) {
          const float* const sums = patch.from(y, 0, c).data;
          T* const row = to.data + (c * to.channel_step + y * to.step[2]);
          cover_with_vectors(columns, may_overlap, [&](Index x, Index count) WINOPOOL_INLINE {
            Array<Vec, 1> values{load_vec(sums + x) + bias};
            epilogue.apply(
                values, [&](Index) WINOPOOL_INLINE { return slope; },
                [&](Index) WINOPOOL_INLINE {
                  return load_spaced(skip.data + (c * skip.channel_step + y * skip.step[2] + x * skip_step),
                                     skip_step, count);
                },
                [&](Index) WINOPOOL_INLINE { return load_spaced(row + x * step, step, count); });
            store_spaced(row + x * step, step, values[0], count);
          });
        }
      }
    };
    if (epilogue_.only_clamps() && to.step[3] == 1) return write({epilogue_.activate.as_clamp()}, 1, 1);
    write(epilogue_, to.step[3], skip.step[3]);
  }

  /// Takes a vector of channels from each of several pixels.
  [[gnu::always_inline]] void write_pixels(const Epilogue& epilogue, const float* sums, Index pitch,
                                           const Planes<T> to, const Planes<const T> skip, Range channels,
                                           Index pixels) const {
    const float* const bias = bias_ + channels.begin;
    const float* const slopes = slopes_ + channels.begin;
    const bool may_overlap = !reads_output();
    const auto write_some = [&]<Index n>(Index x) WINOPOOL_INLINE {
      cover_with_vectors(channels.size(), may_overlap, [&](Index c, Index count) WINOPOOL_INLINE {
        Array<Vec, n> values;
        unrolled<n>([&](Index i) WINOPOOL_INLINE {
          values[i] = load_vec(sums + (x + i) * pitch + c) + load_vec(bias + c);
        });
        epilogue.apply(
            values, [&](Index) WINOPOOL_INLINE { return load_vec(slopes + c); },
            [&](Index i)
                WINOPOOL_INLINE { return load_vec(skip.data + ((x + i) * skip.pixel_step + c), count); },
            [&](Index i)
                WINOPOOL_INLINE { return load_vec(to.data + ((x + i) * to.pixel_step + c), count); });
        unrolled<n>([&](Index i) WINOPOOL_INLINE {
          store_vec(to.data + ((x + i) * to.pixel_step + c), values[i], count);
        });
      });
    };
    constexpr Index together = 4;
    Index x = 0;
    for (; x + together <= pixels; x += together) write_some.template operator()<together>(x);
    for (; x < pixels; ++x) write_some.template operator()<1>(x);
  }

  [[gnu::always_inline]] void write_planes(const Epilogue& epilogue, const float* sums, Index pitch,
                                           const Planes<T> to, const Planes<const T> skip, Range channels,
                                           Index pixels) const {
    const float* const bias = bias_ + channels.begin;
    const float* const slopes = slopes_ + channels.begin;
    pixels_to_planes(
        sums, pitch, to, channels.size(), pixels, !reads_output(),
        [&](Square& square, const Corner& at) WINOPOOL_INLINE {
          unrolled<lanes>([&](Index i) WINOPOOL_INLINE { square[i] += Vec(bias[at.channel + i]); });
          const Square residual =
              epilogue.residual != Epilogue::Residual::none ? load_planes(skip, at) : square;
          const Square old = epilogue.accumulate
                                 ? load_planes(Planes<const T>{to.data, to.plane_step, to.pixel_step}, at)
                                 : square;
          epilogue.apply(
              square, [&](Index i) WINOPOOL_INLINE { return Vec(slopes[at.channel + i]); },
              [&](Index i) WINOPOOL_INLINE { return residual[i]; },
              [&](Index i) WINOPOOL_INLINE { return old[i]; });
        });
  }

  Grid<T> output_;
  Grid<const T> residual_;
  const float* bias_;
  const float* slopes_;
  Epilogue epilogue_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
