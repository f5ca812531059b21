// The inputs of a layer whose lanes run along the rows. They are copied into sheets: planes of one channel,
// in which neighbouring outputs read neighbouring pixels. A stride makes a sheet for each lattice of pixels.
#pragma once

#include <numeric>

#include "wino/plan/job.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

struct SheetAxis {
  Index period;  ///< taps t and t + period read the same sheet...
  Index shift;   ///< ...this many slots apart
  Index sheets;
  Index slots;

  SheetAxis(const Axis& axis, Index outputs) {
    const Index common = std::gcd(axis.stride, axis.dilation);
    shift = axis.dilation / common;
    period = shift > outputs ? axis.kernel : axis.stride / common;  // no sheet holds gaps
    sheets = std::min(axis.kernel, period);
    slots = outputs + (axis.kernel - 1) / period * shift;
  }
};

/// For one plane of a box. The sheets lie by tap along z, sheet along y, sheet along x, and channel.
struct Sheets {
  SheetAxis y, x;
  Index count;      ///< for each channel
  Index floats;     ///< of each
  Index positions;  ///< from the first output to the last. Those between two rows are computed in vain.

  Sheets(const Axes& axes, Index rows, Index columns)
      : y(axes[1], rows),
        x(axes[2], columns),
        count(axes[0].kernel * y.sheets * x.sheets),
        floats(spread(round_up(capped_product(y.slots, x.slots), lanes))),
        positions((rows - 1) * x.slots + columns) {}
};

/// The register tile: up to this many output channels, by some vectors of positions.
inline constexpr Index sheet_outputs = 4;
constexpr Index sheet_vectors(Index outputs) {
  return std::min<Index>(8, Index{isa.gemm_rows} * isa.gemm_vectors / outputs);
}

/// Whether some channels of a tensor reach their sheets by a transposition. A few are gathered one by one.
inline bool transposes(const Job& job, Index channels) { return job.layout == nhwc && channels > 3; }

/// Whether a layer can go along its rows. Its sums never restart, and all its weights are read for each tile.
inline bool can_go_along_rows(const Job& job) {
  constexpr Index most_terms = 1 << 12;
  constexpr Index most_weights = 1 << 16;
  const Layer& layer = job.layer;
  return (job.layout == nchw || layer.outputs < lanes) && layer.taps() * layer.inputs <= most_terms &&
         layer.taps() * layer.inputs * layer.outputs <= most_weights;
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
