// How argmax and backward cut up their work. Both gather: each target pixel (an output going forward, an
// input going backward) reduces the source pixels that it is linked to. So tiles of targets are independent,
// and every element is computed in the same way whoever computes it.
#pragma once

#include <numeric>

#include "pool/argmax.hpp"
#include "pool/common/taps.hpp"
#include "pool/common/tile.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

// These were measured on Zen 3 and Zen 5, over the layers in bench/layers/pool.csv.
inline constexpr Index tile_floats = isa.l2_bytes * 3 / 64;  ///< in each of a worker's two buffers
inline constexpr Index row_floats = 2 * tile_floats;  ///< the same, where the tile would lose its whole rows
inline constexpr Index share_floats = 16384;   ///< the same for shares of a gradient, which should stay in L1
inline constexpr Index halos_per_tile = 2;     ///< at least, since neighbours both work on a halo
inline constexpr double wide_pass_cost = 4;    ///< of storing a target, in taps
inline constexpr double narrow_pass_cost = 1;  ///< the same with few channels, which fill only whole rows

// These were measured on Zen 5, over 1-D windows on 1 and 64 channels.
inline constexpr Index long_overlap = 8;  ///< windows over one input, from which they share their work
inline constexpr Index scatter_cost = 4;  ///< of one gradient, in taps of a vector
inline constexpr Index scan_cost = 6;     ///< of a vector of inputs, in taps

inline constexpr Index image_slab = 2 * strip;  ///< tiny images in a tile, to pay for its set-up

enum class Direction { forward, backward };

struct TrainingPlan {
  Direction direction;
  PoolKind kind;
  bool across_images;  ///< see `has_tiny_images`
  Layout layout;
  Shape shape;
  PoolAxes axes;
  Index own_passes = 0;       ///< how many axes, from depth on, are left out of the width's pass
  bool long_windows = false;  ///< the width's pass scans or scatters, and never walks a whole window
  double cycles = 0;
  Index slab = 1;    ///< channels in a tile
  Volume tile = {};  ///< targets in a tile

  [[gnu::noinline]] TrainingPlan(Direction way, const PoolOptions& options, const Shape& input,
                                 Layout input_layout)
      : direction(way),
        kind(options.kind),
        across_images(has_tiny_images(input, input_layout)),
        layout(across_images ? nchw : input_layout),
        shape(as_planned(input, across_images)),
        axes(pool_axes(options, input.spatial)) {
    choose_passes();
    choose_tile();
  }

  /// Whether an axis needs a pass. The width always has one, which alone touches the input.
  [[nodiscard]] bool has_pass(Index axis) const {
    return axis == 2 || !(axes[axis] == Axis{axes[axis].input, axes[axis].input}) || axes[axis].uneven;
  }

  [[nodiscard]] bool separable() const { return own_passes > 0; }

  [[nodiscard]] Index tiles() const {
    Index count = shape.batch * ceil_div(shape.channels, slab);
    for (Index axis = 0; axis < max_rank; ++axis) count *= ceil_div(targets(axis), tile[axis]);
    return count;
  }

  /// Tiles are numbered in memory order.
  [[nodiscard]] PoolTile tile_at(Index number) const {
    Digits digits(number);
    PoolTile result{};
    if (layout == nhwc) result.channels = digits.next_block(shape.channels, slab);
    for (Index axis = max_rank - 1; axis >= 0; --axis)
      result.region[axis] = digits.next_block(targets(axis), tile[axis]);
    if (layout == nchw) result.channels = digits.next_block(shape.channels, slab);
    result.image = digits.rest();
    return result;
  }

  /// An upper bound on the inputs, and on the outputs, that a tile touches along an axis.
  [[nodiscard]] Index extent(Index axis) const {
    const PoolAxis& along = axes[axis];
    const auto with_inputs = [&](Index outputs) {
      return std::max(outputs, std::min(along.input, (outputs - 1) * along.stride + along.span()));
    };
    if (direction == Direction::forward) return with_inputs(tile[axis]);
    const Index outputs =
        std::min(along.output, along.uneven ? capped_product(tile[axis], along.output / along.input + 1) + 2
                                            : (tile[axis] + along.span() - 2) / along.stride + 1);
    return std::max(tile[axis], kind == PoolKind::l2 ? with_inputs(outputs) : outputs);
  }

