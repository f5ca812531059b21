// Right-hand sides that are made from a layer's filters, a few rows at a time, as the GEMM needs them.
#pragma once

#include "wino/plan/job.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Runs of the filters, each with a factor, to be summed.
class TapSum {
 public:
  void add(Index offset, double factor) {
    if (factor != 0) terms_[count_++] = {offset, static_cast<float>(factor)};
  }

  /// The sum of the terms, or of their squares, for `size` values.
  template <bool squares = false>
  void write(const Weights& weights, Index group, float* to, Index size) const {
    weights.visit_direct(group, [&](const auto* from) { write_from<squares>(from, to, size); });
  }

 private:
  struct Term {
    Index offset;
    float factor;
  };

  template <bool squares, Element T>
  [[gnu::noinline]] void write_from(const T* from, float* to, Index size) const {
    const std::span terms(terms_.begin(), to_size(count_));
    const auto sum = [&]<Index n>(Index first, Index count) WINOPOOL_INLINE {
      Array<Vec, n> sums{};
      for (const Term& term : terms)
        unrolled<n>([&](Index i) WINOPOOL_INLINE {
          const Vec tap = load_vec(from + term.offset + first + i * lanes, count);
          sums[i] = squares ? xsimd::fma(tap * term.factor, tap * term.factor, sums[i])
                            : xsimd::fma(tap, Vec(term.factor), sums[i]);
        });
      unrolled<n>([&](Index i) WINOPOOL_INLINE { store_vec(to + first + i * lanes, sums[i], count); });
    };
    constexpr Index together = squares ? isa.gemm_vectors : 8;
    Index done = 0;
    for (; done + together * lanes <= size; done += together * lanes)
      sum.template operator()<together>(done, lanes);
    for (; done < size; done += lanes) sum.template operator()<1>(done, std::min(lanes, size - done));
  }

  Array<Term, max_points * max_points> terms_;
  Index count_ = 0;
};

/// Multiplies each column by its factor. Returns whether all the values were finite.
inline bool scale_rows(float* values, Index rows, Index stride, Index columns, const float* factors) {
  Vec probe(0);
  for_each_vector(columns, [&](Index i, Index count) WINOPOOL_INLINE {
    const Vec factor = load_vec(factors + i);
    Vec total(0);
    float* place = values + i;
#pragma GCC unroll 4
    for (Index row = 0; row < rows; ++row, place += stride) {
      const Vec value = load_vec(place, count);
      total += value;  // of f16 sums, which cannot overflow f32
      store_vec(place, value * factor, count);
    }
    probe = xsimd::fma(total, Vec(0), probe);
  });
  return !xsimd::any(xsimd::isnan(probe));
}

/// Filters that are kept in 16 bits.
class WidenedFilters final : public WeightSource {
 public:
  WidenedFilters(const Weights& weights, Index group) : weights_(weights), group_(group) {}

  void fill(Index column, Range rows, float* to) const override {
    const Panels& panels = weights_.direct_panels;
    if (narrow_bf16.gain > 0 && weights_.narrow.interleave > 1) return separate(column, rows, to);
    weights_.visit_direct(group_, [to, first = panels.offset(column, rows.begin),
                                   size = rows.size() * panels.width(column)](const auto* from) {
      for_each_vector(size, [=](Index i, Index count) WINOPOOL_INLINE {
        store_vec(to + i, load_vec(from + first + i, count), count);
      });
    });
    if (narrow_f16.gain > 0 && weights_.narrow.scales != nullptr)
      scale_rows(to, rows.size(), panels.width(column), panels.width(column),
                 weights_.narrow.scales + group_ * panels.columns + column);
  }

  [[nodiscard]] const void* place(Index column, Index row) const override {
    return weights_.direct +
           (group_ * weights_.direct_panels.size() + weights_.direct_panels.offset(column, row)) *
               weights_.element_bytes();
  }

 private:
  /// From interleaved bf16, in which a word holds two terms of a column.
  void separate(Index column, Range rows, float* to) const {
    constexpr Index words = std::max<Index>(narrow_bf16.interleave / 2, 1);
    const Index width = weights_.direct_panels.width(column);
    for (Index row = rows.begin; row < rows.end; ++row, to += width) {
      const auto* const from = static_cast<const float*>(place(column, row / (2 * words) * (2 * words)));
      for_each_vector(width, [&](Index i, Index count) WINOPOOL_INLINE {
        Vec both = load_vec(from + words * i, std::min(words * count, lanes));
        if constexpr (words == 2)
          both = halve(both, load_vec(from + 2 * i + lanes, std::max<Index>(2 * count - lanes, 0)),
                       [=](Vec even, Vec odd) { return row % 4 < 2 ? even : odd; });
        const Bits bits = xsimd::bitwise_cast<std::uint32_t>(both);
        store_vec(to + i, xsimd::bitwise_cast<float>(row % 2 == 0 ? bits << 16 : bits & Bits(0xffff0000)),
                  count);
      });
    }
  }

  const Weights& weights_;
  Index group_;
};

/// One point's weights, G g G', by piece and then input.
class PointWeights final : public WeightSource {
 public:
  PointWeights(const Job& job, const Tile& tile, Index group, Index point)
      : job_(job), tile_(tile), group_(group) {
    for (Index i = 0; i < tile.y.taps; ++i)
      along_y_[i] = filter_coefficient(tile.y.points(), point / tile.x.inputs(), i, tile.y.taps);
    for (Index i = 0; i < tile.x.taps; ++i)
      along_x_[i] = filter_coefficient(tile.x.points(), point % tile.x.inputs(), i, tile.x.taps);
  }

  void fill(Index column, Range rows, float* to) const override {
    const Index inputs = job_.layer.inputs;
    const Panels& panels = job_.weights.direct_panels;
    for (Index row = rows.begin, count = 0; row < rows.end;
         row += count, to += count * panels.width(column)) {
      count = std::min(rows.end - row, inputs - row % inputs);
      TapSum sum;
      tile_.for_each_tap(tile_.piece(row / inputs), [&](Index i, Index j, Index tap) {
        sum.add(panels.offset(column, tap * inputs + row % inputs), along_y_[i] * along_x_[j]);
      });
      sum.write(job_.weights, group_, to, count * panels.width(column));
    }
  }

 private:
  const Job& job_;
  const Tile& tile_;
  Index group_;
  Array<double, max_points> along_y_;
  Array<double, max_points> along_x_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
