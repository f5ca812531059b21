// The GEMM's 16-bit arithmetics. Each says which rows of inputs it can sum safely, takes a step, and finishes
// with sums in f32.
#pragma once

#include "wino/gemm/gemm.hpp"
#include "wino/io/f16_lanes.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

using HalfBits = xsimd::batch<std::uint16_t, Architecture>;

/// Watches the sizes of one row's inputs. Doubling drops the sign, and the sizes then order as integers do.
struct RowSizes {
  HalfBits least = HalfBits(0xffff);  ///< of those that are not 0, less 1
  HalfBits most = HalfBits(0);

  [[gnu::always_inline]] void see(HalfBits bits) {
    least = xsimd::min(least, bits + bits - HalfBits(1));
    most = xsimd::max(most, bits + bits);
  }
  static HalfBits doubled(std::uint16_t size) { return {static_cast<std::uint16_t>(2 * size)}; }
};

/// Multiplies and adds in f16, at twice the lanes. Sums that overflow are found afterwards.
struct F16Arithmetic {
  using Element = f16;
  static constexpr Index step = narrow_f16.terms / 2;
  static constexpr Index pixels = 1;
  static constexpr Index terms = f16_terms / 2;
  static constexpr Index rows(Index /*packets*/) { return 6; }

  /// The sums of a row of tiny inputs would be subnormal, and so lose their precision.
  static bool is_safe(const RowSizes& sizes, const NarrowWeights& weights) {
    return xsimd::any(sizes.most >= RowSizes::doubled(weights.least)) ||
           xsimd::all(sizes.most == HalfBits(0));
  }

  template <Index height, Index width>
  class Tile {
   public:
    /// With an odd width, the last register also reads the next term's weights, and `finish` drops those
    /// sums.
    [[gnu::always_inline]] void add(const Array<const float*, height>& inputs, Index k,
                                    const float* weights) {
      Packet x[to_size(height)];
      unrolled<height>([&](Index i) WINOPOOL_INLINE { x[i] = repeat_four(inputs[i] + k, sums_[0]); });
      const auto take = [&]<int lane>() WINOPOOL_INLINE {
        const float* const row = as_base(weights + lane * width * packet_lanes / 2);
        unrolled<registers>([&](Index j) WINOPOOL_INLINE {
          const auto w = eigen::ploadu<Packet>(row + j * packet_lanes);
          unrolled<height>([&](Index i) WINOPOOL_INLINE {
            sums_[i * registers + j] = fma_lane_f16<lane>(w, x[i], sums_[i * registers + j]);
          });
        });
      };
      [&]<int... lane>(std::integer_sequence<int, lane...>)
          WINOPOOL_INLINE { (take.template operator()<lane>(), ...); }(std::make_integer_sequence<int, 8>());
    }

    /// With a destination, these are all the terms, and the columns fill whole registers.
    [[gnu::always_inline]] void finish(const Sweep& sweep, Index row) {
      if constexpr (packets_are_vectors && width % 2 == 0) {
        if (sweep.destination != nullptr) {
          Array<Vec, height * registers> sums;
          unrolled<height * registers>([&](Index i) WINOPOOL_INLINE { sums[i] = sums_.as_vector(sums_[i]); });
          return F16Lanes<>::template store<height, registers>(sums, *sweep.destination, row,
                                                               sweep.column / 2, lanes);
        }
      }
      RegisterTile<height, width> wide;
      unrolled<height * width>([&](Index i) WINOPOOL_INLINE {
        const Packet sums = sums_[i / width * registers + i % width / 2];
        wide[i] = i % width % 2 == 0 ? widen_f16<0>(sums) : widen_f16<1>(sums);
      });
      wide.template store<false, false>(sweep, row);
    }

   private:
    static constexpr Index registers = ceil_div(width, 2);
    RegisterTile<height, registers> sums_;
  };
};

/// The products are exact, and their sums f32. One instruction takes two terms of a row, or four of two rows.
struct Bf16Arithmetic {
  using Element = bf16;
  static constexpr Index step = narrow_bf16.terms / 2;
  static constexpr Index pixels = narrow_bf16.pixels;
  static constexpr Index terms = max_terms;
  static constexpr Index rows(Index packets) {
    return pixels == 1 ? tile_rows(packets) : 12 / std::max<Index>(packets, 3);
  }

  static bool is_safe(const RowSizes& sizes, const NarrowWeights& weights) {
    return !xsimd::any((sizes.least < RowSizes::doubled(weights.least)) |
                       (sizes.most > RowSizes::doubled(weights.most)));
  }

  template <Index height, Index width>
  class Tile {
   public:
    [[gnu::always_inline]] void add(const Array<const float*, height>& inputs, Index k,
                                    const float* weights) {
      if constexpr (pixels == 1) {
        Packet w[to_size(width)];
        unrolled<width>([&](Index j)
                            WINOPOOL_INLINE { w[j] = eigen::ploadu<Packet>(weights + j * packet_lanes); });
        unrolled<height * width>([&](Index i) WINOPOOL_INLINE {
          sums_[i] = dot_bf16(sums_[i], w[i % width], eigen::pset1<Packet>(inputs[i / width][k]));
        });
      } else {
        Packet x[to_size(height)];
        unrolled<height>([&](Index i) WINOPOOL_INLINE { x[i] = repeat_four(inputs[i] + 2 * k, sums_[0]); });
        unrolled<width>([&](Index j) WINOPOOL_INLINE {
          const float* const pair = as_base(weights + 2 * j * packet_lanes);
          unrolled<2 * height>([&](Index i) WINOPOOL_INLINE {
            Packet& sum = sums_[i * width + j];
            sum = multiply_2x2_bf16(sum, x[i / 2], eigen::ploadu<Packet>(pair + i % 2 * packet_lanes));
          });
        });
      }
    }

    [[gnu::always_inline]] void finish(const Sweep& sweep, Index row) {
      if constexpr (pixels == 2)
        unrolled<height * width>([&](Index i) WINOPOOL_INLINE {
          Packet& left = sums_[i / width * 2 * width + i % width];
          Packet& right = sums_[i / width * 2 * width + i % width + width];
          const Packet upper = row_of_2x2<0>(left, right);
          right = row_of_2x2<1>(left, right);
          left = upper;
        });
      sums_.template store<false, false>(sweep, row * pixels);
    }

   private:
    RegisterTile<height * pixels, width> sums_;
  };
};

/// Whether tensors of this type can multiply in 16 bits, and how.
template <class T>
inline constexpr bool has_narrow_arithmetic = narrow_of(precision_of<T>).gain > 0;
template <class T>
using NarrowArithmetic = std::conditional_t<std::same_as<T, f16>, F16Arithmetic, Bf16Arithmetic>;

}  // namespace winopool::detail::inline WINOPOOL_ISA
