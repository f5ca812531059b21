// The matrix product behind every convolution, on Eigen's packets. No other file uses Eigen::internal.
//
// The right-hand side is packed once, in panels of `panel_width` columns: [panel][depth][column]. The last
// panel may be narrower, by whole packets. The left-hand side is read where it lies, through offsets.
#pragma once

#include <Eigen/Core>
#include <span>
#include <utility>

#include "winopool/memory.hpp"
#include "winopool/simd.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

using Packet = Eigen::internal::packet_traits<float>::type;
/// Not always `lanes`: Eigen uses SVE only on request.
inline constexpr Index packet_lanes = Eigen::internal::packet_traits<float>::size;
inline constexpr Index panel_width = isa.gemm_vectors * packet_lanes;
/// The accumulators restart after this many terms. One long sum breaks the accuracy bound at 512 channels.
inline constexpr Index max_terms = 128;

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

/// What one call of the kernel does.
struct KernelCall {
  const float* inputs;
  const Index* rows;
  std::span<const Index> runs;
  Index run_length;
  const float* weights;
  float* results;
  Index result_stride;
  bool accumulate;
  std::uintptr_t prefetch;  ///< an address, which moves on by `prefetch_step` with each term
  std::uintptr_t prefetch_step;
};

/// A register tile of `rows` by `width` packets. A depthwise product gives each column an input of its own.
template <bool depthwise, Index rows, Index width>
void gemm_kernel(const KernelCall& call) {
  namespace eigen = Eigen::internal;
  Packet sums[to_size(rows)][to_size(width)];
  WINOPOOL_UNROLL
  for (Index i = 0; i < rows * width; ++i) sums[i / width][i % width] = eigen::pset1<Packet>(0);
  const float* weights = call.weights;
  std::uintptr_t prefetch = call.prefetch;
  const Index run_length = depthwise ? 1 : call.run_length;
  for (const Index run : call.runs) {
    Array<const float*, rows> inputs;
    WINOPOOL_UNROLL
    for (Index row = 0; row < rows; ++row) inputs[row] = call.inputs + (call.rows[row] + run);
    _Pragma("GCC unroll 2") for (Index k = 0; k < run_length;
                                 ++k, weights += width * packet_lanes, prefetch += call.prefetch_step) {
      Packet w[to_size(width)];
      WINOPOOL_UNROLL
      for (Index j = 0; j < width; ++j) {
        w[j] = eigen::ploadu<Packet>(weights + j * packet_lanes);
        if (!depthwise && j * sizeof(Packet) % cache_line == 0)
          __builtin_prefetch(reinterpret_cast<const Packet*>(prefetch) + j);
      }
      WINOPOOL_UNROLL
      for (Index i = 0; i < rows * width; ++i) {
        const float* const input = inputs[i / width] + k;
        const Packet x = depthwise ? eigen::ploadu<Packet>(input + i % width * packet_lanes)
                                   : eigen::pset1<Packet>(*input);
        sums[i / width][i % width] = eigen::pmadd(w[i % width], x, sums[i / width][i % width]);
      }
    }
  }
  float* const results = call.results;
  const Index stride = call.result_stride;
  const auto result = [&](Index i)
                          WINOPOOL_INLINE { return results + i / width * stride + i % width * packet_lanes; };
  if (call.accumulate) {
    WINOPOOL_UNROLL
    for (Index i = 0; i < rows * width; ++i)
      sums[i / width][i % width] = eigen::padd(sums[i / width][i % width], eigen::ploadu<Packet>(result(i)));
  }
  WINOPOOL_UNROLL
  for (Index i = 0; i < rows * width; ++i) eigen::pstoreu(result(i), sums[i / width][i % width]);
}

template <bool depthwise>
inline constexpr auto gemm_kernels = []<Index... i>(std::integer_sequence<Index, i...>) {
  return Array<void (*)(const KernelCall&), sizeof...(i)>{
      gemm_kernel<depthwise, i % isa.gemm_rows + 1, i / isa.gemm_rows + 1>...};
}(std::make_integer_sequence<Index, Index{isa.gemm_rows} * isa.gemm_vectors>());

/// results = left * some columns of a packed matrix. Whole packets are written, so rows need room for that.
struct Product {
  Rows left;
  const float* weights;
  Panels panels;
  Range columns;  ///< starts on a panel
  float* results;
  Index result_stride;
  const float* next_weights = nullptr;  ///< what the caller reads next, to be prefetched
  bool depthwise = false;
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
  const Index runs_at_once = std::max<Index>(max_terms / left.run_length, 1);
  const auto& kernels = product.depthwise ? gemm_kernels<true> : gemm_kernels<false>;

  KernelCall call{};
  call.weights = product.weights + product.panels.offset(product.columns.begin);
  call.result_stride = product.result_stride;
  for (Index column = product.columns.begin; column < product.columns.end; column += panel_width) {
    const Index width = product.panels.width(column);
    const Index done = column - product.columns.begin;
    const auto* const of_this_width = &kernels[(width / packet_lanes - 1) * isa.gemm_rows];
    call.prefetch_step = to_size(ceil_div(width * Index{sizeof(float)}, tiles));
    call.accumulate = false;
    for (Index run = 0; run < runs; run += runs_at_once) {
      call.runs = left.runs.subspan(to_size(run), to_size(std::min(runs_at_once, runs - run)));
      for (Index k = 0; k < left.run_length; k += max_terms) {
        call.inputs = left.data + k + (product.depthwise ? done : 0);
        call.run_length = std::min(max_terms, left.run_length - k);
        call.rows = left.rows.data();
        call.results = product.results + done;
        // Each tile prefetches its share of the weights that come after these.
        const Index terms = std::ssize(call.runs) * call.run_length;
        const float* const following = call.weights + terms * width;
        const bool last = column + panel_width >= product.columns.end && run + runs_at_once >= runs &&
                          k + max_terms >= left.run_length;
        call.prefetch = reinterpret_cast<std::uintptr_t>(
            last && product.next_weights != nullptr ? product.next_weights : following);
        for (Index tile = 0; tile < tiles; ++tile) {
          const Index height = short_tile + (tile < tall_tiles ? 1 : 0);
          of_this_width[height - 1](call);
          call.rows += height;
          call.results += height * product.result_stride;
          call.prefetch += call.prefetch_step * to_size(terms);
        }
        call.weights = following;
        call.accumulate = true;
      }
    }
  }
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
