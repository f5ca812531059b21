// Packs the filters, the bias and the activation.
#pragma once

#include <algorithm>

#include "wino/detail/narrowing.hpp"
#include "wino/gemm/skipping.hpp"
#include "wino/guard/profile.hpp"
#include "wino/plan/filter_map.hpp"
#include "wino/winograd/transforms.hpp"
#include "winopool/simd/transpose.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Gives the weight at one offset in each of up to `lanes` filters. It transposes a square of them at a time.
template <Element T>
class FilterLanes {
 public:
  FilterLanes(const T* source, const FilterMap& map, Range channels)
      : source_(source),
        size_(map.size),
        count_(channels.size()),
        behind_(map.tap_step[2] < 0 && map.input_step != 1 ? lanes - 1 : 0),
        ahead_(std::max<Index>(4 * map.input_step, 64)) {
    for (Index i = 0; i < count_; ++i) {
      starts_[i] = map.filter(channels.begin + i);
      adjoin_ &= starts_[i] == starts_[0] + i;
    }
  }

  Vec operator()(Index offset) {
    if (adjoin_) return load_vec(source_ + starts_[0] + offset, count_);
    if (!held_.contains(offset)) hold(offset);
    return square_[offset - held_.begin];
  }

 private:
  void hold(Index offset) {
    const Index first = std::max<Index>(offset - behind_, 0);
    held_ = {first, first + lanes};
    Square rows;
    unrolled<lanes>([&](Index i) WINOPOOL_INLINE {
      prefetch_lines<1, Cache::l1>(reinterpret_cast<std::uintptr_t>(source_) +
                                   to_size(starts_[i] + first + ahead_) * sizeof(T));
      rows[i] = i < count_
                    ? load_vec(source_ + starts_[i] + first, std::min(lanes, size_ - starts_[i] - first))
                    : Vec(0);
    });
    transpose(rows);
    unrolled<lanes>([&](Index i) WINOPOOL_INLINE { square_[i] = rows[i]; });
  }

  Square square_;
  const T* source_;
  Index size_;
  Index count_;
  Index behind_;  ///< how far a square starts before the offset that it is for, if the taps run backwards
  Index ahead_;   ///< of the prefetch
  Array<Index, lanes> starts_{};
  Range held_;
  bool adjoin_ = true;
};

template <Element T>
void pack_panel(const T* source, const FilterMap& map, const Layer& layer, const Weights& weights,
                Index matrix, Index column) {
  const Panels panels = weights.direct_panels;
  const Index width = panels.width(column);
  const Volume kernel = layer.kernel();
  const Index inputs = layer.inputs;
  // The source is read in its own order: all inputs of a tap, or all taps of an input.
  const Index together = map.input_step == 1 ? inputs : 1;
  for (Index lane = 0; lane < width; lane += lanes) {
    const Index first = matrix * panels.columns + column + lane;
    FilterLanes<T> filters(source, map, {first, first + std::min(lanes, panels.columns - column - lane)});
    const Index count = std::min(lanes, width - lane);
    for (Index input = 0; input < inputs; input += together) {
      float* to = weights.direct_matrix(matrix) + panels.offset(column, input) + lane;
      for (Index z = 0; z < kernel[0]; ++z)
        for (Index y = 0; y < kernel[1]; ++y)
          for (Index x = 0; x < kernel[2]; ++x, to += inputs * width) {
            const Index offset = map.first_tap + z * map.tap_step[0] + y * map.tap_step[1] +
                                 x * map.tap_step[2] + input * map.input_step;
            for (Index i = 0; i < together; ++i) store_vec(to + i * width, filters(offset + i), count);
          }
    }
  }
}

