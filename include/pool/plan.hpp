// Chooses how to pool a shape, and cuts the output into tiles. A plan depends on neither strides nor threads,
// so every element is computed in the same way whoever computes it.
#pragma once

#include <string>

#include "pool/fold.hpp"
#include "pool/geometry.hpp"
#include "winopool/memory.hpp"
#include "winopool/view.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

enum class Method {
  direct,  ///< one pass, in which each output takes its whole window
  planes,  ///< the same for NCHW with one output to a plane, and many planes at once
  pixels,  ///< depth and height into a band of rows, then width, a pixel at a time
  rows,    ///< the same, but the band holds the padding too, so that lanes can run along a whole row
};

// Costs are in loads of one vector with its merge.
inline constexpr double pass_cost = 2;   ///< storing partial results, and the loops around that
inline constexpr double group_cost = 2;  ///< keeping a suffix and merging it back

/// A pyramid level holds, at every pixel, the merge of this many taps of the level below.
inline constexpr Index radix = 6;
/// The width from which another level pays.
inline constexpr Index pyramid_from = 11;

/// How many windows go in one `Group`, or 1 where that would not pay.
inline Index group_size(const PoolAxis& axis) {
  constexpr Index longest_sum = 1024;
  const bool pays = axis.dilation == 1 && !axis.uneven && axis.kernel > 2 * axis.stride + 2;
  if (!pays || axis.kernel > longest_sum) return 1;
  return std::min({axis.kernel / axis.stride + 1, Group::capacity, axis.output});
}

/// The cost of one output along one axis, if each tap stands for `layers` loads.
inline double sweep_cost(const PoolAxis& axis, Index layers) {
  const auto group = static_cast<double>(group_size(axis));
  const auto taps = static_cast<double>(std::min(axis.kernel, axis.input));
  return (taps + (group - 1) * static_cast<double>(axis.stride)) / group * static_cast<double>(layers) +
         (group > 1 ? group_cost : 0);
}

/// A worker's scratch.
struct Buffers {
  float* band;     ///< the band, and the pyramid's levels above it
  float* staging;  ///< outputs whose pixels are narrower than a vector, which overlap as they are stored
  float* scales;
  float* input;  ///< a transposed tile
  float* output;
};

struct Plan {
  PoolKind kind;
  Layout layout;
  Shape shape;
  PoolAxes axes;

  Method method = Method::direct;
  bool transposed =
      false;         ///< NCHW tiles are turned channels-last on their way in, and back on their way out
  Index slab = 1;    ///< channels in a tile
  Volume tile = {};  ///< outputs in a tile
  Index levels = 0;  ///< of the pyramid
  Index pitch = 0;   ///< between the band's rows
  double cost = 0;   ///< of one vector of outputs

  [[gnu::noinline]] Plan(const PoolOptions& options, const Shape& input, Layout input_layout)
      : kind(options.kind), layout(input_layout), shape(input), axes(pool_axes(options, input.spatial)) {
    choose_lanes();
    choose_method();
    choose_tile();
    if (transposed && transposed_size() > isa.l2_bytes) {
      transposed = false;
      slab = 1;
      choose_method();
      choose_tile();
    }
  }

  [[nodiscard]] Index slabs() const { return ceil_div(shape.channels, slab); }
  [[nodiscard]] Index tiles(Index axis) const { return ceil_div(axes[axis].output, tile[axis]); }
  [[nodiscard]] Index tiles() const { return shape.batch * slabs() * tiles(0) * tiles(1) * tiles(2); }

  [[nodiscard]] double cycles() const {
    const Index outputs = shape.batch * shape.channels * axes[0].output * axes[1].output * axes[2].output;
    return (cost + pass_cost) * static_cast<double>(outputs) / lanes;
  }

  Buffers buffers(Arena& arena) const {
    const bool banded = method == Method::pixels || method == Method::rows;
    return {.band = arena.take<float>(banded ? (levels + 1) * tile[1] * pitch : 0),
            .staging = arena.take<float>(banded ? tile[1] * staging_pitch() : 0),
            .scales = arena.take<float>(method == Method::rows ? staging_pitch() : 0),
            .input = arena.take<float>(transposed ? transposed_size() : 0),
            .output = arena.take<float>(transposed ? tile[0] * tile[1] * tile[2] * slab : 0)};
  }

  [[nodiscard]] Index staging_pitch() const { return round_up(tile[2] * slab + lanes, lanes); }

  [[nodiscard]] Index scratch_bytes() const {
    Arena arena;
    buffers(arena);
    return arena.used();
  }

  [[nodiscard]] std::string describe() const {
    constexpr Array<std::string_view, 4> methods{"direct", "direct over whole planes",
                                                 "separable with lanes across channels",
                                                 "separable with lanes along rows"};
    return concat(kind, " pooling, ", methods[static_cast<Index>(method)], ", ",
                  transposed ? "transposed " : "", "tiles of ", to_extents(tile, shape.rank()), " by ", slab,
                  slab == 1 ? " channel, " : " channels, ", isa.name);
  }

