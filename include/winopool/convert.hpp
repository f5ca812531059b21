// Conversion between NCHW and NHWC, and between element types.
#pragma once

#include "winopool/detail/footprint.hpp"
#include "winopool/executor.hpp"
#include "winopool/simd/transpose.hpp"
#include "winopool/tensor.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// to[column][row] = from[row][column], in blocks whose cache lines are used up before they are evicted.
template <Element From, Element To>
void transpose_matrix(const From* from, Index from_stride, To* to, Index to_stride, Index rows,
                      Index columns) {
  constexpr Index block = std::max<Index>(lanes, 32);
  for (Index first = 0; first < rows; first += block) {
    for_each_square(columns, std::min(block, rows - first), true, [&](const Corner at) WINOPOOL_INLINE {
      Square square = load_square(from + (first + at.pixel) * from_stride + at.channel, from_stride,
                                  at.pixels, 1, at.channels);
      transpose(square);
      store_square(to + at.channel * to_stride + first + at.pixel, to_stride, at.channels, 1, at.pixels,
                   square);
    });
  }
}

/// Converts `pixels` consecutive pixels of all channels. Each stride is that of its layout's outer axis.
template <Layout from_layout, Layout to_layout, Element From, Element To>
void convert_run(const From* from, Index from_stride, To* to, Index to_stride, Index channels, Index pixels) {
  const Index rows = from_layout == nchw ? channels : pixels;
  const Index columns = from_layout == nchw ? pixels : channels;
  if constexpr (from_layout != to_layout) {
    transpose_matrix(from, from_stride, to, to_stride, rows, columns);
  } else {
    for (Index row = 0; row < rows; ++row, from += from_stride, to += to_stride)
      for_each_vector(columns, [&](Index i, Index count)
                                   WINOPOOL_INLINE { store_vec(to + i, load_vec(from + i, count), count); });
  }
}

/// Whether each plane of a grid is one run of pixels.
template <class T>
bool rows_adjoin(const Grid<T>& grid) {
  return grid.stride[1] == grid.extent[2] * grid.stride[2];
}

}  // namespace winopool::detail::inline WINOPOOL_ISA

namespace winopool::inline WINOPOOL_ISA {

template <class From, Layout from_layout, class To, Layout to_layout>
Refusal check_convert(const View<From, from_layout>& input, const View<To, to_layout>& output) {
  if (auto refusal = detail::check_view("input", input)) return refusal;
  if (auto refusal = detail::check_output("output", output, input.shape())) return refusal;
  return detail::check_disjoint({{"output", output}}, {{"input", input}});
}

/// Copies a tensor into another layout, another element type, or both.
template <class From, Layout from_layout, Element To, Layout to_layout>
  requires Element<std::remove_const_t<From>>
void convert(const View<From, from_layout>& input, const View<To, to_layout>& output,
             const Executor& executor = {}) {
  constexpr Index piece = 256;  // pixels: with 64 channels, both sides of it stay in L2
  detail::require(check_convert(input, output));
  const detail::Grid<const From> from(input);
  const detail::Grid<To> to(output);
  const Index rows = detail::rows_adjoin(from) && detail::rows_adjoin(to) ? 1 : from.extent[1];
  const Index length = from.extent[1] * from.extent[2] / rows;
  const Index tasks = input.shape().batch * from.extent[0] * rows * detail::ceil_div(length, piece);
  const Index workers =
      detail::useful_workers(static_cast<double>(input.shape().size()) / 2, executor.workers());
  executor.run(workers, [&](int worker) {
    const Range mine = detail::share(tasks, workers, worker);
    for (Index task = mine.begin; task < mine.end; ++task) {
      detail::Digits digits(task);
      const Range run = digits.next_block(length, piece);
      const Index y = digits.next(rows);
      const Index z = digits.next(from.extent[0]);
      const auto start = [&](const auto& grid) { return grid.at(digits.rest(), 0, z, y, run.begin); };
      detail::convert_run<from_layout, to_layout>(
          start(from), from_layout == nchw ? from.channel_stride : from.stride[2], start(to),
          to_layout == nchw ? to.channel_stride : to.stride[2], input.shape().channels, run.size());
    }
  });
}

/// A copy of a tensor in the given layout, as in `wp::to_layout<wp::nhwc>(x)`.
template <Layout to, class T, Layout from>
Tensor<std::remove_const_t<T>, to> to_layout(const View<T, from>& input, const Executor& executor = {}) {
  Tensor<std::remove_const_t<T>, to> output(input.shape());
  convert(input, output.view(), executor);
  return output;
}

template <Layout to, class T, Layout from>
Tensor<T, to> to_layout(const Tensor<T, from>& input, const Executor& executor = {}) {
  return to_layout<to>(input.view(), executor);
}

}  // namespace winopool::inline WINOPOOL_ISA
