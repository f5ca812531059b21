// The `conv` command.
#include "tools/common/conv.hpp"

#include "examples/program/run.hpp"

namespace program {

Summary run_conv(Source& input, const Flags& flags, Outputs& outputs) {
  ConvArguments arguments = conv_arguments(flags, input);
  return tools::with_format(flags.dtype, flags.layout, [&]<class T, wp::Layout L>() {
    input.check_range<T>();
    arguments.weights.check_range<float>();
    if (arguments.residual) arguments.residual->check_range<T>();

    wp::Tensor<T, L> y(arguments.output);
    std::optional<wp::Conv<T, L>> conv;
    double setup_ms = 0;
    {  // The operator keeps its own copy of the weights.
      const std::vector<float> weights = arguments.weights.values();
      const wp::Filters<float> filters(weights, arguments.filter_shape);
      setup_ms = tools::milliseconds([&] { conv.emplace(filters, arguments.bias, arguments.options); });
    }
    wp::ConvCall<T, L> call{.residual_scale = flags.conv.residual_scale,
                            .residual_after_activation = flags.conv.residual_after_activation};
    wp::Tensor<T, L> residual;
    if (arguments.residual) {
      residual = arguments.residual->tensor<T, L>();
      call.residual = residual;
    }
    return run_layer(*conv, setup_ms, call, input, y, flags, outputs);
  });
}

}  // namespace program
