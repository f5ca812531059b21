// Chooses how to pool a shape, and cuts the output into tiles. A plan depends on neither strides nor threads,
// so every element is computed in the same way whoever computes it.
#pragma once

#include <bit>
#include <string>

#include "pool/common/geometry.hpp"
#include "pool/forward/fold.hpp"
#include "winopool/view.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

enum class Method {
  direct,   ///< one pass, in which each output takes its whole window
  planes,   ///< the same for NCHW with one output to a plane, and many planes at once
  rolling,  ///< one pass down the columns, which keeps the last two rows' results in registers
  pixels,   ///< depth and height into a band of rows, then width, a pixel at a time
  rows,     ///< the same, but the band holds the padding too, so that lanes can run along a whole row
};

// Costs are in loads of one vector with its merge.
inline constexpr double pass_cost = 2;   ///< storing partial results, and the loops around that
inline constexpr double group_cost = 2;  ///< keeping a suffix and merging it back

// These were measured on Zen 3, over the layers in bench/layers/pool.csv.
inline constexpr double bytes_per_cycle = 16;      ///< from the shared cache
inline constexpr Index tile_bytes = 16384;         ///< in a band or a transposed tile: half of an L1 cache
inline constexpr Index streamed_elements = 16384;  ///< in a tile without scratch, to pay for its set-up
inline constexpr Index direct_elements =
    49152;                                 ///< the same where each is read about once, measured on Zen 5
inline constexpr Index rolled_rows = 16;   ///< in a tile of a tall map, which reads two more
inline constexpr Index most_workers = 64;  ///< that a large input should keep busy

// Where the search changes its mind.
inline constexpr Index most_transposed_bytes = 2 * isa.l2_bytes;  ///< in a tile
inline constexpr Index long_row = isa.long_row_strips * strip;  ///< outputs that pay for an NCHW row's set-up
inline constexpr Index transposed_row =
    4 * lanes;                                    ///< inputs: shorter pieces of a row waste part of a square
inline constexpr Index narrow_slab = 4 * strip;   ///< channels: fewer stream badly
inline constexpr Index wide_slab = 8 * strip;     ///< channels: with more, each tap is a stream of its own
inline constexpr Index grouped_slab = 2 * strip;  ///< the fewest channels in a band that `Group`s fill
inline constexpr Index big_tile = 8 * streamed_elements;  ///< inputs: enough for a worker of their own
inline constexpr Index most_parts = 16;  ///< of one window: enough workers to use all of the memory's speed
inline constexpr Index steep_shrink = 16 * lanes;  ///< inputs to an output, from which transposing never pays
inline constexpr Index widest_rolled = 5;          ///< taps in a row of a rolled window
inline constexpr Index deepest_rolled = 3;         ///< its layers
inline constexpr Index widest_band = 4;            ///< in input widths, padding included
/// Neighbouring tiles both work on the input that they share, so along each axis a tile is this many windows
/// long.
inline constexpr Volume windows_per_tile{4, 8, 16};
inline constexpr Index windows_per_split_band = 4;  ///< the same along the width, when workers need tiles

/// A pyramid level holds, at every pixel, the merge of this many taps of the level below.
inline constexpr Index radix = 6;
/// The width from which another level pays.
inline constexpr Index pyramid_from = 11;

/// The same with a stride, in loads of a whole window.
inline constexpr Index strided_pyramid_from = 24;

inline Index pyramid_levels(Index kernel) {
  Index levels = 0;
  for (; kernel >= pyramid_from; kernel /= radix) ++levels;
  return levels;
}

/// The most windows in a `Group` along the height, where each takes a row of the band.
inline constexpr Index tallest_group = 32;

/// The taps between the starts of windows that are a period apart.
inline Index tap_stride(const PoolAxis& axis) { return axis.stride / std::gcd(axis.stride, axis.dilation); }

/// How many windows go in one `Group` along height (1) or width (2), or 1 where that would not pay.
inline Index group_size(const PoolAxes& axes, Index which) {
  const PoolAxis& axis = axes[which];
  const Index stride = tap_stride(axis);
  const bool pays = (axis.dilation == 1 || which == 2) && !axis.uneven && axis.kernel > 2 * stride + 4;
  if (!pays) return 1;
  const Index size = std::min(axis.kernel / stride + 1, ceil_div(axis.output, axis.period()));
  return which == 1 ? std::min(size, tallest_group) : size;
}

