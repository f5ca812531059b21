// The same product, without the terms whose input is 0, as a ReLU leaves half of them (the idea is
// SparseTrain's: Gong and others, PACT 2020). With finite weights such a term is exactly 0, and the others
// are added in the same order with the same restarts, so the results are equal. Both read one packing.
//
// A row takes several panels at once and walks the set bits of a mask: one broadcast for each, and an FMA
// from memory for each packet. Terms go 64 at a time, so that their weights stay in L1.
#pragma once

#include <bit>
#include <tuple>

#include "wino/gemm/gemm.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Up to `mask_terms` terms of a stint.
struct Leg {
  Index rows;
  Index panel_step = 0;
  Index prefetch_panel_bytes;
  float* paused;  ///< room for `skipping_width` sums of each row
  bool resumes = false;
  bool pauses = false;
};

/// Rows with few panels go in pairs, as their sums alone could not hide an FMA's latency.
template <Index rows, Index panels>
void skipping_kernel(Sweep& sweep, const Leg leg) {
  constexpr Index width = panels * isa.gemm_vectors;
  const float* const weights = sweep.weights;
  const Index terms = sweep.run_length;
  // Each turn prefetches a share of one panel's next weights, a little with each term, since a burst would
  // hold up the loads. The step is for rows that are half zeros.
  const Index share =
      ceil_div(terms * panel_width * Index{sizeof(float)}, std::max<Index>(leg.rows / rows / panels, 1));
  const auto prefetch_step = to_size(ceil_div(2 * share, terms * rows));
  const auto input = [&](Index row)
                         WINOPOOL_INLINE { return sweep.inputs + sweep.rows[std::min(row, leg.rows - 1)]; };
  Array<std::uint64_t, rows> next;
  unrolled<rows>([&](Index i) WINOPOOL_INLINE { next[i] = nonzero_bits(input(i), terms); });
  for (Index row = 0; row < leg.rows; row += rows) {
    sweep.look_ahead();
    const Index turn = row / rows;
    std::uintptr_t ahead =
        sweep.prefetch + to_size(turn % panels * leg.prefetch_panel_bytes + turn / panels * share);
    Array<std::uint64_t, rows> masks = next;
    Array<const float*, rows> inputs;
    unrolled<rows>([&](Index i) WINOPOOL_INLINE {
      inputs[i] = input(row + i);
      next[i] = nonzero_bits(input(row + rows + i), terms);
    });
    RegisterTile<rows, width> tile;
    float* const paused = leg.paused + row * panels * panel_width;
    if (leg.resumes) tile.resume(paused);
    const auto take = [&](Index i) WINOPOOL_INLINE {
      const Index k = std::countr_zero(masks[i]);
      tile.add(i, inputs[i][k], weights + k * panel_width, leg.panel_step);
      prefetch_lines<1, Cache::l2>(std::exchange(ahead, ahead + prefetch_step));
      masks[i] &= masks[i] - 1;
    };
    if constexpr (rows == 2)
      while (masks[0] != 0 && masks[1] != 0) unrolled<rows>(take);
    unrolled<rows>([&](Index i) WINOPOOL_INLINE {
      while (masks[i] != 0) take(i);
    });
    if (leg.pauses) {
      tile.pause(paused);
    } else {
      tile.store(sweep, row);
    }
  }
}

inline bool all_finite(const float* values, Index size) {
  Vec largest(0);
  for_each_vector(size, [&](Index i, Index count) WINOPOOL_INLINE {
    largest = larger_size(largest, xsimd::abs(load_vec(values + i, count)));
  });
  return xsimd::all(largest < Vec(std::numeric_limits<float>::infinity()));
}

/// Whether a sample of the rows has enough zeros, for a product with this many columns. `extra` is
/// any other cost of skipping, as a share of the dense time.
inline bool worth_skipping(const Rows& left, Index columns, double extra = 0) {
  constexpr Index samples = 12;
  if (skipping_cost(0, left.run_length, columns) >= 1) return false;
  const Index terms = std::min(left.run_length, mask_terms);
  Index nonzeros = 0;
  for (Index i = 0; i < samples; ++i) {
    const Index row = (2 * i + 1) * std::ssize(left.rows) / (2 * samples);
    const Index run = i * 5 % samples * std::ssize(left.runs) / samples;
    const Index k = i * 7 % samples * (left.run_length - terms) / (samples - 1);
    nonzeros +=
        std::popcount(nonzero_bits(left.data + left.rows[to_size(row)] + left.runs[to_size(run)] + k, terms));
  }
  constexpr double margin = 0.97;  // for the error of the sample
  return skipping_cost(real(nonzeros) / real(samples * terms), left.run_length, columns) + extra < margin;
}

/// The first `width` columns of a product, which are `skipping_width` or half of that.
inline void skip_zeros(const Product& product, Index width, float* paused) {
  const Index column = product.columns.begin;
  const Index rows = std::ssize(product.left.rows);
  const auto kernel =
      width == skipping_width ? skipping_kernel<1, skipping.panels> : skipping_kernel<2, skipping.panels / 2>;
  const Index element_bytes = product.source != nullptr ? 2 : 4;  // a direct layer's source holds 16 bits
  Leg leg{.rows = rows,
          .prefetch_panel_bytes = product.panels.depth * panel_width * element_bytes,
          .paused = paused};
  Sweep sweep = start_sweep(product, ceil_div(rows * width, skipping_width), mask_terms);
  sweep.results = product.results;
  sweep.column = 0;
  sweep.tail = std::min(product.columns.size(), width) - (width - packet_lanes);
  sweep.accumulate = product.accumulate;
  Index row = 0;
  const auto stint = [&](std::span<const Index> runs, Index start, Index length, bool is_last) {
    sweep.destination = is_last ? product.destination : nullptr;
    leg.resumes = false;
    for (const Index& run : runs) {
      for (Index k = 0; k < length; k += mask_terms) {
        sweep.inputs = product.left.data + run + start + k;
        sweep.run_length = std::min(mask_terms, length - k);
        std::tie(sweep.weights, leg.panel_step) =
            product.fetch(column, {row, row + sweep.run_length}, width / panel_width);
        row += sweep.run_length;
        leg.pauses = &run != &runs.back() || k + mask_terms < length;
        sweep.prefetch =
            is_last && !leg.pauses ? product.ahead(column + width, 0) : product.ahead(column, row);
        kernel(sweep, leg);
        leg.resumes = true;
      }
    }
    sweep.accumulate = true;
  };
  for_each_stint(product.left, product.terms, stint);
}

/// For up to `skipping_width` columns, and finite weights. Whole panels skip, and any others are dense. The
/// rows of `results`, of `paused` and of a destination's lists have room for one more, as a copy of the last.
inline void multiply_skipping(Product product, float* paused) {
  const Index whole = round_up(product.columns.size(), packet_lanes);
  const Index width = whole >= skipping_width       ? skipping_width
                      : 2 * whole >= skipping_width ? skipping_width / 2
                                                    : 0;
  if (width > 0) skip_zeros(product, width, paused);
  product.skip_columns(width);
  if (product.columns.size() > 0) multiply(product);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
