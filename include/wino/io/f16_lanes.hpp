// Finishes sums that are f16 in their registers, two channels in each word. The bits are those that the f32
// epilogue gives, since the scales are powers of two and the bias is f16 in both.
#pragma once

#include "wino/io/destination.hpp"
#include "wino/io/patch.hpp"
#include "wino/plan/weights.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// A template, so that only a processor that has these instructions compiles them.
template <class Vector = Vec>
struct F16Lanes {
  using Words = typename Vector::register_type;

  [[gnu::always_inline]] static Vec fma(Vec a, Vec b, Vec sum) {
    return Vec(fma_f16(Words(a.data), Words(b.data), Words(sum.data)));
  }

  /// The destination's slopes are the filters' scales.
  template <Index rows, Index width>
  [[gnu::always_inline]] static void store(Array<Vec, rows * width>& sums, const Destination& to, Index row,
                                           Index column, Index tail) {
    const auto each = [&](const auto& function) WINOPOOL_INLINE {
      unrolled<rows * width>(
          [&](Index i) WINOPOOL_INLINE { sums[i] = function(sums[i], column + i % width * lanes); });
    };
    Vec probe = *to.probe;
    each([&](Vec sum, Index word) WINOPOOL_INLINE {
      probe = fma(sum, Vec(0), probe);
      return fma(sum, load_vec(to.slopes + word), load_vec(to.bias + word));
    });
    *to.probe = probe;
    const Activator& clamp = to.epilogue->activate;
    if (clamp.low() > -std::numeric_limits<float>::infinity())
      each([low = repeated(clamp.low())](Vec x, Index)
               WINOPOOL_INLINE { return Vec(at_least_f16(Words(x.data), low)); });
    if (clamp.high() < std::numeric_limits<float>::infinity())
      each([high = repeated(clamp.high())](Vec x, Index)
               WINOPOOL_INLINE { return Vec(at_most_f16(Words(x.data), high)); });
    to.store_as_they_are<rows, width>(sums, row, column, tail);
  }

  [[gnu::always_inline]] static Words repeated(float value) {
    return xsimd::bitwise_cast<float>(Halves(std::bit_cast<std::int16_t>(f16(value)))).data;
  }
};

/// Whether every sum that a probe saw was finite.
inline bool found_nothing(Vec probe) {
  return xsimd::all((xsimd::bitwise_cast<std::uint32_t>(probe) & Bits(0x7fff7fff)) == Bits(0));
}

/// Where `F16Lanes` can store some channels of a box, if it can.
inline std::optional<OutputInPlace> place_in_pairs(const Writer& writer, const NarrowWeights& weights,
                                                   const Box& box, Range channels) {
  if (!weights.finishes_in_f16 || channels.begin % 2 != 0) return {};
  std::optional<OutputInPlace> place = writer.in_pairs(box, {channels.begin / 2, channels.end / 2});
  if (place) {
    place->bias = weights.bias_pairs + channels.begin / 2;
    place->slopes = weights.scale_pairs + channels.begin / 2;
  }
  return place;
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