/// The cost of one output along one axis, if each tap stands for `layers` loads.
inline double sweep_cost(const PoolAxes& axes, Index which, Index layers) {
  const PoolAxis& axis = axes[which];
  const auto group = real(group_size(axes, which));
  const auto taps = real(std::min(axis.kernel, axis.input));
  return (taps + (group - 1) * real(tap_stride(axis))) / group * real(layers) + (group > 1 ? group_cost : 0);
}

/// A worker's scratch.
struct Buffers {
  Target band;  ///< the band, and the pyramid's levels above it
  float* divisors;
  Target input;  ///< a transposed tile
  Target output;
  Group::Room group;
  Target parts;  ///< of cut windows, channels last. All workers use those of the first.
};

struct ForwardPlan {
  PoolKind kind;
  bool across_images;  ///< see `has_tiny_images`
  Layout layout;
  Shape shape;
  PoolAxes axes;
  Index element_bytes;
  Index partial_bytes;  ///< of an element in scratch
  Index vector;         ///< elements in a vector of those

  /// A large global window is cut along one axis, and `axes` then has an output for each part.
  Index parts = 1;
  Index cut_axis = 0;
  float whole_divisor = 1;

  Method method = Method::direct;
  bool transposed = false;  ///< NCHW tiles are turned channels-last on their way in, and back again
  Index slab = 1;           ///< channels in a tile that lie side by side
  Index stack = 1;          ///< channels in a tile that lie in planes of their own
  Volume tile = {};         ///< outputs in a tile
  Index levels = 0;         ///< of the pyramid
  Index pitch = 0;          ///< between the band's rows
  bool prefetches = false;
  double cost = 0;  ///< of one vector of outputs

  [[gnu::noinline]] ForwardPlan(const PoolOptions& options, const Shape& input, Layout input_layout,
                                Index bytes)
      : kind(options.kind),
        across_images(has_tiny_images(input, input_layout)),
        layout(across_images ? nchw : input_layout),
        shape(as_planned(input, across_images)),
        axes(pool_axes(options, input.spatial)),
        element_bytes(bytes),
        partial_bytes(kind == PoolKind::max ? bytes : Index{sizeof(float)}),
        vector(Index{sizeof(Vec)} / partial_bytes) {
    cut_window();
    for (const bool may_transpose : {parts == 1, false}) {
      choose_lanes(may_transpose);
      choose_method();
      choose_tile();
      if (!transposed || transposed_size() * partial_bytes <= most_transposed_bytes) break;
    }
    prefetches = !transposed && method != Method::rolling && shape.size() * bytes > uncached_bytes;
  }

  [[nodiscard]] bool banded() const { return method == Method::pixels || method == Method::rows; }
  [[nodiscard]] Index taps(Index axis) const { return std::min(axes[axis].kernel, axes[axis].input); }
  [[nodiscard]] Index taps() const { return taps(0) * taps(1) * taps(2); }
  [[nodiscard]] Index tiles(Index axis) const { return ceil_div(axes[axis].output, tile[axis]); }
  [[nodiscard]] Index image_tiles() const {
    return ceil_div(shape.channels, slab * stack) * tiles(0) * tiles(1) * tiles(2);
  }
  [[nodiscard]] Index tiles() const { return shape.batch * image_tiles(); }
  /// How many images have their parts in scratch together.
  [[nodiscard]] Index images_at_once() const { return ceil_div(most_workers, image_tiles()); }
  /// Whether the passes take the root. Like the division, that waits until parts are merged.
  [[nodiscard]] bool takes_root() const { return kind == PoolKind::l2 && parts == 1; }

  [[nodiscard]] double cycles() const {
    const Index outputs = shape.batch * shape.channels * axes[0].output * axes[1].output * axes[2].output;
    return (cost + pass_cost) * real(outputs) / real(vector) +
           real(shape.size() * element_bytes) / bytes_per_cycle;
  }

