// A model of Winograd's rounding error, by which the planner keeps it under 1e-5.
#pragma once

#include <algorithm>
#include <cmath>

#include "wino/plan/plan.hpp"

namespace winopool::detail {

/// Half the bound, because the few outputs of a small map scatter widely around the model.
inline constexpr double max_modelled_error = 5e-6;

inline constexpr double one_rounding = 1.8e-8;
inline constexpr double transform_roundings = 20;

/// The relative L2 error of a tile in f32, on normal data. Each addition to a running sum rounds once, and
/// the transforms add some more. Measured errors are 0.8 to 1.2 times this.
inline double modelled_error(const Tile& tile, Index inputs) {
  const Index terms = tile.pieces() * inputs;
  const double roundings =
      real(std::min(terms, tile.terms)) + real(terms) / real(tile.terms) + transform_roundings;
  return one_rounding * std::sqrt(roundings) * error_gain(tile.y.outputs, tile.y.taps) *
         error_gain(tile.x.outputs, tile.x.taps);
}

/// On a map smaller than the kernel, the taps that always meet padding add to the error but not to the
/// answer.
inline bool stays_accurate(const Tile& tile, Index inputs, const Axes& axes) {
  const auto dilution = [](const Axis& axis) {
    return std::max(1.0, real(axis.kernel) / real(ceil_div(axis.input, axis.dilation)));
  };
  const double factor = dilution(axes[1]) * dilution(axes[2]);
  return factor == 1 || modelled_error(tile, inputs) * std::sqrt(factor) <= max_modelled_error;
}

}  // namespace winopool::detail
