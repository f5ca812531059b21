// The product for a layer with only a few outputs, which would leave most lanes of a panel empty. Lanes run
// along the terms, and the lanes of `lanes` rows are then added up together.
#pragma once

#include "wino/gemm/gemm.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// results[row * columns + column] = row * column, where each column's weights lie one after another. The
/// results have a vector to spare.
inline void multiply_by_dots(const Rows left, const float* weights, Index columns, float* results) {
  constexpr Index together = 4;
  const Index rows = std::ssize(left.rows);
  const Index depth = std::ssize(left.runs) * left.run_length;
  for (Index first = 0; first < rows; first += lanes) {
    for (Index column = 0; column < columns; ++column) {
      Square parts;
      for (Index i = 0; i < lanes; i += together) {
        Array<const float*, together> inputs;
        unrolled<together>([&](Index j) WINOPOOL_INLINE {
          inputs[j] = left.data + left.rows[to_size(std::min(first + i + j, rows - 1))];
        });
        Array<Vec, together> sums{};
        const float* from = weights + column * depth;
        for (const Index run : left.runs) {
          for_each_vector(left.run_length, [&](Index k, Index count) WINOPOOL_INLINE {
            const Vec w = load_vec(from + k, count);
            unrolled<together>([&](Index j) WINOPOOL_INLINE {
              sums[j] = xsimd::fma(w, load_vec(inputs[j] + run + k, count), sums[j]);
            });
          });
          from += left.run_length;
        }
        unrolled<together>([&](Index j) WINOPOOL_INLINE { parts[i + j] = sums[j]; });
      }
      Array<float, lanes> totals;
      store_vec(columns == 1 ? results + first : totals.begin(),
                merge_rows(parts, [](Vec a, Vec b) WINOPOOL_INLINE { return a + b; }));
      for (Index i = 0; columns > 1 && i < std::min(lanes, rows - first); ++i)
        results[(first + i) * columns + column] = totals[i];
    }
  }
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
