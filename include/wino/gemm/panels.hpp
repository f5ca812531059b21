// The right-hand side of a matrix product, in panels of `panel_width` columns: [panel][depth][column]. The
// last panel may be narrower, by whole packets.
#pragma once

#include "winopool/simd/zeros.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

namespace eigen = Eigen::internal;
using Packet = eigen::packet_traits<float>::type;
/// Not always `lanes`: Eigen uses SVE only on request.
inline constexpr Index packet_lanes = eigen::packet_traits<float>::size;
inline constexpr Index panel_width = isa.gemm_vectors * packet_lanes;
/// The most terms that the accumulators take before they restart and the parts are added. Each restart costs
/// about 40 cycles, but a panel's weights for this many terms must stay in L1.
inline constexpr Index max_terms = (32 << 10) / (panel_width * Index{sizeof(float)});

/// The rows of a register tile that is this many packets wide. Narrow ones are taller, to fill the FMA
/// pipelines, as far as there are registers for the rows' addresses.
inline constexpr Index most_tile_rows = 8;
constexpr Index tile_rows(Index packets) {
  return 2 * packets <= isa.gemm_vectors ? most_tile_rows : isa.gemm_rows;
}

/// Where the values of a packed right-hand side lie.
struct Panels {
  Index depth;
  Index columns;

  [[nodiscard]] Index padded_columns() const { return round_up(columns, packet_lanes); }
  [[nodiscard]] Index size() const { return depth * padded_columns(); }
  /// These take the first column of a panel.
  [[nodiscard]] Index width(Index column) const { return std::min(panel_width, padded_columns() - column); }
  [[nodiscard]] Index offset(Index column, Index row = 0) const {
    return column * depth + row * width(column);
  }
};

/// The output channels that are multiplied and then stored, while their sums are still in L1.
inline constexpr Index slice_width = std::max<Index>(64, panel_width);

/// The columns and the terms that the skipping kernel takes at once.
inline constexpr Index skipping_width = skipping.panels * panel_width;
inline constexpr Index mask_terms = 64;

/// That kernel's time over the dense one's, when this share of the inputs is not 0, in runs of this length.
inline double skipping_cost(double density, Index run_length, Index columns) {
  constexpr double narrow_cost = 1.2;  // of rows that go in pairs
  if (2 * columns < skipping_width || run_length < mask_terms / 4)
    return std::numeric_limits<double>::infinity();
  return skipping.term_cost * density * (columns < skipping_width ? narrow_cost : 1) +
         skipping.mask_cost / real(std::min(run_length, mask_terms));
}

/// A right-hand side that is not packed as f32.
class WeightSource {
 public:
  /// Writes some rows of the panel that starts at `column`.
  virtual void fill(Index column, Range rows, float* to) const = 0;
  /// What to prefetch for the rows from this one on, or null.
  [[nodiscard]] virtual const void* place(Index /*column*/, Index /*row*/) const { return nullptr; }

 protected:
  ~WeightSource() = default;
};

/// Floats enough for what any kernel takes from a source at once.
inline constexpr Index source_room = std::max(max_terms * panel_width, mask_terms* skipping_width);

}  // namespace winopool::detail::inline WINOPOOL_ISA
