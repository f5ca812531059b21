// The register tile of the matrix product, on Eigen's packets.
#pragma once

#include <bit>
#include <span>
#include <utility>

#include "wino/gemm/lookahead.hpp"
#include "wino/gemm/panels.hpp"
#include "wino/io/destination.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Whether the epilogue, which works on vectors, can take the sums in their registers.
inline constexpr bool packets_are_vectors = packet_lanes == lanes;

/// One panel's weights for the terms between two restarts, and the rows that are still to be multiplied by
/// them.
struct Sweep {
  const float* inputs;
  std::span<const Index> runs;
  Index run_length;
  const float* weights;
  const Index* rows;
  float* results;
  Index result_stride;
  bool accumulate;
  const Destination* destination;  ///< if these terms are the last, and the sums do not go to `results`
  Index column;
  Index tail;
  std::uintptr_t prefetch_step;
  Index lookahead_step;
  const std::uintptr_t* lookahead_end;
  // These move on with each register tile:
  Index row;
  const std::uintptr_t* lookahead;
  std::uintptr_t prefetch;  ///< an address, which also moves by `prefetch_step` with each term

  [[gnu::always_inline]] void look_ahead() {
    for (Index i = 0; lookahead != lookahead_end && i < lookahead_step; ++i)
      prefetch_lines<Lookahead::lines, Cache::l2>(*lookahead++);
  }
};

/// The sums of `rows` rows by `width` packets, in registers.
template <Index rows, Index width>
class RegisterTile {
 public:
  [[gnu::always_inline]] RegisterTile() {
    WINOPOOL_UNROLL
    for (Packet& sum : sums_) sum = eigen::pset1<Packet>(0);
  }

  Packet& operator[](Index i) { return sums_[i]; }

  /// Adds term k of each row.
  [[gnu::always_inline]] void add(const Array<const float*, rows>& inputs, Index k, const float* weights) {
    Packet w[to_size(width)];
    WINOPOOL_UNROLL
    for (Index j = 0; j < width; ++j) w[j] = eigen::ploadu<Packet>(weights + j * packet_lanes);
    WINOPOOL_UNROLL
    for (Index i = 0; i < rows * width; ++i)
      sums_[i] = eigen::pmadd(w[i % width], eigen::pset1<Packet>(inputs[i / width][k]), sums_[i]);
  }

  /// Adds one term of one row, from panels that lie `panel_step` apart.
  [[gnu::always_inline]] void add(Index row, float input, const float* weights, Index panel_step) {
    const Packet x = eigen::pset1<Packet>(input);
    unrolled<width / isa.gemm_vectors>([&](Index panel) WINOPOOL_INLINE {
      weights = as_base(panel == 0 ? weights : weights + panel_step);
      unrolled<isa.gemm_vectors>([&](Index j) WINOPOOL_INLINE {
        Packet& sum = sums_[row * width + panel * isa.gemm_vectors + j];
        sum = eigen::pmadd(eigen::ploadu<Packet>(weights + j * packet_lanes), x, sum);
      });
    });
  }

  /// These two put the sums aside in the middle of a stint, and take them up again.
  [[gnu::always_inline]] void pause(float* to) const {
    unrolled<rows * width>([&](Index i) WINOPOOL_INLINE { eigen::pstoreu(to + i * packet_lanes, sums_[i]); });
  }
  [[gnu::always_inline]] void resume(const float* from) {
    unrolled<rows * width>(
        [&](Index i) WINOPOOL_INLINE { sums_[i] = eigen::ploadu<Packet>(from + i * packet_lanes); });
  }

