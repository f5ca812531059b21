// The `conv` command.
#include "examples/program/run.hpp"
#include "tools/common/transposed.hpp"

namespace program {
namespace {

template <template <class, wp::Layout> class Operator, class T, wp::Layout L>
Summary build_and_run(ConvArguments& arguments, Source& input, const Flags& flags, Outputs& outputs) {
  input.check_range<T>();
  arguments.weights.check_range<float>();
  if (arguments.residual) arguments.residual->check_range<T>();

  wp::Tensor<T, L> y(arguments.output);
  std::optional<Operator<T, L>> conv;
  double setup_ms = 0;
  {  // The operator keeps its own copy of the weights.
    const std::vector<float> weights = arguments.weights.values();
    const wp::Filters<float> filters(weights, arguments.filter_shape);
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

}  // namespace

Summary run_conv(Source& input, const Flags& flags, Outputs& outputs) {
  ConvArguments arguments = conv_arguments(flags, input);
  return tools::with_format(flags.dtype, flags.layout, [&]<class T, wp::Layout L>() {
    return flags.conv.transposed ? build_and_run<wp::TransposedConv, T, L>(arguments, input, flags, outputs)
                                 : build_and_run<wp::Conv, T, L>(arguments, input, flags, outputs);
  });
}

}  // namespace program
