#include "bench/call.hpp"
#include "tools/common/conv.hpp"
#include "tools/common/format.hpp"
#include "tools/common/names.hpp"

namespace bench {

OurConv our_conv(const Layer& layer, const Operands& operands, const Settings& settings) {
  const wp::Filters<float> filters(operands.weights, {.outputs = layer.output.channels,
                                                      .inputs = layer.input.channels / layer.groups,
                                                      .kernel = layer.kernel});
  const wp::ConvOptions options{.stride = layer.stride,
                                .padding = layer.padding,
                                .dilation = layer.dilation,
                                .groups = layer.groups,
                                .typical_input = layer.input,
                                .algorithm = tools::to_algorithm(settings.algorithm),
                                .tile = settings.tile};
  return tools::with_format(settings.dtype, settings.layout, [&]<class T, wp::Layout L>() {
    const auto build = [filters, options, &operands] {
      return wp::Conv<T, L>(filters, operands.bias, options);
    };
    const auto call =
        std::make_shared<Call<wp::Conv<T, L>, T, L>>(build(), layer, operands, settings.threads);
    const auto run_by_phase = [call] {
      wp::PhaseTimes seconds;
      call->op(call->x, call->y,
               {.executor = call->executor, .workspace = call->workspace, .times = &seconds});
      return Phases{
          1e3 * seconds.input, 1e3 * seconds.gemm, 1e3 * seconds.output,
          wp::detail::real(seconds.small_tiles + seconds.direct_tiles) / wp::detail::real(seconds.tiles)};
    };
    return OurConv{to_contender(call), run_by_phase, build, call->op.packed_bytes()};
  });
}

}  // namespace bench
