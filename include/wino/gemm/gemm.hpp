// The matrix product behind every convolution. The left-hand side is read where it lies, through offsets. The
// right-hand side is packed, or comes from a source. The sums go to scratch, or finished into a tensor.
#pragma once

#include "wino/gemm/kernel.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// A left-hand side. Row i is the runs `data + rows[i] + runs[j]`, each `run_length` long, one after another.
struct Rows {
  const float* data;
  std::span<const Index> rows;
  std::span<const Index> runs;
  Index run_length;
};

/// For rows that are each one run.
inline constexpr Index one_run[] = {0};

/// results = left * some columns of a matrix. Whole packets are written, so rows need room for that.
struct Product {
  Rows left = {};
  const float* weights = nullptr;
  Panels panels;
  Range columns;  ///< starts on a panel
  float* results = nullptr;
  Index result_stride = 0;
  Index terms = max_terms;             ///< between restarts: fewer make a smaller rounding error
  const void* next_weights = nullptr;  ///< what the caller reads next, to be prefetched
  std::span<const std::uintptr_t> lookahead = {};
  const WeightSource* source = nullptr;      ///< in place of `weights`
  float* room = nullptr;                     ///< for the source
  const Destination* destination = nullptr;  ///< with it, `results` holds only unfinished sums
  Index first_row = 0;                       ///< of the weights, if the rows have fewer terms than the panels
  Index done = 0;  ///< columns before `columns` that `results` and the destination start with

  bool accumulate = false;  ///< whether `results` holds the sums of earlier terms

  /// Some rows of `count` panels, and the step from one panel to the next.
  [[nodiscard]] std::pair<const float*, Index> fetch(Index column, Range rows, Index count = 1) const {
    if (source == nullptr) return {weights + panels.offset(column, rows.begin), panels.depth * panel_width};
    for (Index i = 0; i < count; ++i)
      source->fill(column + i * panel_width, rows, room + i * rows.size() * panel_width);
    return {room, rows.size() * panel_width};
  }

  /// The address to prefetch for a row of a panel, which may be past the last of `columns`.
  [[nodiscard]] std::uintptr_t ahead(Index column, Index row) const {
    const void* place = next_weights;
    if (column < columns.end || (place == nullptr && column < panels.columns))
      place = source != nullptr ? source->place(column, row) : weights + panels.offset(column, row);
    return reinterpret_cast<std::uintptr_t>(place != nullptr ? place : results);  // which is cached already
  }

  void skip_columns(Index count) {
    columns.begin += count;
    done += count;
  }
};

/// Calls `function(runs, start, length, is_last)` for the terms between each two restarts: some whole runs,
/// or a part of one.
template <class Function>
[[gnu::always_inline]] inline void for_each_stint(const Rows& left, Index terms, const Function& function) {
  const Index runs = std::ssize(left.runs);
  const Index runs_at_once = runs == 1 ? 1 : std::max<Index>(terms / left.run_length, 1);
  for (Index run = 0; run < runs; run += runs_at_once)
    for (Index k = 0; k < left.run_length; k += terms)
      function(left.runs.subspan(to_size(run), to_size(std::min(runs_at_once, runs - run))), k,
               std::min(terms, left.run_length - k),
               run + runs_at_once >= runs && k + terms >= left.run_length);
}

/// What stays the same throughout a product that takes about this many register tiles for each `terms` terms.
inline Sweep start_sweep(const Product& product, Index tiles, Index terms) {
  Sweep sweep;
  sweep.rows = product.left.rows.data();
  sweep.result_stride = product.result_stride;
  sweep.lookahead = product.lookahead.data();
  sweep.lookahead_end = sweep.lookahead + product.lookahead.size();
  sweep.lookahead_step = product.lookahead.empty() ? 0
                                                   : ceil_div(std::ssize(product.lookahead),
                                                              tiles * ceil_div(product.panels.depth, terms));
  return sweep;
}

template <class Arithmetic = F32Arithmetic>
void multiply(const Product& product) {
  const Index rows = std::ssize(product.left.rows);
  if (rows == 0) return;
  const Index first_width = product.panels.width(product.columns.begin);
  // Even tiles, because a last tile of one or two rows could not fill the FMA pipelines.
  Index tiles = ceil_div(rows, Arithmetic::rows(first_width / packet_lanes));
  Index short_tile = rows / tiles;

  Sweep sweep = start_sweep(product, tiles * ceil_div(product.columns.size(), panel_width), product.terms);
  sweep.prefetch_step =
      to_size(ceil_div(first_width * Index{sizeof(float)}, tiles));  // each tile takes a share
  for (Index column = product.columns.begin; column < product.columns.end; column += panel_width) {
    const Index width = product.panels.width(column);
    if (width != first_width) {
      tiles = ceil_div(rows, Arithmetic::rows(width / packet_lanes));
      short_tile = rows / tiles;
    }
    const Index tall_tiles = rows - tiles * short_tile;
    const auto* const of_this_width = &gemm_kernels<Arithmetic>[(width / packet_lanes - 1) * most_tile_rows];
    sweep.column = product.done + column - product.columns.begin;
    sweep.tail = std::min(product.columns.end - column, width) - (width - packet_lanes);
    sweep.results = product.results + sweep.column;
    sweep.accumulate = product.accumulate;
    Index row = product.first_row;
    const auto stint = [&](std::span<const Index> runs, Index k, Index length, bool is_last) WINOPOOL_INLINE {
      const Range terms{row, row + std::ssize(runs) * length};
      row = terms.end;
      sweep.weights = product.fetch(column, terms).first;
      sweep.inputs = product.left.data + k * Arithmetic::pixels;
      sweep.runs = runs;
      sweep.run_length = length;
      sweep.destination = is_last ? product.destination : nullptr;
      sweep.row = 0;
      sweep.prefetch =
          is_last ? product.ahead(column + panel_width, product.first_row) : product.ahead(column, row);
      if (tall_tiles > 0) of_this_width[short_tile](sweep, tall_tiles);
      of_this_width[short_tile - 1](sweep, tiles - tall_tiles);
      sweep.accumulate = true;
    };
    for_each_stint(product.left, product.terms, stint);
  }
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
