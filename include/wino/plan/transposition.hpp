// A transposed layer as ordinary layers of stride 1. Along an axis, tap t of input i reaches output
//
//   i * stride + t * dilation - before
//
// So the taps t, t + period, ..., with period = stride / gcd(stride, dilation), all reach one lattice of
// outputs, a phase, and make a dense kernel there. Phases with equally many taps read the same pixels, so
// together they are one layer with that many times the outputs: a part.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "wino/plan/filter_map.hpp"

namespace winopool::detail {

/// Rounds down, for any a.
constexpr Index floor_div(Index a, Index b) { return a / b - (a % b < 0 ? 1 : 0); }

struct TransposedAxis {
  Index kernel = 1, stride = 1, dilation = 1;
  Index before = 0, after = 0;  ///< outputs that are cropped. Output padding makes `after` less.

  [[nodiscard]] Index period() const { return stride / std::gcd(stride, dilation); }
  /// Each is named by its first tap.
  [[nodiscard]] Index phases() const { return std::min(kernel, period()); }
  [[nodiscard]] Index taps(Index phase) const { return ceil_div(kernel - phase, period()); }
  [[nodiscard]] Index reach() const { return (kernel - 1) * dilation; }
  /// Anything over `max_elements` means too large.
  [[nodiscard]] Index output(Index input) const {
    Index spread = 0;
    if (__builtin_mul_overflow(input - 1, stride, &spread) || spread > 2 * max_elements)
      return max_elements + 1;
    return spread + reach() + 1 - before - after;
  }

  /// The sets of phases that make a part each.
  [[nodiscard]] std::vector<Range> sets(bool together) const {
    std::vector<Range> result;
    const Index longer = (kernel - 1) % period() + 1;
    for (Index first = 0; first < phases(); first = result.back().end)
      result.push_back({first, !together ? first + 1 : first < longer ? longer : phases()});
    return result;
  }

  /// A part's first output is for this input position, which may lie outside.
  [[nodiscard]] Index first_position(Range set) const {
    return -floor_div((set.end - 1) * dilation - before, stride);
  }

  /// The window of a part. Its padding may be negative.
  [[nodiscard]] Axis window(Range set) const {
    Axis axis{.kernel = taps(set.begin), .dilation = dilation / std::gcd(stride, dilation)};
    axis.before = axis.span() - 1 - first_position(set);
    axis.after = floor_div(reach() - after - set.begin * dilation, stride);
    return axis;
  }

  /// Where some of a part's outputs go, for one of its phases. They may lie outside.
  [[nodiscard]] Steps place(Range set, Index phase, const Steps& outputs) const {
    return {(first_position(set) + outputs.first) * stride + phase * dilation - before, outputs.count,
            outputs.count > 1 ? outputs.step * stride : 1};
  }

  /// Whether any tap reaches an output's lattice.
  [[nodiscard]] bool reaches(Index position) const {
    for (Index phase = 0; phase < phases(); ++phase)
      if ((position + before - phase * dilation) % stride == 0) return true;
    return false;
  }
};

/// A set of phases for each axis.
using PhaseSet = Array<Range, max_rank>;

inline Index phases_in(const PhaseSet& set) { return set[0].size() * set[1].size() * set[2].size(); }

/// One of a set's phases, in the order of the part's output channels.
inline Volume phase_at(const PhaseSet& set, Index number) {
  Digits digits(number);
  Volume phase;
  for (Index axis = max_rank - 1; axis >= 0; --axis)
    phase[axis] = set[axis].begin + digits.next(set[axis].size());
  return phase;
}

class Transposition {
 public:
  /// Each part is planned and packed on its own, so there must not be too many.
  static constexpr Index max_parts = 4096;

  Layer whole;  ///< with the channels, activations and options, but not the window, of the transposed layer
  Array<TransposedAxis, max_rank> axes = {};

  /// For arguments that have passed `check`.
  Transposition(const FilterShape& filters, const ConvOptions& options)
      : whole(as_ordinary(filters, options.groups), options) {
    for (Index i = max_rank - whole.rank(); i < max_rank; ++i) {
      const auto at = [&](const Extents& option) { return option_at(option, whole.rank(), i, 0); };
      TransposedAxis& axis = axes[i] = {at(filters.kernel), at(options.stride), at(options.dilation),
                                        at(options.padding.before), at(options.padding.after)};
      if (options.padding.mode != Padding::Mode::given) {
        const Index total = axis.reach() + 1 + at(options.output_padding) - axis.stride;
        axis.before =
            std::max<Index>(options.padding.mode == Padding::Mode::same_upper ? total : total + 1, 0) / 2;
        axis.after = total - axis.before;
      }
      axis.after -= at(options.output_padding);
    }
  }

