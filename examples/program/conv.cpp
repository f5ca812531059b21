// The `conv` command.
#include <algorithm>
#include <variant>

#include "examples/program/run.hpp"
#include "tools/common/gradients.hpp"
#include "tools/common/transposed.hpp"

namespace program {
namespace {

using Weights = std::variant<std::vector<float>, std::vector<wp::bf16>>;

/// The library multiplies in bf16 only if the filters have that type too, and a .npy file cannot hold it. So
/// the weights of a bf16 layer become bf16 if that changes none of them.
template <class T>
Weights load_weights(Source& source) {
  std::vector<float> values = source.values();
  const auto is_bf16 = [](float value) { return static_cast<float>(wp::bf16(value)) == value; };
  if (std::same_as<T, wp::bf16> && std::ranges::all_of(values, is_bf16))
    return std::vector<wp::bf16>(values.begin(), values.end());
  return values;
}

template <template <class, wp::Layout> class Operator, class T, wp::Layout L>
Summary build_and_run(ConvArguments& arguments, Source& input, const Flags& flags, Outputs& outputs) {
  wp::Tensor<T, L> y(arguments.output);
  std::optional<Operator<T, L>> conv;
  double setup_ms = 0;
  {  // The operator keeps its own copy of the weights.
    const Weights weights = load_weights<T>(arguments.weights);
    const wp::AnyFilters filters{std::visit([](const auto& values) { return wp::Values(values); }, weights),
                                 arguments.filter_shape};
    setup_ms = tools::milliseconds([&] { conv.emplace(filters, arguments.bias, arguments.options); });
  }
  wp::ConvCall<T, L> call{.input_scale = arguments.input_scale,
                          .input_shift = arguments.input_shift,
                          .residual_scale = flags.conv.residual_scale,
                          .residual_after_activation = flags.conv.residual_after_activation};
  wp::Tensor<T, L> residual;
  if (arguments.residual) {
    residual = arguments.residual->tensor<T, L>();
    call.residual = residual;
  }
  return run_layer(*conv, setup_ms, call, input, y, flags, outputs);
}

/// Writes a .npy file, unless `path` is empty.
void save_floats(std::span<const float> values, const Numbers& shape, const std::string& path,
                 Outputs& outputs) {
  if (path.empty()) return;
  const std::vector<std::size_t> axes(shape.begin(), shape.end());
  outputs.add(path, [&](const Sink& sink) { npy::write(sink, axes, values); });
}

/// Times forward together with the gradients that the flags ask for.
template <class T, wp::Layout L>
Summary run_training(ConvArguments& arguments, Source& gradient, Source& input, const Flags& flags,
                     Outputs& outputs) {
  std::optional<wp::ConvTraining<T, L>> layer;
  const double setup_ms = tools::milliseconds(
      [&] { layer.emplace(arguments.filter_shape, arguments.options, conv_kind(flags.conv)); });
  std::vector<std::byte> workspace(layer->workspace_bytes(input.shape(), flags.threads));
  const wp::TrainingCall call{.executor = tools::executor(flags.threads), .workspace = workspace};

  const std::vector<float> weights = arguments.weights.values();
  const wp::Filters<float> filters(weights, arguments.filter_shape);
  const auto x = input.tensor<T, L>();
  const auto dy = gradient.tensor<T, L>();
  wp::Tensor<T, L> y(arguments.output, T(0)), dx;  // filled, so that page faults are not timed
  if (!flags.grad_input.empty()) dx = wp::Tensor<T, L>(x.shape(), T(0));
  std::vector<float> dw(flags.conv.grad_weights.empty() ? 0 : weights.size());
  std::vector<float> db(flags.conv.grad_bias.empty() ? 0 : static_cast<std::size_t>(y.shape().channels));
  const double run_ms = tools::median_milliseconds(flags.repeat, [&] {
    layer->forward(filters, arguments.bias, x, y, call);
    if (!flags.grad_input.empty()) layer->backward_input(filters, dy, dx, call);
    if (!dw.empty() || !db.empty()) layer->backward_weights(x, dy, dw, db, call);
  });

  save(y, flags.output, outputs);
  save(dx, flags.grad_input, outputs);
  save_floats(dw, arguments.weights.axes(), flags.conv.grad_weights, outputs);
  save_floats(db, {y.shape().channels}, flags.conv.grad_bias, outputs);
  return {layer->describe(x.shape()), to_string(y.shape()), setup_ms, run_ms, workspace.size()};
}

}  // namespace

Summary run_conv(Source& input, const Flags& flags, Outputs& outputs) {
  ConvArguments arguments = conv_arguments(flags, input);
  return tools::with_format(flags.dtype, flags.layout, [&]<class T, wp::Layout L>() {
    input.check_range<T>();
    arguments.weights.check_range<float>();
    if (arguments.residual) arguments.residual->check_range<T>();
    if (arguments.gradient) {
      arguments.gradient->check_range<T>();
      return run_training<T, L>(arguments, *arguments.gradient, input, flags, outputs);
    }
    return flags.conv.transposed ? build_and_run<wp::TransposedConv, T, L>(arguments, input, flags, outputs)
                                 : build_and_run<wp::Conv, T, L>(arguments, input, flags, outputs);
  });
}

}  // namespace program