  Buffers buffers(Arena& arena) const {
    const auto partials = [&](Index count) {
      return Target{arena.take<std::byte>(count * partial_bytes), partial_bytes};
    };
    const Index across = method == Method::pixels ? std::min(group_size(axes, 2), tile[2]) : 0;
    const Index members = banded() ? std::max(row_group(), across) : 0;
    return {.band = partials(banded() ? (levels + 1) * tile[1] * pitch : 0),
            .divisors = arena.take<float>(method == Method::rows ? tile[2] * slab + lanes : 0),
            .input = partials(transposed ? transposed_size() : 0),
            .output = partials(transposed ? tile[0] * tile[1] * tile[2] * slab : 0),
            .group = {arena.take<Group::Member>(members), arena.take<Vec>(members * strip_vectors)},
            .parts = partials(parts > 1 ? images_at_once() * parts * shape.channels : 0)};
  }

  [[nodiscard]] Index scratch_bytes() const {
    Arena arena;
    buffers(arena);
    // A gap, or the hardware would prefetch the rows after this worker's band away from the next worker.
    arena.take<std::byte>(banded() ? tile[1] * pitch * partial_bytes : 0);
    return arena.used();
  }

  [[nodiscard, gnu::cold]] std::string describe() const {
    constexpr Array<std::string_view, 5> methods{
        "direct", "direct over whole planes", "rolling down the columns",
        "separable with lanes across channels", "separable with lanes along rows"};
    return concat(kind, " pooling, ", methods[static_cast<Index>(method)], ", ",
                  transposed ? "transposed " : "", "tiles of ", to_extents(tile, shape.rank()), " by ",
                  slab * stack,
                  slab * stack == 1 ? " channel, "
                  : across_images   ? " images, "
                                    : " channels, ",
                  parts > 1 ? concat(parts, " parts to a window, ") : "", isa.name);
  }

 private:
  /// An upper bound on the positions that a tile spans along an axis.
  [[nodiscard]] Index spanned(Index axis) const {
    return (tile[axis] - 1) * axes[axis].stride + axes[axis].span();
  }
  [[nodiscard]] Index covered(Index axis) const { return std::min(spanned(axis), axes[axis].input); }
  [[nodiscard]] Index transposed_size() const { return covered(0) * covered(1) * covered(2) * slab; }

  /// Whether one channel's row can fill vectors straight from the input.
  [[nodiscard]] bool row_fills_lanes() const {
    const PoolAxis& width = axes[2];
    if (width.dilation == 1 && taps(2) >= 2 * lanes && width.kernel <= 2 * width.stride) return true;
    return width.interior.size() == width.output && width.dilation == 1 && width.kernel == width.stride &&
           kind != PoolKind::l2 && can_halve(width.stride, width.output);
  }

  /// Whether rolling fits the window, for pixels of this many channels.
  [[nodiscard]] bool can_roll(Index channels) const {
    const PoolAxis& height = axes[1];
    const PoolAxis& width = axes[2];
    // With narrower vectors, rolling wide pixels through several layers took twice as long as a band.
    const Index layers = channels < strip || loads_lines ? deepest_rolled : 1;
    if (kind == PoolKind::l2 || height.uneven || height.kernel != Descent::height || height.stride != 1 ||
        height.dilation != 1 || taps(2) > widest_rolled || taps(0) > layers)
      return false;
    // The columns that touch the padding go one pixel at a time.
    return channels >= strip ||
           (width.stride == 1 && (channels == 1 || channels >= vector) &&
            width.interior.size() * channels >= std::max(strip, width.output * channels / 2));
  }

  /// One window would be one worker's, so a large one is cut, whatever the number of threads.
  void cut_window() {
    const Index elements =
        shape.spatial.volume() * (layout == nhwc ? std::min(shape.channels, narrow_slab) : 1);
    if (elements < 2 * big_tile) return;
    for (const PoolAxis& axis : axes)
      if (axis.output > 1 || axis.reach(0).count < axis.input) return;
    const auto wanted = static_cast<Index>(std::bit_ceil(to_size(std::min(elements / big_tile, most_parts))));
    for (Index axis = 0; axis < max_rank; ++axis) {
      whole_divisor *= static_cast<float>(divisor(kind, axes[axis].reach(0)));
      axes[axis] = PoolAxis::adaptive(axes[axis].input, 1);
      if (axes[cut_axis].input < std::min(wanted, axes[axis].input)) cut_axis = axis;
    }
    const Index input = axes[cut_axis].input;
    const Index length = ceil_div(input, wanted);
    parts = ceil_div(input, length);
    axes[cut_axis] = PoolAxis::sliding({input, parts, length, length});
  }

