// The depthwise product: each channel has its own filter, so lanes run across channels on both sides.
#pragma once

#include "wino/gemm/gemm.hpp"
#include "wino/plan/boxing.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// How the rows and runs of a depthwise product lie along x. Steps are in floats.
struct Neighbours {
  Index outputs;  ///< rows come in lines of this many
  Index output_step;
  Index taps;  ///< runs come in kernel rows of this many
  Index tap_step;
};

/// `depthwise_outputs` outputs that lie `stride` pixels apart, from kernel rows of `taps` adjacent pixels.
/// Each pixel is loaded once for all the windows that hold it.
template <Index taps, Index stride>
void depthwise_kernel(const Product& product, const float* inputs, Index pixel_step, float* results) {
  const std::span<const Index> runs = product.left.runs;
  const Index result_stride = product.result_stride;
  const Panels panels = product.panels;
  for (Index column = product.columns.begin; column < product.columns.end;
       column += lanes, inputs += lanes, results += lanes) {
    const Index panel = column / panel_width * panel_width;
    const Index weight_step = panels.width(panel);
    const float* weights = product.weights + panels.offset(panel) + (column - panel);
    Array<Vec, depthwise_outputs> sums;
    WINOPOOL_UNROLL
    for (Vec& sum : sums) sum = Vec(0);
    for (std::size_t run = 0; run < runs.size(); run += taps) {
      Array<Vec, taps> w;
      WINOPOOL_UNROLL
      for (Index tap = 0; tap < taps; ++tap, weights += weight_step) w[tap] = load_vec(weights);
      const float* pixel = inputs + runs[run];
      WINOPOOL_UNROLL
      for (Index x = 0; x < (depthwise_outputs - 1) * stride + taps; ++x, pixel += pixel_step) {
        const Vec value = in_register(load_vec(pixel));
        WINOPOOL_UNROLL
        for (Index i = 0; i < depthwise_outputs; ++i)
          if (const Index tap = x - i * stride; tap >= 0 && tap < taps)
            sums[i] = xsimd::fma(w[tap], value, sums[i]);
      }
    }
    WINOPOOL_UNROLL
    for (Index i = 0; i < depthwise_outputs; ++i) store_vec(results + i * result_stride, sums[i]);
  }
}

/// Like `multiply`, where each run is one tap and column i reads element i of it. It works on whole vectors,
/// and on lines of at least `depthwise_outputs`, so both sides need room for that.
inline void multiply_depthwise(const Product& product, const Neighbours& x) {
  auto* kernel = depthwise_kernel<1, 1>;
  if (x.output_step == x.tap_step) {
    kernel = x.taps == 3   ? depthwise_kernel<3, 1>
             : x.taps == 5 ? depthwise_kernel<5, 1>
             : x.taps == 7 ? depthwise_kernel<7, 1>
                           : kernel;
  } else if (x.output_step == 2 * x.tap_step && x.taps == 3) {
    kernel = depthwise_kernel<3, 2>;
  }
  const Index pixel_step = kernel == depthwise_kernel<1, 1> ? x.output_step : x.tap_step;
  for (Index line = 0; line < std::ssize(product.left.rows); line += x.outputs) {
    for (Index next = 0; next < x.outputs; next += depthwise_outputs) {
      const Index row = line + std::max<Index>(std::min(next, x.outputs - depthwise_outputs), 0);
      kernel(product, product.left.data + product.left.rows[to_size(row)], pixel_step,
             product.results + row * product.result_stride);
    }
  }
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
