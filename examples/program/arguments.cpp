#include "examples/program/arguments.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "tools/common/activation.hpp"
#include "tools/common/gradients.hpp"
#include "tools/common/names.hpp"
#include "tools/common/pool.hpp"
#include "tools/common/text.hpp"
#include "tools/common/transposed.hpp"

namespace program {
namespace {

struct Channels {
  wp::Index count;
  std::string name;
};

std::vector<float> read_per_channel(const std::string& what, const std::string& path,
                                    const Channels& channels) {
  Source file(path);
  if (std::cmp_not_equal(file.size(), channels.count))
    throw std::invalid_argument(what + " " + path + " has " + std::to_string(file.size()) +
                                " values, but there are " + std::to_string(channels.count) + " " +
                                channels.name);
  return file.values();
}

/// For a file of shape C, or N by C. It may end in axes of 1, as one that broadcasts over NCHW does.
std::vector<float> read_per_plane(const std::string& flag, const std::string& path, const wp::Shape& input) {
  if (path.empty()) return {};
  Source file(path);
  const auto trimmed = [](Numbers axes) {
    while (!axes.empty() && axes.back() == 1) axes.pop_back();
    return axes;
  };
  for (const Numbers& axes : {Numbers{input.channels}, {1, input.channels}, {input.batch, input.channels}})
    if (trimmed(file.axes()) == trimmed(axes)) return file.values();
  throw std::invalid_argument(wp::detail::concat(flag, " ", path, " must have shape (", input.channels,
                                                 ",) or (", input.batch, ", ", input.channels,
                                                 "), to fit the input"));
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

wp::Activation to_activation(const std::string& flag, const std::string& text, const Channels& channels) {
  if (text.starts_with("prelu:"))
    return wp::prelu(read_per_channel("prelu", text.substr(text.find(':') + 1), channels));
  return tools::to_activation(flag, text, ", prelu:FILE");
}

/// Weights have the axes of an NCHW tensor: filters, then a group's channels, then the kernel. A transposed
/// layer's have channels, then a group's filters.
Source random_weights(const Flags& flags, const wp::Shape& input) {
  if (input.channels % flags.conv.groups != 0)
    throw std::invalid_argument("--groups " + std::to_string(flags.conv.groups) +
                                " does not divide the input's " + std::to_string(input.channels) +
                                " channels");
  if (flags.conv.transposed && flags.conv.filters % flags.conv.groups != 0)
    throw std::invalid_argument(wp::detail::concat("--groups ", flags.conv.groups,
                                                   " does not divide --filters ", flags.conv.filters));
  const wp::Index inputs = input.channels / flags.conv.groups;
  Numbers axes = tools::to_numbers<wp::Index>("--kernel", flags.kernel, ',');
  if (axes.size() == 1) axes.resize(static_cast<std::size_t>(input.rank()), axes[0]);
  if (flags.conv.transposed)
    axes.insert(axes.begin(), {input.channels, flags.conv.filters / flags.conv.groups});
  else
    axes.insert(axes.begin(), {flags.conv.filters, inputs});
  const std::string name = "the filter bank of --filters and --kernel";
  const wp::Shape shape = to_shape(name, axes);
  const float unit_outputs = 1 / std::sqrt(static_cast<float>(inputs * shape.spatial.volume()));
  return {name, axes, 2, unit_outputs};
}

wp::FilterShape to_filter_shape(const Source& weights, const ConvFlags& flags) {
  const wp::Shape shape = weights.shape();
  if (flags.transposed) return {.outputs = shape.channels, .inputs = shape.batch, .kernel = shape.spatial};
  return {.outputs = shape.batch, .inputs = shape.channels, .kernel = shape.spatial};
}

/// The options that decide which inputs fit.
wp::ConvOptions layer_options(const Flags& flags, const wp::FilterShape& filters, const wp::Shape& input) {
  return {.stride = to_extents("--stride", flags.stride.empty() ? "1" : flags.stride),
          .padding = to_padding(flags.padding, filters.kernel.size()),
          .padding_mode = tools::to_padding_mode(flags.conv.padding_mode),
          .output_padding = to_extents("--output-padding", flags.conv.output_padding),
          .dilation = to_extents("--dilation", flags.dilation),
          .groups = flags.conv.groups,
          .typical_input = input};
}

void check_conv(const wp::FilterShape& shape, const wp::ConvOptions& options, const Flags& flags) {
  const float unread = 0;  // the check looks at no weight
  const wp::Refusal refusal = tools::with_format(flags.dtype, flags.layout, [&]<class T, wp::Layout L>() {
    if (!flags.grad_output.empty())
      return wp::ConvTraining<T, L>::check(shape, options, conv_kind(flags.conv));
    const wp::Filters<float> filters(&unread, shape);
    return flags.conv.transposed ? wp::TransposedConv<T, L>::check(filters, {}, options)
                                 : wp::Conv<T, L>::check(filters, {}, options);
  });
  if (refusal) throw wp::Error(*refusal);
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

}  // namespace

Source open_input(const Flags& flags) {
  if (flags.shape.empty()) return Source(flags.input, flags.layout);
  return {"--shape", tools::to_numbers<wp::Index>("--shape", flags.shape, ','), 1};
}

Source open_like_output(const std::string& flag, const std::string& path, const wp::Shape& output,
                        const Flags& flags) {
  Source file(path, flags.layout);
  file.check_shape([&](const wp::Shape& shape) {
    if (shape != output)
      throw std::invalid_argument(flag + " " + path + " has shape " + to_string(shape) +
                                  ", but the output has " + to_string(output));
  });
  return file;
}

ConvArguments conv_arguments(const Flags& flags, const Source& input) {
  const ConvFlags& conv = flags.conv;
  if (conv.f16_arithmetic && flags.dtype != "f16")
    throw std::invalid_argument("--f16-arithmetic needs --dtype f16, but the type is " + flags.dtype);
  std::optional<Source> file;
  if (conv.filters == 0) file.emplace(conv.weights);
  const std::optional<wp::FilterShape> given =
      file ? std::optional(to_filter_shape(*file, conv)) : std::nullopt;
  input.check_shape([&](const wp::Shape& shape) {
    const wp::FilterShape bank = given ? *given : to_filter_shape(random_weights(flags, shape), conv);
    check_conv(bank, layer_options(flags, bank, shape), flags);
  });

  const wp::Shape shape = input.shape();
  Source weights = file ? std::move(*file) : random_weights(flags, shape);
  const wp::FilterShape bank = to_filter_shape(weights, conv);
  wp::ConvOptions options = layer_options(flags, bank, shape);
  const wp::Shape output = conv.transposed ? wp::detail::Transposition(bank, options).output_shape(shape)
                                           : wp::detail::Layer(bank, options).output_shape(shape);
  const Channels filters{output.channels, "filters"};
  options.input_activation =
      to_activation("--input-activation", conv.input_activation, {shape.channels, "input channels"});
  options.activation = to_activation("--activation", conv.activation, filters);
  options.algorithm = tools::to_algorithm(conv.algorithm);
  options.tile = to_extents("--tile", conv.tile);
  if (conv.max_packed_bytes) options.max_packed_bytes = *conv.max_packed_bytes;
  options.f16_arithmetic = conv.f16_arithmetic;
  check_conv(bank, options, flags);

  ConvArguments arguments{.filter_shape = bank,
                          .weights = std::move(weights),
                          .input_scale = read_per_plane("--input-scale", conv.input_scale, shape),
                          .input_shift = read_per_plane("--input-shift", conv.input_shift, shape),
                          .options = options,
                          .output = output};
  if (!conv.bias.empty()) arguments.bias = read_per_channel("--bias", conv.bias, filters);
  if (!conv.residual.empty())
    arguments.residual = open_like_output("--residual", conv.residual, arguments.output, flags);
  if (!flags.grad_output.empty())
    arguments.gradient = open_like_output("--grad-output", flags.grad_output, arguments.output, flags);
  return arguments;
}

wp::ConvKind conv_kind(const ConvFlags& flags) {
  return flags.transposed ? wp::ConvKind::transposed : wp::ConvKind::ordinary;
}

bool records_argmax(const Flags& flags) {
  return !flags.pool.indices.empty() || (flags.pool.kind == "max" && !flags.grad_output.empty());
}

wp::PoolOptions pool_arguments(const Flags& flags, const Source& input) {
  input.check_shape([&](const wp::Shape& shape) {
    const wp::PoolOptions options = pool_options(flags, shape);
    std::ignore = wp::Pool<float, wp::nchw>(options).output_shape(shape);
    if (!records_argmax(flags)) return;
    if (const wp::Refusal refusal = wp::Argmax::check(options, shape)) throw wp::Error(*refusal);
  });
  return pool_options(flags, input.shape());
}

}  // namespace program
