// The matrix product behind every convolution, on Eigen's packets. No other file uses Eigen::internal.
//
// The right-hand side is packed once, in panels of `panel_width` columns: [panel][depth][column]. The last
// panel may be narrower, by whole packets. The left-hand side is read where it lies, through offsets.
#pragma once

#include <span>
#include <utility>

#include "wino/gemm/lookahead.hpp"
#include "winopool/simd/lanes.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

namespace eigen = Eigen::internal;
using Packet = eigen::packet_traits<float>::type;
/// Not always `lanes`: Eigen uses SVE only on request.
inline constexpr Index packet_lanes = eigen::packet_traits<float>::size;
inline constexpr Index panel_width = isa.gemm_vectors * packet_lanes;
/// The most terms that the accumulators take before they restart and the parts are added. Each restart costs
/// about 40 cycles, but a panel's weights for this many terms must stay in L1.
inline constexpr Index max_terms = (32 << 10) / (panel_width * Index{sizeof(float)});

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

/// A left-hand side. Row i is the runs `data + rows[i] + runs[j]`, each `run_length` long, one after another.
struct Rows {
  const float* data;
  std::span<const Index> rows;
  std::span<const Index> runs;
  Index run_length;
};

/// For rows that are each one run.
inline constexpr Index one_run[] = {0};

/// A right-hand side that is not packed beforehand.
class WeightSource {
 public:
  /// Up to `max_terms` rows of the panel that starts at `column`, good until the next call.
  [[nodiscard]] virtual const float* panel(Index column, Range rows) const = 0;

 protected:
  ~WeightSource() = default;
};

/// One panel's weights for the terms between two restarts, and the rows that are still to be multiplied by
/// them.
struct Sweep {
  const float* inputs;
  std::span<const Index> runs;
  Index run_length;
  const float* weights;
  Index result_stride;
  bool accumulate;
  std::uintptr_t prefetch_step;
  Index lookahead_step;
  const std::uintptr_t* lookahead_end;
  // These move on with each register tile:
  const Index* rows;
  float* results;
  const std::uintptr_t* lookahead;
  std::uintptr_t prefetch;  ///< an address, which also moves by `prefetch_step` with each term
};

/// Into L2: in L1, these lines would push out the weights in use.
template <Index lines>
[[gnu::always_inline]] inline void prefetch_lines(std::uintptr_t address) {
  WINOPOOL_UNROLL
  for (Index line = 0; line < lines; ++line)
    __builtin_prefetch(reinterpret_cast<const char*>(address) + line * cache_line, 0, 2);
}

/// The sums of `rows` rows by `width` packets, in registers.
template <Index rows, Index width>
class RegisterTile {
 public:
  [[gnu::always_inline]] RegisterTile() {
    WINOPOOL_UNROLL
    for (Packet& sum : sums_) sum = eigen::pset1<Packet>(0);
  }

  /// Adds term k of each row.
  [[gnu::always_inline]] void add(const Array<const float*, rows>& inputs, Index k, const float* weights) {
    Packet w[to_size(width)];
    WINOPOOL_UNROLL
    for (Index j = 0; j < width; ++j) w[j] = eigen::ploadu<Packet>(weights + j * packet_lanes);
    WINOPOOL_UNROLL
    for (Index i = 0; i < rows * width; ++i)
      sums_[i] = eigen::pmadd(w[i % width], eigen::pset1<Packet>(inputs[i / width][k]), sums_[i]);
  }

  /// Returns the row after the last.
  template <bool accumulate>
  [[gnu::always_inline]] float* store(float* to, Index stride) const {
    WINOPOOL_UNROLL
    for (Index i = 0; i < rows * width; ++i) {
      float* const result = to + i % width * packet_lanes;
      eigen::pstoreu(result, accumulate ? eigen::padd(sums_[i], eigen::ploadu<Packet>(result)) : sums_[i]);
      if (i % width == width - 1) to += stride;
    }
    return to;
  }

 private:
  Packet sums_[to_size(rows * width)];
};

