// The geometry of a sliding window, shared by convolution and pooling.
#pragma once

#include <concepts>

#include "winopool/shape.hpp"

namespace winopool {

/// Padding that differs between the two sides of an axis.
struct Sides {
  Extents before = 0;
  Extents after = 0;
};

/// One width, one per axis, `Sides{.before = ..., .after = ...}`, `same_upper` or `same_lower`.
struct Padding {
  enum class Mode { given, same_upper, same_lower };

  constexpr Padding() = default;
  template <std::integral... I>
    requires(sizeof...(I) >= 1)
  constexpr Padding(I... widths) : Padding(Extents(widths...)) {}
  constexpr Padding(const Extents& widths) : before(widths), after(widths) {}
  constexpr Padding(const Sides& sides) : before(sides.before), after(sides.after) {}
  explicit constexpr Padding(Mode how) : mode(how) {}

  constexpr bool operator==(const Padding&) const = default;

  Mode mode = Mode::given;
  Extents before = 0;
  Extents after = 0;
};

/// As in ONNX: pad so that the output is ceil(input / stride). An odd cell goes at the end, or at the start.
inline constexpr Padding same_upper{Padding::Mode::same_upper};
inline constexpr Padding same_lower{Padding::Mode::same_lower};

namespace detail {

/// One axis of a window laid over an input. Output o reads input o * stride - before + tap * dilation.
struct Axis {
  Index input = 1;
  Index output = 1;
  Index kernel = 1;
  Index stride = 1;
  Index dilation = 1;
  Index before = 0;
  Index after = 0;

  /// The distance that a window covers, from its first tap to its last.
  [[nodiscard]] constexpr Index span() const { return (kernel - 1) * dilation + 1; }
  /// The input position of an output's first tap. It is negative in the leading padding.
  [[nodiscard]] constexpr Index start(Index o) const { return o * stride - before; }
  constexpr bool operator==(const Axis&) const = default;
};

/// Depth, height and width. The axes that a lower rank lacks come first and have size 1.
using Axes = Array<Axis, max_rank>;

/// The value of an option for one of the three axes, or `absent` if a tensor of this rank lacks that axis.
constexpr Index option_at(const Extents& option, Index rank, Index axis, Index absent) {
  const Index own_axis = axis - (max_rank - rank);
  return own_axis < 0 ? absent : option[option.size() == 1 ? 0 : own_axis];
}

/// A rank of 0 stands for one that is not known yet.
inline Refusal check_option(std::string_view name, const Extents& option, Index rank, Index least) {
  if (option.empty()) return concat(name, " is missing");
  if (rank > 0 && option.size() != 1 && option.size() != rank)
    return concat(name, " ", option, " has ", option.size(), " values, but there are ", rank,
                  " spatial axes");
  for (const Index value : option)
    if (value < least || value > max_parameter)
      return concat(name, " is ", option, ", but must be from ", least, " to ", max_parameter);
  return {};
}

/// A window before it meets an input.
struct Window {
  Extents kernel;
  Extents stride;
  Padding padding;
  Extents dilation;
  bool ceil_mode = false;

  constexpr bool operator==(const Window&) const = default;

  /// A rank of 0 stands for one that is not known yet.
  [[nodiscard]] Refusal check(Index rank) const {
    if (auto refusal = check_option("kernel", kernel, rank, 1)) return refusal;
    if (auto refusal = check_option("stride", stride, rank, 1)) return refusal;
    if (auto refusal = check_option("padding", padding.before, rank, 0)) return refusal;
    if (auto refusal = check_option("padding", padding.after, rank, 0)) return refusal;
    return check_option("dilation", dilation, rank, 1);
  }

  /// For a shape that has passed `check_shape`, and an output with this many channels.
  [[nodiscard]] Refusal check(const Shape& input, Index output_channels) const {
    if (auto refusal = check(input.rank())) return refusal;
    for (const Axis& axis : over(input.spatial))
      if (axis.output < 1)
        return concat("kernel ", kernel, " does not fit input ", input.spatial, ": a window spans ",
                      axis.span(), ", and the padded input ", axis.before + axis.input + axis.after);
    return check_shape("output", {input.batch, output_channels, output_extents(input.spatial)});
  }

  [[nodiscard]] Axes over(const Extents& input) const {
    Axes axes;
    for (Index i = max_rank - input.size(); i < max_rank; ++i) {
      const auto at = [&](const Extents& option) { return option_at(option, input.size(), i, 0); };
      axes[i] = fit({.input = at(input),
                     .kernel = at(kernel),
                     .stride = at(stride),
                     .dilation = at(dilation),
                     .before = at(padding.before),
                     .after = at(padding.after)});
    }
    return axes;
  }

  [[nodiscard]] Extents output_extents(const Extents& input) const {
    const Axes axes = over(input);
    return to_extents({axes[0].output, axes[1].output, axes[2].output}, input.size());
  }

 private:
  /// Settles the padding and counts the windows.
  [[nodiscard]] Axis fit(Axis axis) const {
    if (padding.mode != Padding::Mode::given) {
      axis.output = ceil_div(axis.input, axis.stride);
      const Index total = std::max<Index>((axis.output - 1) * axis.stride + axis.span() - axis.input, 0);
      axis.before = padding.mode == Padding::Mode::same_upper ? total / 2 : total - total / 2;
      axis.after = total - axis.before;
      return axis;
    }
    const Index slack =
        axis.before + axis.input + axis.after - axis.span() + (ceil_mode ? axis.stride - 1 : 0);
    axis.output = slack < 0 ? 0 : slack / axis.stride + 1;
    if (ceil_mode && axis.output > 0 && axis.start(axis.output - 1) >= axis.input) --axis.output;
    return axis;
  }
};

}  // namespace detail
}  // namespace winopool
