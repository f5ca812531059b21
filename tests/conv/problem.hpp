// A convolution with seeded weights, stated once for both the library and the reference.
#pragma once

#include <algorithm>
#include <array>

#include "tests/conv/reference.hpp"
#include "tests/support/data.hpp"
#include "tools/common/conv.hpp"

namespace test {

struct Problem {
  reference::Layer layer;
  Index rank;
  std::vector<float> weights;
  std::vector<float> bias;
  std::vector<wp::bf16> rounded;  ///< the weights, if they are given as bf16

  Problem(const reference::Layer& sizes, Index spatial_axes, Random& random)
      : layer(sizes),
        rank(spatial_axes),
        weights(random.values(filter_shape().size())),
        bias(random.values(layer.groups * layer.outputs)) {}

  /// Two-dimensional, with a square kernel and padding that keeps the size.
  static Problem square(Index inputs, Index outputs, Index height, Index width, Index kernel,
                        Random& random) {
    const auto axis = [&](Index size) {
      return reference::Axis{.input = size, .kernel = kernel, .before = kernel / 2, .after = kernel / 2};
    };
    return {{.inputs = inputs, .outputs = outputs, .axes = {{{}, axis(height), axis(width)}}}, 2, random};
  }

  [[nodiscard]] wp::Extents extents(long reference::Axis::* field) const {
    wp::Extents result;
    for (Index axis = 3 - rank; axis < 3; ++axis)
      result.push_back(layer.axes.at(static_cast<std::size_t>(axis)).*field);
    return result;
  }

  [[nodiscard]] wp::Shape shape() const {
    return {layer.batch, layer.groups * layer.inputs, extents(&reference::Axis::input)};
  }
  [[nodiscard]] wp::FilterShape filter_shape() const {
    if (layer.transposed)
      return {layer.outputs, layer.groups * layer.inputs, extents(&reference::Axis::kernel)};
    return {layer.groups * layer.outputs, layer.inputs, extents(&reference::Axis::kernel)};
  }
  [[nodiscard]] wp::Filters<float> filters() const { return {weights, filter_shape()}; }

  [[nodiscard]] wp::AnyFilters any_filters() const {
    return {rounded.empty() ? wp::Values(weights) : wp::Values(rounded), filter_shape()};
  }

  void round_to_bf16() {
    rounded = std::vector<wp::bf16>(weights.begin(), weights.end());
    weights.assign(rounded.begin(), rounded.end());
  }

  [[nodiscard]] wp::ConvOptions options(wp::Algorithm algorithm = wp::Algorithm::automatic,
                                        const wp::Extents& tile = {}) const {
    using enum wp::PaddingMode;
    return {.stride = extents(&reference::Axis::stride),
            .padding = wp::Sides{.before = extents(&reference::Axis::before),
                                 .after = extents(&reference::Axis::after)},
            .padding_mode =
                std::array{zeros, reflect, replicate, circular}.at(static_cast<std::size_t>(layer.mode)),
            .output_padding = extents(&reference::Axis::output_padding),
            .dilation = extents(&reference::Axis::dilation),
            .groups = layer.groups,
            .typical_input = shape(),
            .algorithm = algorithm,
            .tile = tile};
  }

  /// The exact answer, with the bias.
  [[nodiscard]] std::vector<double> exact(const std::vector<double>& input) const {
    std::vector<double> output = reference::run(layer, input, {weights.begin(), weights.end()});
    const std::size_t plane = output.size() / bias.size() / static_cast<std::size_t>(layer.batch);
    for (std::size_t i = 0; i < output.size(); ++i) output[i] += bias[i / plane % bias.size()];
    return output;
  }

