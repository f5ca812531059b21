// A convolution's sizes and options, checked once and put in the form that the planner and drivers use.
#pragma once

#include "wino/filters.hpp"
#include "wino/options.hpp"
#include "wino/plan/subproblems.hpp"

namespace winopool::detail {

enum class Precision { f32, f16, bf16 };

template <class T>
inline constexpr Precision precision_of = std::same_as<T, f16>    ? Precision::f16
                                          : std::same_as<T, bf16> ? Precision::bf16
                                                                  : Precision::f32;

struct Precisions {
  Precision filters = Precision::f32;     ///< as they are given, and so kept
  Precision arithmetic = Precision::f32;  ///< the narrowest that the layer may take

  bool operator==(const Precisions&) const = default;
};

/// For tensors of type T. The products of two bf16 values are exact in f32, so they need no option.
template <class T>
Precisions precisions_of(const Values& filters, const ConvOptions& options) {
  const Precision given = filters.visit([]<class U>(const U*) { return precision_of<U>; });
  const bool narrow = std::same_as<T, f16> ? options.f16_arithmetic : given == precision_of<T>;
  return {given, narrow ? precision_of<T> : Precision::f32};
}

struct Layer {
  Index groups;
  Index inputs;   ///< of one group
  Index outputs;  ///< of one group
  Window window;
  PaddingMode padding_mode;
  Activation input_activation;
  Activation activation;
  Precisions precisions;
  bool is_part = false;          ///< of a transposed layer
  bool packs_each_call = false;  ///< as in training, so that packing is part of a plan's cost

  /// For arguments that have passed `check_layer`.
  Layer(const FilterShape& filters, const ConvOptions& options, Precisions types = {})
      : groups(options.groups),
        inputs(filters.inputs),
        outputs(filters.outputs / options.groups),
        window{filters.kernel, options.stride, options.padding, options.dilation},
        padding_mode(options.padding_mode),
        input_activation(options.input_activation),
        activation(options.activation),
        precisions(types) {}

  bool operator==(const Layer&) const = default;

  [[nodiscard]] Index rank() const { return window.kernel.size(); }
  [[nodiscard]] Volume kernel() const { return to_volume(window.kernel, 1); }
  /// One axis of the kernel, with a piece for each tap.
  [[nodiscard]] Pieces pieces(Index axis) const {
    return {1, kernel()[axis], option_at(window.stride, rank(), axis, 1)};
  }
  [[nodiscard]] Index taps() const { return window.kernel.volume(); }
  [[nodiscard]] Index all_inputs() const { return groups * inputs; }
  [[nodiscard]] Index all_outputs() const { return groups * outputs; }
  [[nodiscard]] Range input_channels(Range of_groups) const {
    return {of_groups.begin * inputs, of_groups.end * inputs};
  }
  /// For some outputs of one group, or all outputs of several.
  [[nodiscard]] Range output_channels(Range of_groups, Range some) const {
    return {of_groups.begin * outputs + some.begin, (of_groups.end - 1) * outputs + some.end};
  }
  [[nodiscard]] bool depthwise() const { return groups > 1 && inputs == 1 && outputs == 1; }

  /// All but the window.
  [[nodiscard]] Refusal check_channels(std::string_view name, const Shape& shape) const {
    if (auto refusal = check_shape(name, shape)) return refusal;
    if (shape.rank() != rank())
      return concat(name, " has ", shape.rank(), " spatial axes, but kernel ", window.kernel, " has ",
                    rank());
    if (shape.channels == all_inputs()) return {};
    return concat(name, " has ", shape.channels, " channels, but the filters take ", all_inputs(),
                  groups > 1 ? concat(" (", groups, " groups of ", inputs, ")") : "");
  }

  [[nodiscard]] Refusal check_input(std::string_view name, const Shape& shape) const {
    if (auto refusal = check_channels(name, shape)) return refusal;
    if (auto refusal = window.check(shape, all_outputs())) return refusal;
    if (padding_mode != PaddingMode::reflect && padding_mode != PaddingMode::circular) return {};
    for (const Axis& axis : window.over(shape.spatial)) {
      const Index most = axis.input - (padding_mode == PaddingMode::reflect ? 1 : 0);
      if (std::max(axis.before, axis.after) > most)
        return concat(padding_mode, " padding is ", std::max(axis.before, axis.after), " wide, but ", name,
                      " ", shape.spatial, " allows ", most, " at most");
    }
    return {};
  }

  [[nodiscard]] Shape output_shape(const Shape& input) const {
    return {input.batch, all_outputs(), window.output_extents(input.spatial)};
  }
};

inline Refusal check_activation(std::string_view name, const Activation& activation, Index channels,
                                std::string_view side) {
  if (!(activation.low <= activation.high))
    return concat(name, " clamps from ", std::to_string(activation.low), " to ",
                  std::to_string(activation.high), ", but the first must not exceed the second");
  const Index slopes = std::ssize(activation.slopes);
  if (activation.kind == Activation::Kind::slope && slopes != 1 && slopes != channels)
    return concat(name, " has ", slopes, " slopes, but the filters have ", channels, " ", side, " channels");
  return {};
}

inline Refusal check_layer(const FilterShape& filters, const ConvOptions& options) {
  constexpr Index max_weights = Index{1} << 36;  // so that no packed size can overflow
  const Window window{filters.kernel, options.stride, options.padding, options.dilation};
  if (auto refusal = window.check(filters.kernel.size())) return refusal;
  if (filters.outputs < 1 || filters.inputs < 1)
    return concat("filters ", filters, " need 1 or more channels each way");
  if (filters.size() > max_weights)
    return concat("filters ", filters, " are too large: the limit is 2^36 weights");
  if (options.groups < 1 || filters.outputs % options.groups != 0)
    return concat("groups is ", options.groups, ", but must be 1 or more and divide the ", filters.outputs,
                  " output channels");
  if (to_string(options.padding_mode).empty())
    return concat("padding_mode is ", static_cast<int>(options.padding_mode), ", which is not a PaddingMode");
  if (std::any_of(options.output_padding.begin(), options.output_padding.end(),
                  [](Index width) { return width != 0; }))
    return concat("output_padding is ", options.output_padding, ", but only a transposed layer takes it");
  if (auto refusal = check_activation("input_activation", options.input_activation,
                                      filters.inputs * options.groups, "input"))
    return refusal;
  if (auto refusal = check_activation("activation", options.activation, filters.outputs, "output"))
    return refusal;
  if (!options.typical_input) return {};
  return Layer(filters, options).check_input("typical_input", *options.typical_input);
}

/// For filters whose shape has passed `check_layer`.
inline Refusal check_values(const AnyFilters& filters, const Values& bias, Index outputs) {
  const Index weights = filters.shape.size();
  if (filters.values.size().value_or(weights) != weights)
    return concat("filters ", filters.shape, " need ", weights, " weights, but there are ",
                  filters.values.size().value_or(0));
  if (filters.values.empty()) return "the filters' weights are a null pointer";
  if (!bias.empty() && bias.size().value_or(outputs) != outputs)
    return concat("bias has ", bias.size().value_or(0), " values, but the filters have ", outputs,
                  " output channels");
  return {};
}

}  // namespace winopool::detail
