// The squared weights by which the guard's second vote asks each filter.
#pragma once

#include "wino/gemm/sources.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Weights for sizing pixels run from 1 to this, so no size underflows to 0, and even a pruned channel is
/// watched.
inline constexpr double channel_weight_range = 1 << 20;

/// For each piece, input and filter: the sum of its taps' squares, over the square of the input's scale.
class SquaredTaps final : public WeightSource {
 public:
  SquaredTaps(const Layer& layer, const Tile& tile, const Weights& weights, Index group)
      : inputs_(layer.inputs), tile_(tile), weights_(weights), group_(group) {}

  void fill(Index column, Range rows, float* to) const override {
    const Panels& panels = weights_.direct_panels;
    const float* const scales = weights_.profile(group_).scales;
    const double range = channel_weight_range / weights_.limits[group_].largest_weight;
    Piece3d piece{};
    for (Index row = rows.begin, input = row % inputs_; row < rows.end; ++row, to += panels.width(column)) {
      if (row == rows.begin || input == 0) piece = tile_.piece(row / inputs_);
      const double unit = std::min(1e38, range / scales[row]);
      TapSum sum;
      tile_.for_each_tap(piece, [&](Index, Index, Index tap) {
        sum.add(panels.offset(column, tap * inputs_ + input), unit);
      });
      sum.write<true>(weights_, group_, to, panels.width(column));
      input = input + 1 < inputs_ ? input + 1 : 0;
    }
  }

 private:
  Index inputs_;
  const Tile& tile_;
  const Weights& weights_;
  Index group_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
