// The last store: from an f32 patch, through bias, residual and activation, into a tensor of any type and
// layout.
#pragma once

#include <algorithm>
#include <utility>

#include "wino/io/activations.hpp"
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
        post_ops_(post_ops),
        scale_(call.residual_scale),
        after_(call.residual_after_activation) {}

  void write(const Region& region, const Patch& patch) const override {
    const Activation& activation = post_ops_.activation;
    switch (activation.kind) {
      case Activation::Kind::clamp:
        return write(region, patch, Clamp{Vec(activation.low), Vec(activation.high)});
      case Activation::Kind::slope: return write(region, patch, Slope{});
      default: return write(region, patch, Curve(activation.kind));
    }
  }

  void expect(const Region& region, Lookahead& list) const override {
    list_memory<L>(output_, region, list);
    if (residual_.data != nullptr && !in_place()) list_memory<L>(residual_, region, list);
  }

 private:
  /// Then no element may be stored twice, as that would add its residual again.
  [[nodiscard]] bool in_place() const { return output_.data == residual_.data; }

  /// A region's first element, with its strides in elements.
  template <class U>
  struct Origin {
    U* data = nullptr;
    Index channel_stride = 0, row_stride = 0, column_stride = 0;

    Origin(const Grid<U>& grid, const Region& region) {
      if (grid.data == nullptr) return;
      data = grid.at(region.image, region.channels.begin, region.z, region.y.first, region.x.first);
      channel_stride = grid.channel_stride;
      row_stride = grid.stride[1] * region.y.step;
      column_stride = grid.stride[2] * region.x.step;
    }
    [[nodiscard]] bool rows_adjoin(Index columns) const { return row_stride == columns * column_stride; }
    [[nodiscard]] U* at(Index c, Index y, Index x) const {
      return data + (c * (L == nhwc ? 1 : channel_stride) + y * row_stride + x * column_stride);
    }
  };

  template <class Function>
  void write(const Region& region, const Patch& patch, const Function& activate) const {
    if (residual_.data == nullptr) {
      store<false>(region, patch, [activate](Vec x, Vec /*residual*/, Vec slope) WINOPOOL_INLINE {
        return activate(x, slope);
      });
    } else {
      store<true>(region, patch,
                  [activate, scale = Vec(scale_), after = after_](Vec x, Vec residual, Vec slope)
                      WINOPOOL_INLINE {
                        const Vec y = activate(after ? x : xsimd::fma(scale, residual, x), slope);
                        return after ? xsimd::fma(scale, residual, y) : y;
                      });
    }
  }

  template <bool has_residual, class Finish>
  void store(const Region region, const Patch patch, const Finish& given) const
    requires(L == nhwc)
  {
    const Finish finish = given;  // a copy, which the stores cannot alias
    const Origin output(output_, region);
    const Origin residual(residual_, region);
    const bool may_overlap = !has_residual || !in_place();
    const float* const bias = post_ops_.bias + region.channels.begin;
    const float* const slopes = post_ops_.slopes + region.channels.begin;
    for (Index y = 0; y < region.y.count; ++y) {
      for (Index x = 0; x < region.x.count; ++x) {
        cover_with_vectors(region.channels.size(), may_overlap, [&](Index c, Index count) WINOPOOL_INLINE {
          const Vec skip = has_residual ? load_vec(residual.at(c, y, x), count) : Vec(0);
          const Vec sum = load_vec(patch.at(y, x) + c) + load_vec(bias + c);
          store_vec(output.at(c, y, x), finish(sum, skip, load_vec(slopes + c)), count);
        });
      }
    }
  }

  /// Transposes squares of pixels by channels.
  template <bool has_residual, class Finish>
  void store(Region region, const Patch patch, const Finish& given) const
    requires(L == nchw)
  {
    const Finish finish = given;
    const Origin output(output_, region);
    const Origin residual(residual_, region);
    if (patch.rows_adjoin(region.x.count) && output.rows_adjoin(region.x.count) &&
        residual.rows_adjoin(region.x.count))
      region.x.count *= std::exchange(region.y.count, 1);
    // The last square of a row overlaps the one before.
    const Index last_start = in_place() ? region.x.count : std::max<Index>(region.x.count - lanes, 0);
    for (Index c = 0; c < region.channels.size(); c += lanes) {
      const Index channels = std::min(region.channels.size() - c, lanes);
      const Vec bias = load_vec(post_ops_.bias + region.channels.begin + c);
      const float* const slopes = post_ops_.slopes + region.channels.begin + c;
      for (Index y = 0; y < region.y.count; ++y) {
        for (Index next = 0; next < region.x.count; next += lanes) {
          const Index x = std::min(next, last_start);
          const Index width = std::min(region.x.count - x, lanes);
          Square square = load_square(patch.at(y, x) + c, patch.pixel_stride, width, 1, lanes);
          WINOPOOL_UNROLL
          for (Vec& pixel : square) pixel += bias;
          transpose(square);
          const Square skip = has_residual ? load_square(residual.at(c, y, x), residual.channel_stride,
                                                         channels, residual.column_stride, width)
                                           : square;
          WINOPOOL_UNROLL
          for (Index i = 0; i < lanes; ++i) square[i] = finish(square[i], skip[i], Vec(slopes[i]));
          store_square(output.at(c, y, x), output.channel_stride, channels, output.column_stride, width,
                       square);
        }
      }
    }
  }

  Grid<T> output_;
  Grid<const T> residual_;
  PostOps post_ops_;
  float scale_;
  bool after_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