  [[nodiscard]] bool prefetches() const {
    return direction == Direction::forward && !separable() &&
           shape.size() * Index{sizeof(float)} > uncached_bytes;
  }
  [[nodiscard]] bool scatters() const { return direction == Direction::backward && kind == PoolKind::max; }
  /// How many targets may share one scan.
  [[nodiscard]] Index scanned() const {
    return long_windows && !scatters() ? std::min(extent(2), axes[2].kernel) : 0;
  }

  [[nodiscard]] Index buffer_floats() const {
    return capped_product(capped_product(extent(0), extent(1)), capped_product(extent(2), slab));
  }

  [[nodiscard]] std::string describe() const {
    return concat(direction == Direction::forward ? "argmax " : "backward ",
                  own_passes == 2   ? "separable"
                  : own_passes == 1 ? "plane by plane"
                                    : "direct",
                  !long_windows ? ""
                  : scatters()  ? " by scattering"
                                : " by scanning",
                  " in tiles of ", to_extents(tile, shape.rank()), " by ", slab,
                  across_images ? " images, " : ", ");
  }

 private:
  /// What may lie side by side in a tile.
  [[nodiscard]] Index channels() const { return across_images ? image_slab : shape.channels; }
  [[nodiscard]] Index targets(Index axis) const {
    return direction == Direction::forward ? axes[axis].output : axes[axis].input;
  }

  /// What the width's pass costs for a vector of outputs, in taps, if it takes the windows as long ones.
  [[nodiscard]] Index long_window_cost() const {
    return scatters() ? scatter_cost * std::min(channels(), lanes) : scan_cost * axes[2].stride;
  }

  [[nodiscard]] bool has_long_windows() const {
    const PoolAxis& width = axes[2];
    const Index overlap = std::min(label_count(width) / width.stride, width.output);
    return overlap >= long_overlap && label_count(width) >= long_window_cost();
  }

  /// In taps, for one vector of channels of one image, if `apart` axes have passes of their own.
  [[nodiscard]] double cost(Index apart) const {
    const double store_cost = channels() < strip ? narrow_pass_cost : wide_pass_cost;
    double total = 0;
    double before = real(shape.spatial.volume());
    double after = before;
    double taps = 1;
    for (Index axis = max_rank - 1; axis >= 0; --axis) {
      after *= real(axes[axis].output) / real(axes[axis].input);
      taps *= real(axis == 2 && long_windows ? long_window_cost() : label_count(axes[axis]));
      if (axis > apart) continue;
      if (axis == apart || has_pass(axis))
        total += after * taps + (direction == Direction::forward ? after : before) * store_cost;
      before = after;
      taps = 1;
    }
    return total;
  }

  void choose_passes() {
    long_windows = has_long_windows();
    own_passes = long_windows || cost(2) < cost(0) ? 2 : 0;
    if (!long_windows && has_pass(0) && has_pass(1) && cost(1) < cost(own_passes)) own_passes = 1;
    cycles = cost(own_passes) * real(shape.batch * ceil_div(shape.channels, lanes));
  }

  /// The fewest targets along an axis that keep the work shared with neighbouring tiles small.
  [[nodiscard]] Index least(Index axis) const {
    const PoolAxis& along = axes[axis];
    const Index overlap = along.output > 1 ? std::max<Index>(along.span() - along.stride, 0) : 0;
    const Index inputs = capped_product(halos_per_tile, kind == PoolKind::l2 ? along.span() : overlap);
    const Index fewest = std::max(inputs, axis == 2 && layout == nchw ? 4 * strip : 1);
    return direction == Direction::forward ? ceil_div(fewest, along.stride) : fewest;
  }

  /// Halves the tile, outermost axis first, until it fits.
  void choose_tile() {
    const auto shrink = [&](Index& size, Index fewest, Index multiple, Index budget) {
      while (buffer_floats() > budget && round_up(ceil_div(size, 2), multiple) < size &&
             ceil_div(size, 2) >= fewest)
        size = round_up(ceil_div(size, 2), multiple);
    };
    slab = layout == nhwc || across_images ? channels() : std::min(channels(), strip);
    tile = {targets(0), targets(1), targets(2)};
    const Index floats = layout == nhwc && kind != PoolKind::max ? share_floats : tile_floats;
    for (Index axis = 0; axis < max_rank; ++axis)
      shrink(tile[axis], least(axis), 1, axis < 2 ? floats : row_floats);
    shrink(slab, 1, strip, layout == nhwc ? row_floats : tile_floats);
    if (layout == nchw || buffer_floats() > 4 * row_floats) shrink(slab, 1, lanes, row_floats);
  }
};