  void choose_lanes(bool may_transpose) {
    const PoolAxis& width = axes[2];
    slab = layout == nhwc ? shape.channels : across_images ? strip : 1;
    transposed = across_images;
    if (layout == nhwc || across_images) return;
    const Index outputs = axes[0].output * axes[1].output * width.output;
    if (outputs == parts && taps() >= lanes) method = Method::planes;
    const bool long_rows = !width.uneven && (width.stride == 1 ? width.output >= long_row
                                                               : can_halve(width.stride, width.output));
    // Where there are few outputs, their lanes matter less than transposing the whole input costs.
    const bool shrinks = shape.spatial.volume() >= steep_shrink * outputs && width.input >= strip;
    transposed = may_transpose && method != Method::planes && !long_rows && !shrinks && !row_fills_lanes() &&
                 2 * shape.channels >= vector;
    if (transposed) slab = width.stride == 1 ? vector : std::min(strip, round_up(shape.channels, vector));
  }

  /// With stride, each narrow pixel takes a vector to itself.
  [[nodiscard]] double waste() const {
    return axes[2].stride > 1 ? std::max(real(vector) / real(slab), 1.0) : 1;
  }

  [[nodiscard]] double separable_cost() const {
    const double columns = real(axes[2].input) / real(axes[2].output);
    return columns * (sweep_cost(axes, 1, taps(0)) + pass_cost) + sweep_cost(axes, 2, 1) * waste();
  }

  [[nodiscard]] bool direct_pays() const {
    const PoolAxis& width = axes[2];
    const bool halves = slab == 1 && row_fills_lanes();
    const bool fills_lanes = slab >= vector || width.stride > 1 || width.interior.size() == width.output;
    const bool whole_rows = taps(2) == width.input && width.output == 1;  // which are one stream
    const bool scattered = slab >= wide_slab && taps() > 2 * most_streams && !whole_rows;
    return fills_lanes && !scattered && real(taps()) * (halves ? 1 : waste()) <= separable_cost();
  }

  /// Padding far wider than the input would fill the band with cells that nobody reads.
  [[nodiscard]] bool padded_band_pays() const {
    const PoolAxis& width = axes[2];
    if (width.uneven || width.spanned({0, width.output}).size() > widest_band * width.input + strip)
      return false;
    // A group takes as long as for a whole strip of channels, and so does about one level of a pyramid.
    if (slab >= vector && group_size(axes, 2) > 1 && pyramid_levels(width.kernel) * slab >= strip)
      return false;
    if (width.stride == 1) return slab < strip;
    // Groups need whole vectors, so narrow pixels share their work in a pyramid, at every position.
    const Index loads = slab == 1 && width.dilation == 1 ? width.kernel / lanes : width.kernel;
    return (slab == 1 && can_halve(width.stride, width.output)) ||
           (slab < vector && loads >= strided_pyramid_from &&
            width.kernel >= strided_pyramid_from * width.stride / radix);
  }

  void choose_method() {
    cost = real(taps());
    levels = 0;
    if (method == Method::planes) return;
    if (can_roll(slab)) {
      method = Method::rolling;
      cost = real(taps(0) * taps(2)) + pass_cost;
    } else if (direct_pays()) {
      method = Method::direct;
    } else {
      method = padded_band_pays() ? Method::rows : Method::pixels;
      cost = separable_cost();
    }
    if (method == Method::rows) levels = pyramid_levels(axes[2].kernel);
  }

  /// The size of the fewest equal parts, of about `most` at most, that cover `total`.
  static Index even(Index total, Index most, Index multiple = 1) {
    const Index count = ceil_div(total, round_up(std::clamp<Index>(most, 1, total), multiple));
    return std::min(total, round_up(ceil_div(total, count), multiple));
  }