  [[nodiscard]] std::string text() const {
    const wp::ConvOptions o = options();
    return wp::detail::concat(
        shape(), filter_shape(), " groups ", o.groups, " stride ", o.stride, " dilation ", o.dilation,
        " padding ", o.padding.before, "/", o.padding.after, " of ", o.padding_mode,
        layer.transposed ? " transposed, output padding " + to_string(o.output_padding) : "");
  }
};

inline constexpr double f16_arithmetic_bound = 3e-3;

/// The documented bound on the relative L2 error.
template <class T>
double error_bound(const std::vector<double>& exact, const std::string& plan = {}) {
  if (mentions(plan, " f16 arithmetic")) return f16_arithmetic_bound;
  return std::same_as<T, float> ? 1e-5 : 1.1 * rounding_error<T>(exact);
}

/// How the plan starts for a direct layer with these outputs in a group. In NHWC, a vector of them is sure to
/// go across channels. Others may go along the rows.
template <class Format>
std::string_view direct_plan(Index outputs) {
  return Format::layout == wp::nhwc && outputs >= wp::detail::lanes ? "direct," : "direct";
}

/// Any small layer. With `unit_stride`, Winograd applies to it.
inline Problem random_problem(Random& random, bool unit_stride) {
  const Index rank = random.pick({1, 2, 2, 2, 3});
  reference::Layer layer{.batch = random.pick({1, 1, 2, 3}),
                         .groups = random.pick({1, 1, 1, 2, 5}),
                         .inputs = random.pick({2, 3, 8, 17, 20}),
                         .outputs = random.pick({1, 3, 8, 19, 33})};
  if (rank < 3 && layer.groups == 1 && random.one_in(4))
    (random.one_in(2) ? layer.inputs : layer.outputs) = random.between(64, 150);
  if (!unit_stride && random.one_in(4))
    layer = {.batch = layer.batch, .groups = random.between(2, 80), .outputs = random.pick({1, 1, 2})};
  for (Index i = 3 - rank; i < 3; ++i) {
    reference::Axis& axis = layer.axes.at(static_cast<std::size_t>(i));
    axis.kernel =
        rank == 3 ? random.between(1, 3) : random.pick({1, 2, 3, 3, 3, 4, 5, 7, rank == 1 ? 11 : 3});
    if (unit_stride && i == 2 && axis.kernel == 1 && layer.axes[1].kernel == 1) axis.kernel = 3;
    axis.stride = unit_stride ? 1 : random.pick({1, 1, 2, 3, 5});
    axis.dilation = random.pick({1, 1, 1, 1, 2, rank == 3 ? 1 : 5});
    axis.before = random.pick({0, 0, 1, 1, 2, rank == 3 ? 1 : 9});
    axis.after = random.one_in(2) ? axis.before : random.between(0, 3);
    const Index smallest =
        std::max<Index>((axis.kernel - 1) * axis.dilation + 1 - axis.before - axis.after, 1);
    axis.input = smallest + random.between(0, rank == 1 ? 300 : rank == 2 ? 20 : 7);
  }
  return {layer, rank, random};
}

inline Problem random_transposed(Random& random) {
  const Index rank = random.pick({1, 2, 2, 2, 3});
  reference::Layer layer{.batch = random.pick({1, 1, 2}),
                         .groups = random.pick({1, 1, 1, 2, 3}),
                         .inputs = random.pick({1, 3, 8, 17}),
                         .outputs = random.pick({1, 3, 8, rank == 3 ? 5 : 16, rank == 3 ? 2 : 19}),
                         .transposed = true};
  if (random.one_in(6)) layer = {.batch = layer.batch, .groups = random.between(2, 20), .transposed = true};
  for (Index i = 3 - rank; i < 3; ++i) {
    reference::Axis& axis = layer.axes.at(static_cast<std::size_t>(i));
    axis.kernel = random.between(1, rank == 1 ? 16 : rank == 2 ? 6 : 4);
    axis.stride = random.pick({1, 2, 2, 2, 3, rank == 1 ? 8 : rank == 2 ? 4 : 1});
    axis.dilation = random.pick({1, 1, 1, 1, 2, rank == 3 ? 1 : 3});
    axis.before = random.pick({0, 0, 1, 1, 2, 7});
    axis.after = random.one_in(2) ? axis.before : random.between(0, 3);
    axis.output_padding = random.between(0, std::max(axis.stride, axis.dilation) - 1);
    axis.input = random.one_in(6) ? 1 : random.between(2, rank == 1 ? 100 : rank == 2 ? 12 : 4);
    while (axis.transposed_output() < 1) ++axis.input;
  }
  return {layer, rank, random};
}

}  // namespace test