/// Within a panel, a tap and a point are each one run of all inputs by columns, so the transform is
/// elementwise over those runs.
inline void pack_transformed(const Layer& layer, const Tile& tile, const Weights& weights, Index group,
                             Index column) {
  constexpr Index run = 64;
  constexpr Index line = max_points * run;
  Array<float, max_points * line> values;
  const Index size = layer.inputs * weights.direct_panels.width(column);
  const Index point_step = weights.point_panels.size();
  const float* const from = weights.direct_matrix(group) + weights.direct_panels.offset(column);
  for (Index number = 0; number < tile.pieces(); ++number) {
    const Piece3d piece = tile.piece(number);
    float* const to =
        weights.point_matrix(group, 0) + weights.point_panels.offset(column, number * layer.inputs);
    for (Index first = 0; first < size; first += run) {
      const Index count = std::min(run, size - first);
      if (piece.y.skipped + piece.x.skipped > 0) clear_floats(values.begin(), tile.y.taps * line);
      tile.for_each_tap(piece, [&](Index i, Index j, Index tap) WINOPOOL_INLINE {
        for_each_vector(count, [&](Index k, Index some) WINOPOOL_INLINE {
          store_vec(&values[i * line + j * run + k], load_vec(from + tap * size + first + k, some));
        });
      });
      const Lines rows{values.begin(), run, 0, line};
      transform_filter({rows, rows, tile.x.points(), {}, round_up(count, lanes), tile.y.taps}, tile.x.taps);
      // A packet may be narrower than a vector, and a last one must not overrun.
      const bool whole = count % lanes == 0;
      const Lines columns{values.begin(), line, run};
      transform_filter(
          {columns, whole ? Lines{to + first, tile.x.inputs() * point_step, point_step} : columns,
           tile.y.points(), tile.x.points(), round_up(count, lanes)},
          tile.y.taps);
      for (Index point = 0; !whole && point < tile.points(); ++point)
        std::copy_n(&values[point / tile.x.inputs() * line + point % tile.x.inputs() * run], count,
                    to + point * point_step + first);
    }
  }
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
inline void pack_filters(const Layer& layer, const std::optional<Tile>& tile, const FilterSource& filters,
                         Weights& weights, const Executor& executor) {
  const Index columns = weights.direct_panels.columns;
  const Index matrices = layer.all_outputs() / columns;
  const Index workers =
      useful_workers(real(weights.bytes) / lanes,
                     std::min<Index>(executor.workers(), matrices * ceil_div(columns, panel_width)));
  executor.run(workers, [&](int worker) {
    for_each_share(matrices, columns, panel_width, workers, worker, [&](Index matrix, Range some) {
      for (Index column = some.begin; column < some.end; column += panel_width) {
        filters.values.visit(
            [&](const auto* values) { pack_panel(values, filters.map, layer, weights, matrix, column); });
        if (tile && !weights.compact) pack_transformed(layer, *tile, weights, matrix, column);
      }
    });
  });
  const float* const direct = weights.direct_matrix(0);
  weights.finite = all_finite(direct, weights.direct_size(layer));
  for (Index i = 0, depth = weights.direct_panels.depth; weights.dots != nullptr && i < layer.outputs * depth;
       ++i)
    weights.dots[i] = direct[weights.direct_panels.offset(0, i % depth) + i / depth];
  if (!tile) return;
  std::fill_n(weights.channel_weights + layer.all_inputs(), lanes, 0.0F);
  for (Index group = 0; group < layer.groups; ++group) pack_guard(layer, *tile, weights, group);
}

inline void pack(const Layer& layer, const Plan& plan, const FilterSource& filters, const Values& bias,
                 Weights& weights, const Executor& executor) {
  pack_bias(bias, layer.all_outputs(), weights.bias);
  pack_slopes(layer.activation, layer.all_outputs(), weights.slopes);
  if (!layer.input_activation.slopes.empty())
    pack_slopes(layer.input_activation, layer.all_inputs(), weights.input_slopes);
  const bool narrow = (narrow_f16.gain > 0 || narrow_bf16.gain > 0) && plan.narrow;
  if (weights.precision == Precision::f32) {
    pack_filters(layer, plan.tile, filters, weights, executor);
    if (narrow) pack_pairs(layer, weights);
    return;
  }
  const Index size = weights.direct_size(layer);
  const Buffer buffer((size + lanes) * Index{sizeof(float)});
  Weights wide = weights;
  wide.precision = Precision::f32;
  wide.direct = buffer.data();
  if (narrow) clear_floats(wide.direct_matrix(0), size);  // for the rows that fill its last step
  pack_filters(layer, plan.tile, filters, wide, executor);
  if (narrow) prepare_narrow(layer, wide, weights);
  weights.finite = wide.finite;
  weights.visit_direct(
      0, [size, from = wide.direct_matrix(0)](auto* to) {  // exactly, as this type holds them
        for_each_vector(size, [=](Index i, Index count)
                                  WINOPOOL_INLINE { store_vec(to + i, load_vec(from + i, count), count); });
      });
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