/// What a reducer knows about a source's position. Uninitialised, or GCC would fill arrays of these for every
/// pixel.
struct Mark {
  std::int32_t label;  ///< of an input
  float divisor;       ///< of an output, along this axis

  [[gnu::always_inline]] Mark with(Mark other) const { return {label + other.label, divisor}; }
};

/// The sources of one target along one axis.
struct Link {
  Index first = 0;  ///< counted from the tile's first source
  Index count = 0;
  std::int32_t label = 0;  ///< the target's own, if it is an input

  [[nodiscard, gnu::always_inline]] Index end(Index step) const { return first + count * step; }
};

/// The links of a tile's targets along one axis, and the marks of its sources.
struct Fan {
  Link* links = nullptr;
  Mark* marks = nullptr;
  Index step = 1;    ///< between one target's sources
  Index period = 1;  ///< between targets that can have the same sources
  Range targets = {};
  Range sources = {};

  /// Does nothing if the last tile had the same targets.
  void aim(const TrainingPlan& plan, Direction direction, Index axis, Range wanted) {
    if (wanted.begin == targets.begin && wanted.end == targets.end) return;
    targets = wanted;
    const Index unit = plan.kind == PoolKind::max ? label_unit(plan.axes, axis) : 0;
    if (direction == Direction::forward) return link_outputs(plan.axes[axis], unit);
    link_inputs(plan.axes[axis], plan.kind, unit);
  }

 private:
  template <class Labelled>
  static void label(const PoolAxis& axis, Index unit, Range inputs, Labelled* to) {
    const Index count = label_count(axis);
    Index phase = inputs.begin % axis.dilation;
    Index digit = inputs.begin / axis.dilation % count;
    for (Index i = 0; i < inputs.size(); ++i) {
      to[i] = {};
      to[i].label = static_cast<std::int32_t>(digit * unit);
      if (++phase < axis.dilation) continue;
      phase = 0;
      if (++digit == count) digit = 0;
    }
  }

  [[gnu::noinline]] void link_outputs(const PoolAxis& axis, Index unit) {
    step = axis.dilation;
    period = axis.period();
    sources = targets.size() > 0 ? axis.covered(targets) : Range{};
    label(axis, unit, sources, marks);
    for (Index o = targets.begin; o < targets.end; ++o) {
      const Reach reach = axis.reach(o);
      links[o - targets.begin] = {reach.first - sources.begin, reach.count};
    }
  }

  /// How many windows have the given end of their span below `position`.
  static Index windows_below(const PoolAxis& axis, Index Range::* side, Index position) {
    Range left{0, axis.output};
    while (left.size() > 0) {
      const Index middle = std::midpoint(left.begin, left.end);
      left = axis.spanned({middle, middle + 1}).*side < position ? Range{middle + 1, left.end}
                                                                 : Range{left.begin, middle};
    }
    return left.begin;
  }

  [[gnu::noinline]] void link_inputs(const PoolAxis& axis, PoolKind kind, Index unit) {
    step = axis.period();
    period = axis.dilation;
    sources = {windows_below(axis, &Range::end, targets.begin + 1),
               windows_below(axis, &Range::begin, targets.end)};
    label(axis, unit, targets, links);
    // Windows move one way, so each is the first over some of its last taps, and the last over some of its
    // first.
    constexpr Index open = -1;
    for (Index o = 0; o < sources.size(); ++o) {
      const Reach reach = axis.reach(sources.begin + o);
      marks[o] = {.label = 0, .divisor = static_cast<float>(divisor(kind, reach))};
      const Range span = targets_of(axis, reach);
      for (Index i = span.end - axis.dilation; i >= span.begin && links[i].count == 0; i -= axis.dilation)
        links[i] = {o, open, links[i].label};
    }
    for (Index o = sources.size() - 1; o >= 0; --o) {
      const Range span = targets_of(axis, axis.reach(sources.begin + o));
      for (Index i = span.begin; i < span.end && links[i].count == open; i += axis.dilation)
        links[i].count = (step == 1 ? o - links[i].first : (o - links[i].first) / step) + 1;
    }
  }

  /// From a window's first tap among the targets to a step past its last, counted from the first target.
  [[nodiscard]] Range targets_of(const PoolAxis& axis, const Reach& reach) const {
    const Index first = reach.first - targets.begin;
    if (axis.dilation == 1) return {std::max<Index>(first, 0), std::min(first + reach.count, targets.size())};
    const Range taps = inside(first, axis.dilation, reach.count, targets.size());
    return {first + taps.begin * axis.dilation, first + taps.end * axis.dilation};
  }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
