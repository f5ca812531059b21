// The depthwise product: each channel has its own filter, so lanes run across channels on both sides.
#pragma once

#include <array>

#include "wino/gemm.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// The taps whose weights and addresses stay in registers while the rows go by: all of a 3x3 kernel.
inline constexpr Index depthwise_taps = 9;

/// Multiplies one vector of channels by `taps` taps, for every row.
template <Index taps>
void depthwise_kernel(const Rows& left, const Array<Vec, depthwise_taps>& weights, float* results,
                      Index stride, bool accumulate) {
  Array<const float*, taps> inputs;
  Array<Vec, taps> w;
  WINOPOOL_UNROLL
  for (Index tap = 0; tap < taps; ++tap) {
    inputs[tap] = left.data + left.runs[to_size(tap)];
    w[tap] = weights[tap];
  }
  for (const Index row : left.rows) {
    Array<Vec, 2> sums{accumulate ? load_vec(results) : Vec(0), Vec(0)};  // two chains halve the latency
    WINOPOOL_UNROLL
    for (Index tap = 0; tap < taps; ++tap)
      sums[tap % 2] = xsimd::fma(w[tap], load_vec(inputs[tap] + row), sums[tap % 2]);
    store_vec(results, sums[0] + sums[1]);
    results += stride;
  }
}

/// Like `multiply`, where each run is one tap and column i reads element i of it. It reads whole vectors.
inline void multiply_depthwise(const Product& product) {
  static constexpr auto kernels = []<Index... i>(std::integer_sequence<Index, i...>) {
    return std::array{depthwise_kernel<i + 1>...};
  }(std::make_integer_sequence<Index, depthwise_taps>());
  const Panels& panels = product.panels;
  for (Index done = 0; done < product.columns.size(); done += lanes) {
    const Index column = product.columns.begin + done;
    const Index panel = column / panel_width * panel_width;
    const Index count = std::min(lanes, product.columns.end - column);
    for (Index first = 0; first < panels.depth; first += depthwise_taps) {
      const Index taps = std::min(depthwise_taps, panels.depth - first);
      Array<Vec, depthwise_taps> weights;
      for (Index tap = 0; tap < taps; ++tap)
        weights[tap] =
            load_vec(product.weights + panels.offset(panel, first + tap) + (column - panel), count);
      const Rows left{product.left.data + done, product.left.rows, product.left.runs.subspan(to_size(first)),
                      1};
      kernels[to_size(taps - 1)](left, weights, product.results + done, product.result_stride, first > 0);
    }
  }
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
