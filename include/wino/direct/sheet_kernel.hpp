// The register tile whose lanes run along a row: a few output channels by some vectors of positions.
#pragma once

#include "wino/io/activations.hpp"
#include "wino/plan/sheets.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// The kernel's narrowest tile.
inline constexpr Index least_positions = 2 * lanes;

/// Some output channels of one group, over a run of positions.
struct SheetProduct {
  const float* pixels;
  std::span<const Index> terms;  ///< offsets in the sheets
  const float* weights;
  Index weight_step;  ///< between terms
  Index positions;
  float* results;
  Index result_step;  ///< between channels
  /// With these, the results are finished outputs, and there must be `least_positions`. Without them, the
  /// last tile may overrun.
  const float* bias = nullptr;
  const Activator* clamp = nullptr;
};

template <Index outputs, Index n>
[[gnu::always_inline]] inline void sheet_tile(const SheetProduct& product, Index x) {
  Array<Vec, outputs * n> sums{};
  const float* weights = product.weights;
  for (const Index term : product.terms) {
    const float* const from = as_base(product.pixels + term + x);
    Array<Vec, outputs> w;
    unrolled<outputs>([&](Index j) WINOPOOL_INLINE { w[j] = Vec(weights[j]); });
    unrolled<n>([&](Index i) WINOPOOL_INLINE {
      const Vec value = in_register(load_vec(from + i * lanes));
      unrolled<outputs>([&](Index j)
                            WINOPOOL_INLINE { sums[j * n + i] = xsimd::fma(w[j], value, sums[j * n + i]); });
    });
    weights += product.weight_step;
  }
  if (product.bias != nullptr) {
    unrolled<outputs * n>([&](Index i) WINOPOOL_INLINE { sums[i] += Vec(product.bias[i / n]); });
    (*product.clamp)(sums, OnlyClamps{});
  }
  unrolled<outputs * n>([&](Index i) WINOPOOL_INLINE {
    store_vec(product.results + i / n * product.result_step + x + i % n * lanes, sums[i]);
  });
}

template <Index outputs>
void sheet_kernel(const SheetProduct& given) {
  const SheetProduct product = given;  // a copy, which the stores cannot alias
  const Index last = product.bias != nullptr ? product.positions : product.positions + least_positions;
  Index x = 0;
  const auto cover = [&]<Index n>() WINOPOOL_INLINE {
    // A tile that would overrun a tensor moves back instead.
    for (; x + (n - 2) * lanes < product.positions && n * lanes <= last; x += n * lanes)
      sheet_tile<outputs, n>(product, std::min(x, last - n * lanes));
  };
  cover.template operator()<sheet_vectors(outputs)>();
  if constexpr (outputs == 1) cover.template operator()<4>();
  cover.template operator()<2>();
}

inline void run_sheet_kernel(Index outputs, const SheetProduct& product) {
  static constexpr Array<void (*)(const SheetProduct&), sheet_outputs> kernels{
      sheet_kernel<1>, sheet_kernel<2>, sheet_kernel<3>, sheet_kernel<4>};
  kernels[outputs - 1](product);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
