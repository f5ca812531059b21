#include "examples/program/arguments.hpp"

#include <algorithm>
#include <cmath>

#include "examples/program/files.hpp"
#include "examples/program/npy.hpp"
#include "tools/common/names.hpp"
#include "tools/common/text.hpp"
#include "tools/common/values.hpp"

namespace program {
namespace {

using Numbers = std::vector<wp::Index>;

npy::Array read_array(const std::string& path) try {
  return npy::parse(read_file(path));
} catch (const std::runtime_error& error) {
  throw std::runtime_error("cannot read " + path + ": " + error.what());
}

/// Takes the first two numbers as batch and channels. `source` names them in an error.
wp::Shape to_shape(const std::string& source, const Numbers& numbers) {
  if (numbers.size() < 3 || numbers.size() > 5)
    throw std::invalid_argument(source + " has " + std::to_string(numbers.size()) +
                                " axes, but needs 3 to 5: two and then the spatial ones");
  if (numbers[0] < 0 || *std::min_element(numbers.begin() + 1, numbers.end()) < 1)
    throw std::invalid_argument(source + " has an empty or negative axis");
  const wp::Shape shape{numbers[0], numbers[1], Numbers(numbers.begin() + 2, numbers.end())};
  if (shape.size() > wp::max_elements) throw std::invalid_argument(source + " is too large");
  return shape;
}

std::vector<float> read_per_filter(const std::string& what, const std::string& path, wp::Index filters) {
  std::vector<float> values = read_array(path).values;
  if (std::ssize(values) != filters)
    throw std::invalid_argument(what + " " + path + " has " + std::to_string(values.size()) +
                                " values, but there are " + std::to_string(filters) + " filters");
  return values;
}

/// Empty for a flag that was not given.
wp::Extents to_extents(const std::string& flag, const std::string& text) {
  if (text.empty()) return {};
  const Numbers numbers = tools::to_numbers<wp::Index>(flag, text, ',');
  if (std::ssize(numbers) > wp::max_rank)
    throw std::invalid_argument(flag + " " + text + " has more values than there are spatial axes");
  return numbers;
}

wp::Padding to_padding(const std::string& text, wp::Index rank) {
  if (text == "same-upper") return wp::same_upper;
  if (text == "same-lower") return wp::same_lower;
  const Numbers widths = tools::to_numbers<wp::Index>("--padding", text, ',');
  if (std::ssize(widths) == 1 || std::ssize(widths) == rank) return wp::Extents(widths);
  if (std::ssize(widths) == 2 * rank)
    return wp::Sides{.before = Numbers(widths.begin(), widths.begin() + rank),
                     .after = Numbers(widths.begin() + rank, widths.end())};
  throw std::invalid_argument("--padding " + text + " needs one value, or one or two for each of " +
                              std::to_string(rank) + " spatial axes");
}

wp::Activation to_activation(const std::string& text, wp::Index filters) {
  const std::vector<std::string> parts = tools::split(text, ':');
  const auto number = [&](std::size_t i) { return tools::to_number<float>("--activation", parts[i]); };
  if (parts[0] == "leaky-relu" && parts.size() == 2) return wp::leaky_relu(number(1));
  if (parts[0] == "clamp" && parts.size() == 3) return wp::clamp(number(1), number(2));
  if (text.starts_with("prelu:"))
    return wp::prelu(read_per_filter("prelu", text.substr(text.find(':') + 1), filters));
  if (text == "none") return {};
  if (text == "relu") return wp::relu();
  if (text == "sigmoid") return wp::sigmoid();
  if (text == "tanh") return wp::tanh();
  if (text == "silu") return wp::silu();
  if (text == "hard-swish") return wp::hard_swish();
  if (text == "gelu") return wp::gelu();
  throw std::invalid_argument("--activation '" + text + "' is not one of those that --help lists");
}

/// Weights have the axes of an NCHW tensor: filters, then a group's channels, then the kernel.
Activations read_weights(const Flags& flags, const wp::Shape& input) {
  if (flags.conv.filters == 0) return read_activations(flags.conv.weights, "nchw");
  if (input.channels % flags.conv.groups != 0)
    throw std::invalid_argument("--groups " + std::to_string(flags.conv.groups) +
                                " does not divide the input's " + std::to_string(input.channels) +
                                " channels");
  Numbers axes = tools::to_numbers<wp::Index>("--kernel", flags.kernel, ',');
  if (axes.size() == 1) axes.resize(static_cast<std::size_t>(input.rank()), axes[0]);
  axes.insert(axes.begin(), {flags.conv.filters, input.channels / flags.conv.groups});
  const wp::Shape shape = to_shape("the filter bank of --filters and --kernel", axes);
  const float unit_outputs = 1 / std::sqrt(static_cast<float>(shape.channels * shape.spatial.volume()));
  return {shape, tools::normal_values(shape.size(), 2, unit_outputs)};
}

std::vector<std::size_t> file_axes(const wp::Shape& shape, const Flags& flags) {
  std::vector<std::size_t> axes(shape.spatial.begin(), shape.spatial.end());
  axes.insert(flags.layout == "nhwc" ? axes.end() : axes.begin(), static_cast<std::size_t>(shape.channels));
  axes.insert(axes.begin(), static_cast<std::size_t>(shape.batch));
  return axes;
}

}  // namespace

Activations read_activations(const std::string& path, std::string_view layout) {
  npy::Array array = read_array(path);
  Numbers axes(array.shape.begin(), array.shape.end());
  if (layout == "nhwc" && axes.size() > 2) std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
  return {to_shape(path, axes), std::move(array.values), array.is_f16};
}

Activations read_input(const Flags& flags) {
  if (flags.shape.empty()) return read_activations(flags.input, flags.layout);
  const wp::Shape shape = to_shape("--shape", tools::to_numbers<wp::Index>("--shape", flags.shape, ','));
  return {shape, tools::normal_values(shape.size(), 1)};
}

std::string serialise(Activations activations, const Flags& flags) {
  return npy::serialise(
      {file_axes(activations.shape, flags), std::move(activations.values), activations.is_f16});
}

std::string serialise(const wp::Shape& shape, std::span<const std::int64_t> indices, const Flags& flags) {
  return npy::serialise("<i8", file_axes(shape, flags), std::as_bytes(indices));
}

ConvArguments conv_arguments(const Flags& flags, const wp::Shape& input) {
  const ConvFlags& conv = flags.conv;
  Activations weights = read_weights(flags, input);
  const wp::Index filters = weights.shape.batch;
  ConvArguments arguments{
      .filter_shape = {.outputs = filters, .inputs = weights.shape.channels, .kernel = weights.shape.spatial},
      .weights = std::move(weights.values),
      .options = {.stride = to_extents("--stride", flags.stride.empty() ? "1" : flags.stride),
                  .padding = to_padding(flags.padding, input.rank()),
                  .dilation = to_extents("--dilation", flags.dilation),
                  .groups = conv.groups,
                  .activation = to_activation(conv.activation, filters),
                  .typical_input = input,
                  .algorithm = tools::to_algorithm(conv.algorithm),
                  .tile = to_extents("--tile", conv.tile)}};
  if (conv.max_packed_bytes) arguments.options.max_packed_bytes = *conv.max_packed_bytes;
  if (!conv.bias.empty()) arguments.bias = read_per_filter("bias", conv.bias, filters);
  if (!conv.residual.empty()) arguments.residual = read_activations(conv.residual, flags.layout);
  return arguments;
}

wp::PoolOptions pool_options(const Flags& flags, const wp::Shape& input) {
  return {.kind = tools::to_pool_kind(flags.pool.kind),
          .kernel = to_extents("--kernel", flags.kernel),
          .stride = to_extents("--stride", flags.stride),
          .padding = to_padding(flags.padding, input.rank()),
          .dilation = to_extents("--dilation", flags.dilation),
          .ceil_mode = flags.pool.ceil,
          .adaptive = to_extents("--adaptive", flags.pool.global ? "1" : flags.pool.adaptive)};
}

}  // namespace program
