// Packs the filters, the bias and the activation.
#pragma once

#include <algorithm>

#include "wino/guard/profile.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

template <Element T>
void pack_direct(const T* source, const FilterShape& shape, const Weights& weights) {
  const Index taps = shape.kernel.volume();
  const auto [output_stride, input_stride, tap_stride] = FilterSteps(shape);
  const Panels panels = weights.direct_panels;
  for (Index matrix = 0; matrix < shape.outputs / panels.columns; ++matrix) {
    for (Index column = 0; column < panels.columns; column += panel_width) {
      const Index width = panels.width(column);
      const Index used = std::min(width, panels.columns - column);
      const T* const filters = source + (matrix * panels.columns + column) * output_stride;
      float* to = weights.direct_matrix(matrix) + panels.offset(column);
      for (Index tap = 0; tap < taps; ++tap) {
        for (Index input = 0; input < shape.inputs; ++input, to += width) {
          const T* const from = filters + tap * tap_stride + input * input_stride;
          for (Index i = 0; i < width; ++i)
            to[i] = i < used ? static_cast<float>(from[i * output_stride]) : 0;
        }
      }
    }
  }
}

/// u = G g for one piece along one axis. Each value is a run of `size` floats.
class FilterTransform {
 public:
  explicit FilterTransform(const TileAxis& axis) : axis_(axis) {
    for (Index point = 0; point < axis.inputs(); ++point)
      for (Index tap = 0; tap < axis.taps; ++tap)
        g_[point][tap] = static_cast<float>(filter_coefficient(axis.points(), point, tap, axis.taps));
  }

  /// `from` is the piece's first tap that counts.
  void operator()(const Piece& piece, const float* from, Index from_step, float* to, Index to_step,
                  Index size) const {
    for (Index point = 0; point < axis_.inputs(); ++point) {
      for_each_vector(size, [&](Index i, Index count) WINOPOOL_INLINE {
        Vec sum(0);
        for (Index tap = piece.skipped; tap < axis_.taps; ++tap)
          sum = xsimd::fma(Vec(g_[point][tap]), load_vec(from + (tap - piece.skipped) * from_step + i, count),
                           sum);
        store_vec(to + point * to_step + i, sum, count);
      });
    }
  }

 private:
  TileAxis axis_;
  Array<Array<float, max_points>, max_points> g_{};
};

/// Within a panel, a tap and a point are each one run of all inputs by columns, so the transform is
/// elementwise over those runs.
inline void pack_transformed(const Layer& layer, const Tile& tile, const Weights& weights, Index group) {
  constexpr Index run = 128;
  const FilterTransform along_y(tile.y);
  const FilterTransform along_x(tile.x);
  const Index point_step = weights.point_panels.size();
  Array<float, max_points * max_points * run> half;  // transformed along x only
  for (Index column = 0; column < layer.outputs; column += panel_width) {
    const Index tap_step = layer.inputs * weights.direct_panels.width(column);
    for (Index piece = 0; piece < tile.pieces(); ++piece) {
      const Piece3d taps = tile.piece(piece);
      const float* const from = weights.direct_matrix(group) + weights.direct_panels.offset(column);
      float* const to =
          weights.point_matrix(group, 0) + weights.point_panels.offset(column, piece * layer.inputs);
      for (Index i = 0; i < tap_step; i += run) {
        const Index size = std::min(run, tap_step - i);
        for (Index tap = taps.y.skipped; tap < tile.y.taps; ++tap)
          along_x(taps.x,
                  from + tile.tap(taps, tap, std::min(taps.x.skipped, tile.x.taps - 1)) * tap_step + i,
                  tile.x.stride * tap_step, &half[tap * max_points * run], run, size);
        for (Index point = 0; point < tile.x.inputs(); ++point)
          along_y(taps.y, half.begin() + (taps.y.skipped * max_points + point) * run, max_points * run,
                  to + point * point_step + i, tile.x.inputs() * point_step, size);
      }
    }
  }
}

inline bool all_finite(const float* values, Index size) {
  Vec largest(0);
  for_each_vector(size, [&](Index i, Index count) WINOPOOL_INLINE {
    largest = larger_size(largest, xsimd::abs(load_vec(values + i, count)));
  });
  return xsimd::all(largest < Vec(std::numeric_limits<float>::infinity()));
}

inline void pack_slopes(const Activation& activation, Index channels, float* to) {
  std::fill_n(to, channels + lanes, activation.slopes.empty() ? 0 : activation.slopes[0]);
  if (std::ssize(activation.slopes) == channels)
    std::copy(activation.slopes.begin(), activation.slopes.end(), to);
}

inline void pack_bias(const Values& bias, Index channels, float* to) {
  std::fill_n(to, channels + lanes, 0.0F);
  if (!bias.empty())
    bias.visit([&](const auto* values) {
      std::transform(values, values + channels, to, [](auto v) { return static_cast<float>(v); });
    });
}

/// Everything that is made from the filters. It needs them in f32.
inline void pack_filters(const Layer& layer, const std::optional<Tile>& tile, const AnyFilters& filters,
                         Weights& weights) {
  filters.values.visit([&](const auto* values) { pack_direct(values, filters.shape, weights); });
  const float* const direct = weights.direct_matrix(0);
  weights.finite = all_finite(direct, weights.direct_size(layer));
  for (Index i = 0, depth = weights.direct_panels.depth; weights.dots != nullptr && i < layer.outputs * depth;
       ++i)
    weights.dots[i] = direct[weights.direct_panels.offset(0, i % depth) + i / depth];
  if (!tile) return;
  std::fill_n(weights.channel_weights + layer.all_inputs(), lanes, 0.0F);
  for (Index group = 0; group < layer.groups; ++group) {
    if (!weights.compact) pack_transformed(layer, *tile, weights, group);
    pack_guard(layer, *tile, weights, group);
  }
}

inline void pack(const Layer& layer, const std::optional<Tile>& tile, const AnyFilters& filters,
                 const Values& bias, Weights& weights) {
  pack_bias(bias, layer.all_outputs(), weights.bias);
  pack_slopes(layer.activation, layer.all_outputs(), weights.slopes);
  if (!layer.input_activation.slopes.empty())
    pack_slopes(layer.input_activation, layer.all_inputs(), weights.input_slopes);
  if (weights.precision == Precision::f32) return pack_filters(layer, tile, filters, weights);
  const Index size = weights.direct_size(layer);
  const Buffer buffer((size + lanes) * Index{sizeof(float)});
  Weights wide = weights;
  wide.precision = Precision::f32;
  wide.direct = buffer.data();
  pack_filters(layer, tile, filters, wide);
  weights.finite = wide.finite;
  weights.visit_direct(
      0, [size, from = wide.direct_matrix(0)](auto* to) {  // exactly, as they came in this type
        for_each_vector(size, [=](Index i, Index count)
                                  WINOPOOL_INLINE { store_vec(to + i, load_vec(from + i, count), count); });
      });
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