  /// The outputs that span so many windows.
  [[nodiscard]] Index least(Index axis, Index windows) const {
    const PoolAxis& along = axes[axis];
    return std::min(along.output, capped_product(windows, along.span() - 1) / along.stride + 1);
  }
  [[nodiscard]] Index least(Index axis) const { return least(axis, windows_per_tile[axis]); }

  [[nodiscard]] bool buffered() const { return banded() || transposed; }
  /// The elements that a tile should hold.
  [[nodiscard]] Index budget() const {
    if (buffered()) return tile_bytes / partial_bytes;
    return method == Method::direct ? direct_elements : streamed_elements;
  }
  [[nodiscard]] Index least_columns() const {
    return std::max(buffered() ? least(2) : 1, transposed ? ceil_div(transposed_row, column_step()) : 1);
  }
  [[nodiscard]] Index column_step() const { return std::min(axes[2].stride, axes[2].input); }
  [[nodiscard]] Index row_group() const { return banded() ? group_size(axes, 1) : 1; }
  [[nodiscard]] Index rolled_height() const {
    return axes[1].output <= Descent::capacity ? axes[1].output : rolled_rows;
  }

  void choose_slab() {
    const Index fewest = !banded() ? narrow_slab : row_group() > 1 ? grouped_slab : wide_slab;
    const Index fitting =
        banded() ? budget() / (row_group() * least_columns() * column_step()) : big_tile / taps();
    slab = even(slab, std::max(fewest, fitting), strip);
  }

  /// Rolled tiles are tall, so they must be narrow for threads to have enough of them.
  void choose_width() {
    const Index column =
        slab * column_step() * (method == Method::rolling ? ceil_div(rolled_height(), 2) : 1);
    tile[2] = even(axes[2].output, std::max({least_columns(), budget() / column, strip / slab}));
  }

  void choose_height() {
    const Index input_rows = banded() && !transposed ? 1 : std::min(axes[1].stride, taps(1));
    const Index fitting = budget() / (slab * std::max<Index>(covered(2), 1) * input_rows);
    const Index height = method == Method::rolling ? std::clamp(fitting, rolled_height(), Descent::capacity)
                                                   : std::max(fitting, transposed ? least(1) : 1);
    tile[1] = even(axes[1].output, height, row_group());
  }

  /// Where there are few outputs, only channels are left to share among threads.
  void split_channels() {
    const Index wanted = std::min(shape.size() / big_tile * 2, most_workers);
    const Index slabs = wanted / std::max<Index>(shape.batch * tiles(0) * tiles(1) * tiles(2), 1);
    if (slabs > 1)
      slab = std::min(slab, even(shape.channels, std::max(shape.channels / slabs, narrow_slab), strip));
  }

  /// A job that can keep every worker busy needs two tiles for each, or some would get twice the others'
  /// work.
  void split_bands() {
    if (useful_workers(cycles(), most_workers) < most_workers) return;
    while (tiles() < 2 * most_workers &&
           tile[2] >= 2 * std::max(least(2, windows_per_split_band), strip / slab))
      tile[2] = ceil_div(tile[2], 2);
  }

  /// Small planes of NCHW go several to a tile.
  void stack_planes() {
    const Index planes = budget() / shape.spatial.volume();
    stack = even(shape.channels, planes, method == Method::planes && planes > 1 ? lanes : 1);
  }

  /// An odd number of vectors keeps the rows in different cache sets. The last one is there to be overrun.
  void choose_pitch() {
    const Index columns = method == Method::rows ? spanned(2) : covered(2);
    pitch = ((ceil_div(columns * slab, vector) + 1) | 1) * vector;
  }

  void choose_tile() {
    stack = 1;
    if (layout == nhwc) choose_slab();
    choose_width();
    choose_height();
    tile[0] = transposed ? even(axes[0].output, least(0)) : 1;
    if (parts > 1) tile = {1, 1, 1};
    if (layout == nhwc) split_channels();
    if (layout == nchw && !buffered() && tiles(0) * tiles(1) * tiles(2) == 1) stack_planes();
    if (!banded()) return;
    split_bands();
    choose_pitch();
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
