// Packed weights: everything that a call needs of the filters, the bias and the activation, in f32.
#pragma once

#include <algorithm>
#include <cmath>

#include "wino/gemm/gemm.hpp"
#include "wino/guard/channel_vote.hpp"
#include "wino/guard/window_vote.hpp"
#include "wino/plan/plan.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// What the guard knows of one group's filters as a whole.
struct GuardLimits {
  /// For weights that are not finite, or nearly so: no tile is small enough.
  static constexpr float no_size = -1;

  float size;  ///< above which a pixel could overflow
  bool zero_taps;
};

/// Where each part lies. Without memory, only `bytes` and the shapes have meaning.
struct Weights {
  Panels direct_panels;   ///< rows by tap, then input. All groups of a depthwise layer share one matrix.
  Panels point_panels{};  ///< rows by piece, then input
  Index points = 0;
  float* bias;
  float* slopes;
  float* direct;  ///< a matrix per group. Winograd keeps them for the tiles that the guard turns away.
  float* transformed = nullptr;      ///< a matrix per group and point
  float* channel_weights = nullptr;  ///< the guard's, per input channel
  float* profiles = nullptr;         ///< the guard's, per group
  GuardLimits* limits = nullptr;     ///< the same
  Index bytes;

  Weights(const Layer& layer, const std::optional<Tile>& tile, std::byte* memory = nullptr)
      : direct_panels{layer.taps() * layer.inputs, layer.depthwise() ? layer.groups : layer.outputs} {
    Arena arena(memory);
    bias = arena.take<float>(layer.all_outputs() + lanes);
    slopes = arena.take<float>(layer.all_outputs() + lanes);
    direct = arena.take<float>(layer.all_outputs() / direct_panels.columns * direct_panels.size() + lanes);
    if (tile) {
      point_panels = {tile->pieces() * layer.inputs, layer.outputs};
      points = tile->points();
      transformed = arena.take<float>(layer.groups * points * point_panels.size());
      channel_weights = arena.take<float>(layer.all_inputs() + lanes);
      profiles = arena.take<float>(layer.groups * profile_size());
      limits = arena.take<GuardLimits>(layer.groups);
    }
    bytes = arena.used();
  }

  /// In storage of any alignment.
  [[nodiscard]] std::size_t storage_bytes() const { return to_size(bytes + cache_line); }
  [[nodiscard]] float* direct_matrix(Index group) const { return direct + group * direct_panels.size(); }
  [[nodiscard]] float* point_matrix(Index group, Index point) const {
    return transformed + (group * points + point) * point_panels.size();
  }
  [[nodiscard]] FilterProfile profile(Index group) const {
    float* const first = profiles + group * profile_size();
    const Index step = round_up(point_panels.depth, packet_lanes);
    return {first, first + step, first + 2 * step, first + 3 * step, first + 4 * step};
  }

 private:
  [[nodiscard]] Index profile_size() const {
    return 4 * round_up(point_panels.depth, packet_lanes) + point_panels.size();
  }
};

template <Element T>
void pack_direct(const T* source, const FilterShape& shape, const Weights& weights) {
  const Index taps = shape.kernel.volume();
  const bool outputs_last = shape.order == FilterOrder::hwio;
  const Index output_stride = outputs_last ? 1 : taps * shape.inputs;
  const Index input_stride = outputs_last ? shape.outputs : shape.order == FilterOrder::ohwi ? 1 : taps;
  const Index tap_stride = shape.order == FilterOrder::oihw ? 1 : shape.inputs * input_stride;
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

  /// `from` is the piece's first tap.
  void operator()(Index piece, const float* from, Index from_step, float* to, Index to_step,
                  Index size) const {
    const Index shared_taps = axis_.shared_taps(piece);
    for (Index point = 0; point < axis_.inputs(); ++point) {
      for_each_vector(size, [&](Index i, Index count) WINOPOOL_INLINE {
        Vec sum(0);
        for (Index tap = shared_taps; tap < axis_.taps; ++tap)
          sum = xsimd::fma(Vec(g_[point][tap]), load_vec(from + tap * from_step + i, count), sum);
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
      const auto [z, y, x] = tile.piece(piece);
      const float* const from = weights.direct_matrix(group) +
                                weights.direct_panels.offset(column, tile.first_tap(piece) * layer.inputs);
      float* const to =
          weights.point_matrix(group, 0) + weights.point_panels.offset(column, piece * layer.inputs);
      for (Index i = 0; i < tap_step; i += run) {
        const Index size = std::min(run, tap_step - i);
        for (Index tap = 0; tap < tile.y.taps; ++tap)
          along_x(x, from + tap * tile.x.kernel * tap_step + i, tap_step, &half[tap * max_points * run], run,
                  size);
        for (Index point = 0; point < tile.x.inputs(); ++point)
          along_y(y, &half[point * run], max_points * run, to + point * point_step + i,
                  tile.x.inputs() * point_step, size);
      }
    }
  }
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
