// What the guard learns from the filters while they are packed.
#pragma once

#include "wino/plan/weights.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Calls `function(first column, count, weights)` for each vector of one row of a packed matrix.
template <class Float, class Function>
[[gnu::always_inline]] inline void for_each_in_row(Float* matrix, const Panels& panels, Index row,
                                                   const Function& function) {
  for (Index column = 0; column < panels.columns; column += panel_width)
    for_each_vector(std::min(panel_width, panels.columns - column),
                    [&](Index i, Index count) WINOPOOL_INLINE {
                      function(column + i, count, matrix + panels.offset(column, row) + i);
                    });
}

/// Weights for sizing pixels run from 1 to this, so no size underflows to 0, and even a pruned channel is
/// watched.
inline constexpr double channel_weight_range = 1 << 20;

/// Gives each channel its weight, and finds its zero taps. Returns the largest |weight|, or NaN if any is.
inline float weigh_channels(const Layer& layer, const Weights& weights, Index group) {
  const Panels& panels = weights.direct_panels;
  const std::span channels(weights.channel_weights + group * layer.inputs, to_size(layer.inputs));
  std::int32_t largest_bits = 0;
  for (Index input = 0; input < layer.inputs; ++input) {
    IntVec size(0);
    bool zero_taps = false;
    for_each_in_row(weights.direct_matrix(group), panels, input,
                    [&](Index column, Index count, const float* tap) WINOPOOL_INLINE {
                      const Index tap_step = layer.inputs * panels.width(column / panel_width * panel_width);
                      IntVec least(std::numeric_limits<std::int32_t>::max());
                      IntVec most(0);
                      for (Index row = 0; row < panels.depth; row += layer.inputs, tap += tap_step) {
                        least = xsimd::min(least, magnitude_bits(load_vec(tap, count)));
                        most = xsimd::max(most, magnitude_bits(load_vec(tap, count)));
                      }
                      size = xsimd::max(size, most);
                      zero_taps |= xsimd::any((least == IntVec(0)) & (most != IntVec(0)));
                    });
    channels[to_size(input)] = std::bit_cast<float>(largest_lane(size));
    weights.profile(group).zero_taps[input] = zero_taps ? 1 : 0;
    largest_bits = std::max(largest_bits, largest_lane(size));
  }
  const auto largest = std::bit_cast<float>(largest_bits);
  for (float& weight : channels)
    weight =
        static_cast<float>(std::max(1.0, double{weight} / largest * channel_weight_range));  // 1 for a NaN
  return largest;
}

/// The largest size that cannot overflow in the transforms or in a sum of `terms` products.
inline float size_limit(float largest_weight, Index terms) {
  constexpr double safe = 1e33;  // the largest float, less the gain of a transform
  constexpr double filter_gain = 1e3;
  if (!(largest_weight < safe)) return GuardLimits::no_size;
  return static_cast<float>(safe /
                            std::max(1.0, largest_weight / channel_weight_range * filter_gain * real(terms)));
}

/// Sums the squares of one piece's taps into a row of the shares.
inline void square_taps(const Layer& layer, const Tile& tile, const Weights& weights, Index group, Index row,
                        float unit) {
  const Piece3d piece = tile.piece(row / layer.inputs);
  const Panels& panels = weights.direct_panels;
  const auto square = [&, input = row % layer.inputs](Index column, Index count, float* to) WINOPOOL_INLINE {
    const Index panel = column / panel_width * panel_width;
    const float* const first = weights.direct_matrix(group) + panels.offset(panel, input) + (column - panel);
    Vec sum(0);
    tile.for_each_tap(piece, [&](Index, Index, Index tap) WINOPOOL_INLINE {
      const Vec weight = load_vec(first + tap * layer.inputs * panels.width(panel), count) * unit;
      sum = xsimd::fma(weight, weight, sum);
    });
    store_vec(to, sum, count);
  };
  for_each_in_row(weights.profile(group).shares, weights.point_panels, row, square);
}

/// Makes each filter's shares add up to 1, and bounds each row's. Filters of zeros are left out.
inline void normalise_shares(const FilterProfile& profile, const Panels& panels) {
  std::fill_n(profile.least_share, panels.depth, 1.0F);
  std::fill_n(profile.most_share, panels.depth, 0.0F);
  for (Index column = 0; column < panels.columns; column += panel_width) {
    const Index width = panels.width(column);
    float* const panel = profile.shares + panels.offset(column);
    Array<float, panel_width + lanes> totals{};
    for (Index row = 0; row < panels.depth; ++row)
      for_each_vector(width, [&](Index i, Index count) WINOPOOL_INLINE {
        store_vec(&totals[i], load_vec(&totals[i]) + load_vec(panel + row * width + i, count));
      });
    for (Index row = 0; row < panels.depth; ++row) {
      Vec least(profile.least_share[row]);
      Vec most(profile.most_share[row]);
      for_each_vector(width, [&](Index i, Index count) WINOPOOL_INLINE {
        const auto reads = load_vec(&totals[i]) > Vec(0);
        const Vec share = xsimd::select(
            reads, quotient(load_vec(panel + row * width + i, count), load_vec(&totals[i])), Vec(0));
        store_vec(panel + row * width + i, share, count);
        least = xsimd::select(reads, xsimd::min(least, share), least);
        most = xsimd::max(most, share);
      });
      profile.least_share[row] = std::bit_cast<float>(-largest_lane(IntVec(0) - magnitude_bits(least)));
      profile.most_share[row] = std::bit_cast<float>(largest_lane(magnitude_bits(most)));
    }
  }
}

inline void pack_guard(const Layer& layer, const Tile& tile, const Weights& weights, Index group) {
  const FilterProfile profile = weights.profile(group);
  const float largest = weigh_channels(layer, weights, group);
  GuardLimits& limits = weights.limits[group] = {size_limit(largest, weights.point_panels.depth), false};
  std::fill_n(profile.shares, weights.point_panels.size(), 0.0F);
  for (Index row = 0; row < weights.point_panels.depth; ++row) {
    profile.scales[row] = weights.channel_weights[group * layer.inputs + row % layer.inputs];
    const double unit = std::min(1e38, channel_weight_range / profile.scales[row] / largest);
    square_taps(layer, tile, weights, group, row, static_cast<float>(unit));
    profile.zero_taps[row] = profile.zero_taps[row % layer.inputs];
    limits.zero_taps |= profile.zero_taps[row] != 0;
  }
  normalise_shares(profile, weights.point_panels);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
