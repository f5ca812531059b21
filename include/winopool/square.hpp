// Loads and stores of up to `lanes` by `lanes` elements, for changing layout one square at a time.
#pragma once

#include "winopool/simd.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

// Ragged and strided squares are rare, so their code exists once, out of line.

template <Element T>
[[gnu::noinline]] void load_ragged(Square& square, const T* from, Index row_stride, Index rows, Index step,
                                   Index columns) {
  Array<T, lanes * lanes> gathered;
  if (step != 1) {
    for (Index row = 0; row < rows; ++row)
      for (Index i = 0; i < columns; ++i) gathered[row * lanes + i] = from[row * row_stride + i * step];
    from = gathered.begin();
    row_stride = lanes;
  }
  WINOPOOL_UNROLL
  for (Index row = 0; row < lanes; ++row)
    square[row] = row < rows ? load_vec(from + row * row_stride, columns) : Vec(0);
}

template <Element T>
[[gnu::noinline]] void store_ragged(T* to, Index row_stride, Index rows, Index step, Index columns,
                                    const Square& square) {
  for (Index row = 0; row < rows; ++row, to += row_stride) {
    if (step == 1) {
      store_vec(to, square[row], columns);
    } else {
      Array<T, lanes> values;
      store_vec(values.begin(), square[row]);
      for (Index i = 0; i < columns; ++i) to[i * step] = values[i];
    }
  }
}

/// Each of `rows` vectors holds `columns` elements that lie `step` apart. The rest of the square is 0.
template <Element T>
[[gnu::always_inline]] inline Square load_square(const T* from, Index row_stride, Index rows, Index step,
                                                 Index columns) {
  Square square;
  if (step == 1 && columns == lanes && rows == lanes) [[likely]] {
    WINOPOOL_UNROLL
    for (Index row = 0; row < lanes; ++row, from += row_stride) square[row] = load_vec(from);
  } else if (step == 1 && columns == lanes) {
    WINOPOOL_UNROLL
    for (Index row = 0; row < lanes; ++row)
      square[row] = row < rows ? load_vec(from + row * row_stride) : Vec(0);
  } else {
    Square in_memory;
    load_ragged(in_memory, from, row_stride, rows, step, columns);
    WINOPOOL_UNROLL
    for (Index row = 0; row < lanes; ++row) square[row] = in_memory[row];
  }
  return square;
}

template <Element T>
[[gnu::always_inline]] inline void store_square(T* to, Index row_stride, Index rows, Index step,
                                                Index columns, const Square& square) {
  if (step == 1 && columns == lanes && rows == lanes) [[likely]] {
    WINOPOOL_UNROLL
    for (Index row = 0; row < lanes; ++row, to += row_stride) store_vec(to, square[row]);
  } else {
    Square in_memory;
    WINOPOOL_UNROLL
    for (Index row = 0; row < lanes; ++row) in_memory[row] = square[row];
    store_ragged(to, row_stride, rows, step, columns, in_memory);
  }
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