  [[nodiscard]] static Refusal check(const FilterShape& filters, ConvOptions options) {
    if (options.groups < 1 || (filters.inputs > 0 && filters.inputs % options.groups != 0))
      return concat("groups is ", options.groups, ", but must be 1 or more and divide the ", filters.inputs,
                    " input channels");
    const Extents more = std::exchange(options.output_padding, 0);
    const std::optional<Shape> typical = std::exchange(options.typical_input, std::nullopt);
    if (auto refusal = check_layer(
            filters.inputs > 0 && filters.outputs > 0 ? as_ordinary(filters, options.groups) : filters,
            options))
      return refusal;
    if (auto refusal = check_option("output_padding", more, filters.kernel.size(), 0)) return refusal;
    if (options.padding_mode != PaddingMode::zeros)
      return concat("padding_mode is ", options.padding_mode, ", but a transposed layer takes only zeros");
    options.output_padding = more;
    const Transposition layer(filters, options);
    for (Index i = 0; i < max_rank; ++i)
      if (option_at(more, filters.kernel.size(), i, 0) >=
          std::max(layer.axes[i].stride, layer.axes[i].dilation))
        return concat("output_padding is ", more, ", but must be less than stride ", options.stride,
                      " or dilation ", options.dilation);
    if (!layer.shares_phases() &&
        layer.axes[0].phases() * layer.axes[1].phases() * layer.axes[2].phases() > max_parts)
      return concat("kernel ", filters.kernel, " and stride ", options.stride,
                    " make too many phases: with groups or dilation, the limit is ", max_parts);
    return typical ? layer.check_input("typical_input", *typical) : Refusal();
  }

  [[nodiscard]] Refusal check_input(std::string_view name, const Shape& input) const {
    if (auto refusal = whole.check_channels(name, input)) return refusal;
    const Shape output = output_shape(input);
    if (*std::min_element(output.spatial.begin(), output.spatial.end()) < 1)
      return concat("padding crops all of the output of ", name, " ", input.spatial, ", which would be ",
                    output.spatial);
    return check_shape("output", output);
  }

  [[nodiscard]] Shape output_shape(const Shape& input) const {
    const Volume size = to_volume(input.spatial, 1);
    return {input.batch, whole.all_outputs(),
            to_extents({axes[0].output(size[0]), axes[1].output(size[1]), axes[2].output(size[2])},
                       input.rank())};
  }

  /// Whether every output is in some phase.
  [[nodiscard]] bool reaches_all() const {
    return std::all_of(axes.begin(), axes.end(),
                       [](const TransposedAxis& axis) { return axis.phases() == axis.stride; });
  }

  [[nodiscard]] std::vector<PhaseSet> parts() const {
    std::vector<PhaseSet> result;
    for (const Range z : axes[0].sets(shares_phases()))
      for (const Range y : axes[1].sets(shares_phases()))
        for (const Range x : axes[2].sets(shares_phases())) result.push_back({z, y, x});
    return result;
  }

  [[nodiscard]] Window window(const PhaseSet& part) const {
    const auto each = [&](Index Axis::* field) {
      return to_extents(
          {axes[0].window(part[0]).*field, axes[1].window(part[1]).*field, axes[2].window(part[2]).*field},
          whole.rank());
    };
    return {each(&Axis::kernel), 1, Sides{each(&Axis::before), each(&Axis::after)}, each(&Axis::dilation)};
  }

  [[nodiscard]] FilterMap filters_of(const PhaseSet& part, FilterOrder order) const {
    FilterMap map({whole.all_inputs(), whole.outputs, whole.window.kernel, order}, whole.groups);
    map.outputs = whole.outputs;
    std::swap(map.output_step, map.input_step);
    map.phase_step = map.tap_step;
    for (Index i = 0; i < max_rank; ++i) {
      map.phases[i] = part[i].size();
      map.first_tap +=
          (part[i].begin + (axes[i].taps(part[i].begin) - 1) * axes[i].period()) * map.tap_step[i];
      map.tap_step[i] *= -std::min(axes[i].period(), axes[i].kernel);
    }
    return map;
  }

 private:
  static FilterShape as_ordinary(const FilterShape& filters, Index groups) {
    return {capped_product(filters.outputs, groups), filters.inputs / groups, filters.kernel};
  }

  /// A group's phases would make a depthwise layer an ordinary one, and dilated ones lie far apart.
  [[nodiscard]] bool shares_phases() const {
    return whole.groups == 1 && std::all_of(axes.begin(), axes.end(), [](const TransposedAxis& axis) {
             return axis.dilation == 1 || axis.phases() == 1;
           });
  }
};

}  // namespace winopool::detail