  /// Adds the sums of the earlier terms, if there are any, and stores the result.
  template <bool common = true, bool to_tensor = true>
  [[gnu::always_inline]] void store(const Sweep& sweep, Index row) {
    float* const results = sweep.results + row * sweep.result_stride;
    const auto result = [results, stride = sweep.result_stride](Index i) WINOPOOL_INLINE {
      return results + i / width * stride + i % width * packet_lanes;
    };
    if (sweep.accumulate)
      unrolled<rows * width>([&](Index i) WINOPOOL_INLINE {
        sums_[i] = eigen::padd(sums_[i], eigen::ploadu<Packet>(result(i)));
      });
    if constexpr (packets_are_vectors && to_tensor) {
      if (sweep.destination != nullptr) {
        Array<Vec, rows * width> sums;
        unrolled<rows * width>([&](Index i) WINOPOOL_INLINE { sums[i] = as_vector(sums_[i]); });
        return sweep.destination->store<rows, width, common>(sums, row, sweep.column, sweep.tail);
      }
    }
    unrolled<rows>([&](Index i) WINOPOOL_INLINE {
      float* const to = as_base(result(i * width));
      unrolled<width>([&](Index j)
                          WINOPOOL_INLINE { eigen::pstoreu(to + j * packet_lanes, sums_[i * width + j]); });
    });
  }

  template <class Same>
  [[gnu::always_inline]] static Vec as_vector(Same packet) {
    return Vec(std::bit_cast<Vec::register_type>(packet));
  }

 private:
  Packet sums_[to_size(rows * width)];
};

/// An arithmetic says how the GEMM takes a step, and how it finishes with sums in f32. Operands are counted
/// in words of 32 bits, so a term may stand for several 16-bit ones.
struct F32Arithmetic {
  static constexpr Index step = 1;    ///< terms
  static constexpr Index pixels = 1;  ///< rows of results, for each row of inputs
  static constexpr Index rows(Index packets) { return tile_rows(packets); }
  template <Index height, Index width>
  using Tile = RegisterTile<height, width>;
};

/// Multiplies the next `tiles` register tiles of a sweep.
template <class Arithmetic, Index rows, Index width>
void gemm_kernel(Sweep& sweep, Index tiles) {
  constexpr bool wide = std::same_as<Arithmetic, F32Arithmetic>;
  constexpr Index step = Arithmetic::step;
  constexpr Index lines = ceil_div(width * Index{sizeof(Packet)}, cache_line);
  const Index length = sweep.run_length;
  if (length < 1) __builtin_unreachable();
  const std::uintptr_t prefetch_step = step * sweep.prefetch_step;
  std::uintptr_t prefetch = sweep.prefetch;
  Index first = sweep.row;
  do {
    sweep.look_ahead();
    typename Arithmetic::template Tile<rows, width> tile;
    const float* weights = sweep.weights;
    const Index* run = sweep.runs.data();
    Array<const float*, rows> inputs;
    const Index* const offsets = sweep.rows + first;
    WINOPOOL_UNROLL
    for (Index row = 0; row < rows; ++row) inputs[row] = sweep.inputs + offsets[row];
    if (wide && length == 1) {
      do {
        tile.add(inputs, *run, weights);
        prefetch_lines<lines, Cache::l2>(std::exchange(prefetch, prefetch + prefetch_step));
        weights += width * packet_lanes;
      } while (++run != std::to_address(sweep.runs.end()));
    } else {
      do {
        const Index end = *run + length;
#pragma GCC unroll 2
        for (Index k = *run; k != end;
             k += step, weights += step * width * packet_lanes, prefetch += prefetch_step) {
          tile.add(inputs, k, weights);
          prefetch_lines<lines, Cache::l2>(prefetch);  // in L1, they would push out the weights in use
        }
      } while (++run != std::to_address(sweep.runs.end()));
    }
    if constexpr (wide) {
      tile.template store<(rows + 1 >= tile_rows(width))>(sweep, first);
    } else {
      tile.finish(sweep, first);
    }
    first += rows;
  } while (--tiles > 0);
  sweep.row = first;
  sweep.prefetch = prefetch;
}

using GemmKernels = Array<void (*)(Sweep&, Index), most_tile_rows * isa.gemm_vectors>;

/// By packets, and then by rows.
template <class Arithmetic>
inline constexpr GemmKernels gemm_kernels = []<Index... i>(std::integer_sequence<Index, i...>) {
  return GemmKernels{
      gemm_kernel<Arithmetic, std::min(i % most_tile_rows + 1, Arithmetic::rows(i / most_tile_rows + 1)),
                  i / most_tile_rows + 1>...};
}(std::make_integer_sequence<Index, most_tile_rows * isa.gemm_vectors>());

}  // namespace winopool::detail::inline WINOPOOL_ISA