/// Multiplies the next `tiles` register tiles of a sweep.
template <Index rows, Index width>
void gemm_kernel(Sweep& sweep, Index tiles) {
  constexpr Index lines = ceil_div(width * Index{sizeof(Packet)}, cache_line);
  const Index length = sweep.run_length;
  if (length < 1) __builtin_unreachable();
  const std::uintptr_t prefetch_step = sweep.prefetch_step;
  std::uintptr_t prefetch = sweep.prefetch;
  const Index* offsets = sweep.rows;
  float* results = sweep.results;
  do {
    for (Index i = 0; sweep.lookahead != sweep.lookahead_end && i < sweep.lookahead_step; ++i)
      prefetch_lines<Lookahead::lines>(*sweep.lookahead++);
    RegisterTile<rows, width> tile;
    const float* weights = sweep.weights;
    const Index* run = sweep.runs.data();
    Array<const float*, rows> inputs;
    WINOPOOL_UNROLL
    for (Index row = 0; row < rows; ++row) inputs[row] = sweep.inputs + offsets[row];
    do {
      const Index end = *run + length;
#pragma GCC unroll 2
      for (Index k = *run; k != end; ++k, weights += width * packet_lanes, prefetch += prefetch_step) {
        tile.add(inputs, k, weights);
        prefetch_lines<lines>(prefetch);
      }
    } while (++run != std::to_address(sweep.runs.end()));
    results = sweep.accumulate ? tile.template store<true>(results, sweep.result_stride)
                               : tile.template store<false>(results, sweep.result_stride);
    offsets += rows;
  } while (--tiles > 0);
  sweep.rows = offsets;
  sweep.results = results;
  sweep.prefetch = prefetch;
}

inline constexpr auto gemm_kernels = []<Index... i>(std::integer_sequence<Index, i...>) {
  return Array<void (*)(Sweep&, Index), sizeof...(i)>{
      gemm_kernel<i % isa.gemm_rows + 1, i / isa.gemm_rows + 1>...};
}(std::make_integer_sequence<Index, Index{isa.gemm_rows} * isa.gemm_vectors>());

/// results = left * some columns of a packed matrix. Whole packets are written, so rows need room for that.
struct Product {
  Rows left = {};
  const float* weights = nullptr;
  Panels panels;
  Range columns;  ///< starts on a panel
  float* results = nullptr;
  Index result_stride = 0;
  Index terms = max_terms;              ///< between restarts: fewer make a smaller rounding error
  const float* next_weights = nullptr;  ///< what the caller reads next, to be prefetched
  std::span<const std::uintptr_t> lookahead = {};
  const WeightSource* source = nullptr;  ///< in place of `weights`, for rows that are each one run
};

inline void multiply(const Product& product) {
  const Rows& left = product.left;
  const Index rows = std::ssize(left.rows);
  if (rows == 0) return;
  // Even tiles, because a last tile of one or two rows could not fill the FMA pipelines.
  const Index tiles = ceil_div(rows, isa.gemm_rows);
  const Index short_tile = rows / tiles;
  const Index tall_tiles = rows % tiles;
  const Index runs = std::ssize(left.runs);
  const Index runs_at_once = runs == 1 ? 1 : std::max<Index>(product.terms / left.run_length, 1);

  Sweep sweep;
  if (product.source == nullptr)
    sweep.weights = product.weights + product.panels.offset(product.columns.begin);
  sweep.result_stride = product.result_stride;
  sweep.prefetch_step =
      to_size(ceil_div(panel_width * Index{sizeof(float)}, tiles));  // each tile takes a share
  sweep.lookahead = product.lookahead.data();
  sweep.lookahead_end = sweep.lookahead + product.lookahead.size();
  sweep.lookahead_step =
      product.lookahead.empty()
          ? 0
          : ceil_div(std::ssize(product.lookahead), tiles * ceil_div(product.columns.size(), panel_width) *
                                                        ceil_div(product.panels.depth, product.terms));
  for (Index column = product.columns.begin; column < product.columns.end; column += panel_width) {
    const Index width = product.panels.width(column);
    const Index done = column - product.columns.begin;
    const auto* const of_this_width = &gemm_kernels[(width / packet_lanes - 1) * isa.gemm_rows];
    sweep.accumulate = false;
    for (Index run = 0; run < runs; run += runs_at_once) {
      sweep.runs = left.runs.subspan(to_size(run), to_size(std::min(runs_at_once, runs - run)));
      for (Index k = 0; k < left.run_length; k += product.terms) {
        sweep.inputs = left.data + k;
        sweep.run_length = std::min(product.terms, left.run_length - k);
        if (product.source != nullptr)
          sweep.weights = product.source->panel(column, {k, k + sweep.run_length});
        sweep.rows = left.rows.data();
        sweep.results = product.results + done;
        const float* const following = sweep.weights + std::ssize(sweep.runs) * sweep.run_length * width;
        const bool last = column + panel_width >= product.columns.end && run + runs_at_once >= runs &&
                          k + product.terms >= left.run_length;
        sweep.prefetch = reinterpret_cast<std::uintptr_t>(
            last && product.next_weights != nullptr ? product.next_weights : following);
        if (tall_tiles > 0) of_this_width[short_tile](sweep, tall_tiles);
        of_this_width[short_tile - 1](sweep, tiles - tall_tiles);
        sweep.weights = following;
        sweep.accumulate = true;
      }
    }
  }
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
