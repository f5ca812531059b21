// The `conv` command.
#include "tools/common/conv.hpp"

#include "examples/program/run.hpp"

namespace program {

Summary run_conv(const Activations& input, const Flags& flags, Outputs& outputs) {
  const ConvArguments arguments = conv_arguments(flags, input.shape);
  const wp::Filters<float> filters(arguments.weights, arguments.filter_shape);
  return tools::with_format(flags.dtype, flags.layout, [&]<class T, wp::Layout L>() {
    wp::ConvCall<T, L> call{.residual_scale = flags.conv.residual_scale,
                            .residual_after_activation = flags.conv.residual_after_activation};
    wp::Tensor<T, L> residual;
    if (arguments.residual) {
      residual = tools::to_tensor<T, L>(arguments.residual->values, arguments.residual->shape);
      call.residual = residual;
    }
    const auto build = [&] { return wp::Conv<T, L>(filters, arguments.bias, arguments.options); };
    return run_layer<T, L>(build, call, input, flags, outputs);
  });
}

}  // namespace program
