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
  TensorWriter(const View<T, L>& output, const PostOps& post_ops, const ConvCall<T, L>& call)
      : output_(output),
        residual_(call.residual),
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
    if constexpr (L == nchw) {
      if (patch.pixel_stride == 1) {  // with one channel, the layouts are alike
        for (Index y = 0; y < rows; ++y)
          write_pixels(epilogue_, patch.at(y, 0), 1, output.row(y), residual.row(y), region.channels,
                       columns);
        return;
      }
    }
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
      if (epilogue_.activate.clamps() && epilogue_.residual == Epilogue::Residual::none &&
          !epilogue_.accumulate)
        return write_rows({epilogue_.activate.as_clamp()});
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

 private:
  /// Then no element may be stored twice, as that would add to it again.
  [[nodiscard]] bool reads_output() const { return epilogue_.accumulate || output_.data == residual_.data; }

  /// Takes a vector of channels from each of several pixels.
  [[gnu::always_inline]] void write_pixels(const Epilogue& epilogue, const float* sums, Index pitch,
                                           const Planes<T> to, const Planes<const T> skip, Range channels,
                                           Index pixels) const {
    const float* bias = bias_ + channels.begin;
    const float* slopes = slopes_ + channels.begin;
    // The pixels of a lone channel go as if they were channels.
    const bool lone = pitch == 1 && to.pixel_step == 1 && (skip.data == nullptr || skip.pixel_step == 1);
    const Index channel_step = lone ? 0 : 1;
    Array<float, 2 * lanes> repeated;
    if (lone) {
      store_vec(&repeated[0], Vec(*std::exchange(bias, &repeated[0])));
      store_vec(&repeated[lanes], Vec(*std::exchange(slopes, &repeated[lanes])));
      channels = {0, std::exchange(pixels, 1)};
    }
    const bool may_overlap = !reads_output();
    const auto write_some = [&]<Index n>(Index x) WINOPOOL_INLINE {
      cover_with_vectors(channels.size(), may_overlap, [&](Index c, Index count) WINOPOOL_INLINE {
        Array<Vec, n> values;
        unrolled<n>([&](Index i) WINOPOOL_INLINE {
          values[i] = load_vec(sums + (x + i) * pitch + c) + load_vec(bias + c * channel_step);
        });
        epilogue.apply(
            values, [&](Index) WINOPOOL_INLINE { return load_vec(slopes + c * channel_step); },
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
