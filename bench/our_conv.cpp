#include "bench/call.hpp"
#include "tools/common/activation.hpp"
#include "tools/common/format.hpp"
#include "tools/common/names.hpp"
#include "tools/common/transposed.hpp"

namespace bench {
namespace {

wp::ConvOptions options_of(const Layer& layer, const Settings& settings) {
  wp::ConvOptions options = layer.options();
  options.padding_mode = tools::to_padding_mode(settings.padding_mode);
  options.input_activation = tools::to_activation("--input-activation", settings.input_activation);
  options.typical_input = layer.input;
  options.algorithm = tools::to_algorithm(settings.algorithm);
  options.tile = settings.tile;
  return options;
}

template <class Operator, class T, wp::Layout L>
OurConv make(const Layer& layer, const Operands& operands, const Settings& settings) {
  const auto build = [shape = layer.filter_shape(), options = options_of(layer, settings), &operands] {
    return Operator({operands.weights, shape}, operands.bias, options);
  };
  const auto call = std::make_shared<Call<Operator, T, L>>(build(), layer, operands, settings.threads);
  typename Operator::Call arguments{.executor = call->executor, .workspace = call->workspace};
  if (settings.input_affine) {
    arguments.input_scale = operands.scale;
    arguments.input_shift = operands.shift;
  }
  const auto run_by_phase = [call, arguments] {
    wp::PhaseTimes seconds;
    auto timed = arguments;
    timed.times = &seconds;
    call->op(call->x, call->y, timed);
    return Phases{
        1e3 * seconds.input, 1e3 * seconds.gemm, 1e3 * seconds.output,
        wp::detail::real(seconds.small_tiles + seconds.direct_tiles) / wp::detail::real(seconds.tiles)};
  };
  OurConv conv{to_contender(call, arguments), run_by_phase, build, call->op.packed_bytes()};
  if constexpr (std::same_as<T, float>) conv.input = {call->x.begin(), call->x.end()};
  return conv;
}

}  // namespace

OurConv our_conv(const Layer& layer, const Operands& operands, const Settings& settings) {
  return tools::with_format(settings.dtype, settings.layout, [&]<class T, wp::Layout L>() {
    return layer.transposed ? make<wp::TransposedConv<T, L>, T, L>(layer, operands, settings)
                            : make<wp::Conv<T, L>, T, L>(layer, operands, settings);
  });
}

}  // namespace bench
