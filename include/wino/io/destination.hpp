// Rows of an f32 tensor with its channels innermost, into which kernels store their own finished sums.
#pragma once

#include "wino/io/epilogue.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Pointers are to the first column.
struct Destination {
  const Epilogue* epilogue;
  const float* bias;
  const float* slopes;
  float* output;
  const Index* output_rows;
  const float* residual;
  const Index* residual_rows;
  Vec* probe = nullptr;  ///< for sums in f16: it stops being 0 once any is not finite

  /// Finishes and stores `rows` rows of `width` vectors. The last of a row has `tail` lanes. If two rows have
  /// one place, the first stays there. Under a clamp the sums stay in their registers, if that is `worth` the
  /// code.
  template <Index rows, Index width, bool worth = true>
  [[gnu::always_inline]] void store(Array<Vec, rows * width>& sums, Index row, Index column,
                                    Index tail) const {
    if constexpr (worth)
      if (epilogue->activate.clamps()) return finish<rows, width>(sums, row, column, tail, OnlyClamps{});
    Array<Vec, rows * width> in_memory;
    unrolled<rows * width>([&](Index i) WINOPOOL_INLINE { in_memory[i] = sums[i]; });
    store_rows<width>(in_memory.begin(), {row, row + rows}, column, tail);
  }

  /// The same, without finishing them.
  template <Index rows, Index width>
  [[gnu::always_inline]] void store_as_they_are(const Array<Vec, rows * width>& values, Index row,
                                                Index column, Index tail) const {
    WINOPOOL_UNROLL
    for (Index i = rows - 1; i >= 0; --i) {
      float* const to = as_base(output + output_rows[row + i] + column);
      unrolled<width>([&](Index j) WINOPOOL_INLINE {
        store_vec(to + j * lanes, values[i * width + j], j == width - 1 ? tail : lanes);
      });
    }
  }

 private:
  template <Index width>
  [[gnu::noinline]] void store_rows(const Vec* sums, Range rows, Index column, Index tail) const {
    const Destination copy = *this;  // which the stores cannot alias
    for (Index row = rows.begin; row < rows.end; ++row, sums += width) {
      if (row > rows.begin && copy.output_rows[row] == copy.output_rows[row - 1]) return;
      Array<Vec, width> values;
      unrolled<width>([&](Index i) WINOPOOL_INLINE { values[i] = sums[i]; });
      copy.finish<1, width>(values, row, column, tail, [&](Index i) WINOPOOL_INLINE {
        return load_vec(copy.slopes + column + i * lanes);
      });
    }
  }

  template <Index rows, Index width, class Slopes>
  [[gnu::always_inline]] void finish(Array<Vec, rows * width>& sums, Index row, Index column, Index tail,
                                     const Slopes& slopes_of) const {
    const auto count = [=](Index i)
                           WINOPOOL_INLINE { return has_masks && i % width == width - 1 ? tail : lanes; };
    const Index* const offsets = output_rows + row;
    const Index* const skip_offsets = residual != nullptr ? residual_rows + row : offsets;
    Array<float*, rows> starts;
    unrolled<rows>([&](Index i) WINOPOOL_INLINE { starts[i] = as_base(output + column + offsets[i]); });
    const auto place = [&](Index i) WINOPOOL_INLINE { return starts[i / width] + i % width * lanes; };
    const auto skip = [&](Index i) WINOPOOL_INLINE {
      return load_vec(residual + skip_offsets[i / width] + column + i % width * lanes, count(i));
    };
    unrolled<rows * width>([&](Index i)
                               WINOPOOL_INLINE { sums[i] += load_vec(bias + column + i % width * lanes); });
    epilogue->apply(sums, slopes_of, skip,
                    [&](Index i) WINOPOOL_INLINE { return load_vec(place(i), count(i)); });
    unrolled<rows * width>([&](Index from_the_end) WINOPOOL_INLINE {
      const Index i = (rows - 1 - from_the_end / width) * width + from_the_end % width;
      store_vec(place(i), sums[i], count(i));
    });
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
