// Packs a direct layer for 16-bit arithmetic, and finds the inputs for which that is safe.
#pragma once

#include <bit>
#include <cmath>

#include "wino/plan/weights.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Calls `function(weight)` for each weight of an output channel, in f32 panels.
template <class Function>
void for_each_weight(const Weights& wide, Index channel, const Function& function) {
  const Panels& panels = wide.direct_panels;
  const Index column = channel % panels.columns;
  const Index panel = column & -panel_width;
  float* weight = wide.direct_matrix(channel / panels.columns) + panels.offset(panel) + (column - panel);
  for (Index row = 0; row < panels.depth; ++row, weight += panels.width(panel)) function(*weight);
}

/// The power of two that brings a filter's norm to about 8. Its f16 sums then stay clear of both ends of the
/// range, for inputs from 1e-3 to 1e3.
inline float f16_scale(const Weights& wide, Index channel) {
  double squares = 0;
  for_each_weight(wide, channel,
                  [&](double weight) { squares += std::isfinite(weight) ? weight * weight : 0; });
  return squares == 0 ? 1 : std::ldexp(1.0F, std::clamp(std::ilogb(std::sqrt(squares)) - 3, -126, 127));
}

/// No weight becomes 0, as an infinite input would turn it into a NaN.
inline f16 scaled_weight(float weight, float scale) {
  constexpr float least = 0x1p-24F;
  return f16(weight == 0 ? weight : std::copysign(std::max(std::abs(weight / scale), least), weight));
}

inline void put_in_pair(float* word, Index channel, f16 value) {
  std::memcpy(reinterpret_cast<std::byte*>(word) + channel % 2 * 2, &value, sizeof value);
}

/// Finds the scales. If the layer can finish in f16, its bias is rounded in f32 too, so that both ways agree.
inline void choose_scales(const Layer& layer, const Weights& wide, NarrowWeights& narrow) {
  const Index channels = layer.all_outputs();
  std::fill_n(narrow.scales, channels + panel_width + lanes, 1.0F);
  clear_floats(narrow.scale_pairs, channels / 2 + lanes);
  clear_floats(narrow.bias_pairs, channels / 2 + lanes);
  narrow.usable = narrow.finishes_in_f16 = wide.finite;
  narrow.least = std::bit_cast<std::uint16_t>(f16(0x1p-10F));  // for the largest input of a window
  for (Index channel = 0; channel < channels; ++channel) {
    // A filter too small for any scale that f16 holds gives outputs too small for it.
    const float scale = narrow.scales[channel] = std::max(f16_scale(wide, channel), 0x1p-24F);
    put_in_pair(narrow.scale_pairs + channel / 2, channel, f16(scale));
    put_in_pair(narrow.bias_pairs + channel / 2, channel, f16(wide.bias[channel]));
    narrow.finishes_in_f16 &= scale <= 0x1p15F && std::abs(wide.bias[channel]) <= 0x1p15F;
  }
  for (Index channel = 0; narrow.finishes_in_f16 && channel < channels; ++channel)
    wide.bias[channel] = static_cast<float>(f16(wide.bias[channel]));
}

/// The bf16 instructions flush subnormal factors and sums to 0, and may overflow in another order than f32.
/// Neither happens while every product lies in this range, which leaves room for its last bit and for the
/// sum.
inline void bound_for_bf16(const Layer& layer, const Weights& wide, NarrowWeights& narrow) {
  const double least_product = 0x1p-110;
  const double most_product = 0x1p126 / real(wide.direct_panels.depth);
  constexpr double usual_range = 0x1p30;  // of inputs. Weights that would turn those away stay with f32.
  constexpr double least_normal = std::numeric_limits<float>::min();
  double least = 1;
  double most = 1;
  for (const float weight : std::span(wide.direct_matrix(0), to_size(wide.direct_size(layer)))) {
    least = weight == 0 ? least : std::min<double>(least, std::abs(weight));
    most = std::max<double>(most, std::abs(weight));
  }
  narrow.usable = wide.finite && least_product / least < 1 / usual_range && most_product / most > usual_range;
  if (!narrow.usable) return;
  narrow.least =
      std::bit_cast<std::uint16_t>(bf16(static_cast<float>(std::max(least_product / least, least_normal))));
  narrow.most = std::bit_cast<std::uint16_t>(bf16(static_cast<float>(most_product / most)));
}

/// Puts each `interleave` terms of a column side by side.
inline void interleave_terms(const Layer& layer, const Weights& wide, Index interleave) {
  const Panels& panels = wide.direct_panels;
  Array<float, 4 * panel_width> rows;
  for (Index group = 0; group < layer.groups; ++group) {
    for (Index column = 0; column < panels.columns; column += panel_width) {
      const Index width = panels.width(column);
      for (Index row = 0; row < panels.depth; row += interleave) {
        float* const place = wide.direct_matrix(group) + panels.offset(column, row);
        std::copy_n(place, interleave * width, rows.begin());
        for (Index term = 0; term < interleave; ++term)
          for (Index i = 0; i < width; ++i) place[i * interleave + term] = rows[term * width + i];
      }
    }
  }
}

/// A depthwise layer keeps its f32 filters as well.
inline void pack_pairs(const Layer& layer, Weights& weights) {
  const Panels panels = weights.pair_panels();
  NarrowWeights& narrow = weights.narrow;
  choose_scales(layer, weights, narrow);
  clear_floats(narrow.filter_pairs, panels.size() + lanes);
  for (Index channel = 0; channel < layer.groups; ++channel) {
    const Index panel = channel / 2 & -panel_width;
    Index tap = 0;
    for_each_weight(weights, channel, [&](float weight) {
      put_in_pair(narrow.filter_pairs + panels.offset(panel, tap++) + (channel / 2 - panel), channel,
                  scaled_weight(weight, narrow.scales[channel]));
    });
  }
}

/// Changes the f32 filters into what `weights` is to keep in 16 bits.
inline void prepare_narrow(const Layer& layer, const Weights& wide, Weights& weights) {
  NarrowWeights& narrow = weights.narrow;
  if (weights.precision == Precision::bf16) {
    bound_for_bf16(layer, wide, narrow);
    return interleave_terms(layer, wide, narrow.interleave);
  }
  choose_scales(layer, wide, narrow);
  for (Index channel = 0; channel < layer.all_outputs(); ++channel)
    for_each_weight(wide, channel, [&](float& weight) {
      weight = static_cast<float>(scaled_weight(weight, narrow.scales[channel]));
    });
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
