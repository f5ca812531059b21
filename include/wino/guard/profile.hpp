// What the guard learns from the filters while they are packed.
#pragma once

#include "wino/guard/squares.hpp"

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

/// Makes each filter's shares in one panel add up to 1, and widens each row's bounds to hold them. Filters of
/// zeros are left out. Shares that are not kept are made twice, a row at a time.
inline void share_out(const SquaredTaps& squares, const FilterProfile& profile, const Panels& panels,
                      Index column) {
  const Index width = panels.width(column);
  const bool kept = profile.shares != nullptr;
  Array<float, panel_width> passing;
  const auto row_of = [&](Index row) {
    if (kept) return profile.shares + panels.offset(column, row);
    squares.fill(column, {row, row + 1}, passing.begin());
    return passing.begin();
  };
  if (kept) squares.fill(column, {0, panels.depth}, row_of(0));
  Array<float, panel_width + lanes> totals{};
  for (Index row = 0; row < panels.depth; ++row)
    for_each_vector(width, [&, shares = row_of(row)](Index i, Index count) WINOPOOL_INLINE {
      store_vec(&totals[i], load_vec(&totals[i]) + load_vec(shares + i, count));
    });
  for (Index row = 0; row < panels.depth; ++row) {
    Vec least(profile.least_share[row]);
    Vec most(profile.most_share[row]);
    for_each_vector(width, [&, shares = row_of(row)](Index i, Index count) WINOPOOL_INLINE {
      const auto reads = load_vec(&totals[i]) > Vec(0);
      const Vec share =
          xsimd::select(reads, quotient(load_vec(shares + i, count), load_vec(&totals[i])), Vec(0));
      store_vec(shares + i, share, count);
      least = xsimd::select(reads, xsimd::min(least, share), least);
      most = xsimd::max(most, share);
    });
    profile.least_share[row] = std::bit_cast<float>(-largest_lane(IntVec(0) - magnitude_bits(least)));
    profile.most_share[row] = std::bit_cast<float>(largest_lane(magnitude_bits(most)));
  }
}

inline void pack_guard(const Layer& layer, const Tile& tile, const Weights& weights, Index group) {
  const FilterProfile profile = weights.profile(group);
  const Panels& panels = weights.point_panels;
  const float largest = weigh_channels(layer, weights, group);
  GuardLimits& limits = weights.limits[group] = {size_limit(largest, panels.depth), largest, false};
  // Bounds that say nothing leave more tiles in doubt, which costs less than finding them for one call.
  const bool bounded = !(layer.packs_each_call && weights.compact);
  for (Index row = 0; row < panels.depth; ++row) {
    profile.scales[row] = weights.channel_weights[group * layer.inputs + row % layer.inputs];
    profile.zero_taps[row] = profile.zero_taps[row % layer.inputs];
    profile.least_share[row] = bounded ? 1 : 0;
    profile.most_share[row] = bounded ? 0 : 1;
    limits.zero_taps |= profile.zero_taps[row] != 0;
  }
  for (Index column = 0; bounded && column < panels.columns; column += panel_width)
    share_out({layer, tile, weights, group}, profile, panels, column);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