 private:
  /// An upper bound on the positions that a tile spans along an axis.
  [[nodiscard]] Index spanned(Index axis) const {
    return (tile[axis] - 1) * axes[axis].stride + axes[axis].span();
  }
  [[nodiscard]] Index covered(Index axis) const { return std::min(spanned(axis), axes[axis].input); }
  [[nodiscard]] Index transposed_size() const { return covered(0) * covered(1) * covered(2) * slab; }
  [[nodiscard]] Index taps(Index axis) const { return std::min(axes[axis].kernel, axes[axis].input); }

  /// Whether one channel's row can fill vectors straight from the input.
  [[nodiscard]] bool row_fills_lanes() const {
    const PoolAxis& width = axes[2];
    if (width.dilation == 1 && taps(2) >= 2 * lanes && width.kernel <= 2 * width.stride) return true;
    return width.interior.size() == width.output && width.dilation == 1 && width.kernel == width.stride &&
           can_halve(width.stride, width.output);
  }

  void choose_lanes() {
    const PoolAxis& width = axes[2];
    slab = layout == nhwc ? shape.channels : 1;
    if (layout == nhwc) return;
    if (axes[0].output * axes[1].output * width.output == 1 && taps(0) * taps(1) * taps(2) >= lanes) {
      method = Method::planes;
      return;
    }
    const bool long_rows = !width.uneven && (width.stride == 1 ? width.output > strip - lanes
                                                               : can_halve(width.stride, width.output));
    // Where the band is much smaller than the input, its lanes matter less than a transposition costs.
    const bool shrinks = axes[0].stride * axes[1].stride >= 3 && width.input > strip - lanes;
    transposed = !long_rows && !shrinks && !row_fills_lanes() && 2 * shape.channels >= lanes;
    if (transposed) slab = width.stride == 1 ? lanes : std::min(strip, round_up(shape.channels, lanes));
  }

  void choose_method() {
    const PoolAxis& width = axes[2];
    cost = static_cast<double>(taps(0) * taps(1) * taps(2));
    levels = 0;
    if (method == Method::planes) return;
    const double columns = static_cast<double>(width.input) / static_cast<double>(width.output);
    const double separable = columns * (sweep_cost(axes[1], taps(0)) + pass_cost) + sweep_cost(width, 1);
    const bool unpadded_row = width.interior.size() == width.output && width.stride == 1;
    const bool fills_lanes = slab >= lanes || unpadded_row || (slab == 1 && row_fills_lanes());
    method = Method::direct;
    if (fills_lanes && cost <= separable) return;
    cost = separable;
    // Padding far wider than the input, and taps far apart, would fill the band with cells that nobody reads.
    const bool compact = !width.uneven && width.spanned({0, width.output}).size() <= 4 * width.input + strip;
    const bool dense = width.stride == 1 ? slab < strip : 2 * width.stride * slab <= lanes || slab == 1;
    method = compact && dense && (width.stride <= 4 || width.stride < lanes) ? Method::rows : Method::pixels;
    if (method == Method::pixels) return;
    for (Index count = width.kernel; count >= pyramid_from; count /= radix) ++levels;
  }

  void choose_tile() {
    constexpr Index band_floats = 4096;     // half of an L1 cache
    constexpr Index direct_floats = 16384;  // pays for a tile's set-up, yet leaves threads enough to share
    const PoolAxis& width = axes[2];
    const bool banded = method == Method::pixels || method == Method::rows;
    const Index budget = banded || transposed ? band_floats : direct_floats;
    const Index group = banded ? group_size(axes[1]) : 1;
    // Neighbouring tiles both compute the columns that they share, so a tile is several windows wide.
    const Index least_width = banded ? std::min(width.output, 8 * (width.span() - 1) / width.stride + 1) : 1;
    const auto even = [](Index total, Index most, Index multiple) {
      const Index parts = ceil_div(total, round_up(std::clamp<Index>(most, 1, total), multiple));
      return std::min(total, round_up(ceil_div(total, parts), multiple));
    };
    const Index step = std::min(width.stride, width.input);
    const Index window = taps(0) * taps(1) * taps(2);
    if (method == Method::planes) slab = even(shape.channels, budget / window, window < budget ? lanes : 1);
    if (layout == nhwc && banded)
      slab = even(shape.channels, std::max(2 * strip, budget / (group * least_width * step)), strip);
    if (layout == nhwc && !banded)
      slab = even(shape.channels, std::max(4 * strip, 4 * budget / window), strip);
    tile[2] = even(width.output, std::max({least_width, budget / (slab * step), strip / slab}), 1);
    const Index row = slab * covered(2) * (banded && !transposed ? 1 : std::min(axes[1].stride, taps(1)));
    const Index least_height = transposed ? 8 * (axes[1].span() - 1) / axes[1].stride : 1;
    tile[1] = even(axes[1].output, std::max(least_height, budget / row), group);
    tile[0] = transposed ? even(axes[0].output, 4 * (axes[0].span() - 1) / axes[0].stride, 1) : 1;
    // An odd number of vectors keeps the rows in different cache sets. The last one is there to be overrun.
    if (banded)
      pitch = ((ceil_div((method == Method::rows ? spanned(2) : covered(2)) * slab, lanes) + 1) | 1) * lanes;
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
