#include "bench/call.hpp"
#include "tools/common/activation.hpp"
#include "tools/common/format.hpp"
#include "tools/common/gradients.hpp"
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
  options.f16_arithmetic = settings.f16_arithmetic;
  return options;
}

/// NaN where there are no tiles.
double fell_back(const wp::PhaseTimes& counts) {
  return wp::detail::real(counts.small_tiles + counts.direct_tiles) / wp::detail::real(counts.tiles);
}

template <class Operator, class T, wp::Layout L>
OurConv make(const Layer& layer, const Operands& operands, const Settings& settings) {
  // The library multiplies in bf16 only if the filters have that type too.
  using Weight = std::conditional_t<std::same_as<T, wp::bf16>, wp::bf16, float>;
  const auto weights =
      std::make_shared<std::vector<Weight>>(operands.weights.begin(), operands.weights.end());
  const auto build = [weights, shape = layer.filter_shape(), options = options_of(layer, settings),
                      &operands] { return Operator({*weights, shape}, operands.bias, options); };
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
    return Phases{1e3 * seconds.input, 1e3 * seconds.gemm, 1e3 * seconds.output, fell_back(seconds)};
  };
  OurConv conv{to_contender(call, arguments), run_by_phase, build, call->op.packed_bytes()};
  if constexpr (std::same_as<T, float>) conv.input = {call->x.begin(), call->x.end()};
  return conv;
}

/// A training step, with everything that it needs.
template <class T, wp::Layout L>
struct ConvStep : Call<wp::ConvTraining<T, L>, T, L> {
  ConvStep(const Layer& layer, const Operands& operands, const Settings& settings)
      : Call<wp::ConvTraining<T, L>, T, L>(
            wp::ConvTraining<T, L>(layer.filter_shape(), options_of(layer, settings),
                                   layer.transposed ? wp::ConvKind::transposed : wp::ConvKind::ordinary),
            layer, operands, settings.threads),
        filters(operands.weights, layer.filter_shape()),
        bias(operands.bias),
        dy(tools::to_tensor<T, L>(operands.gradient, layer.output)),
        dx(layer.input, T(NAN)),
        dw(operands.weights.size(), NAN),
        db(operands.bias.size(), NAN) {}

  /// Runs one of `OurStep::products`.
  void run(std::size_t product, wp::PhaseTimes* times = nullptr) {
    const wp::TrainingCall call{.executor = this->executor, .workspace = this->workspace, .times = times};
    if (product == 0) this->op.forward(filters, bias, this->x, this->y, call);
    if (product == 1) this->op.backward_input(filters, dy, dx, call);
    if (product == 2) this->op.backward_weights(this->x, dy, dw, db, call);
  }

  [[nodiscard]] std::vector<float> results() const {
    std::vector<float> values = tools::to_values(this->y);
    values.insert(values.end(), dx.begin(), dx.end());
    values.insert(values.end(), dw.begin(), dw.end());
    values.insert(values.end(), db.begin(), db.end());
    return values;
  }

  wp::Filters<float> filters;
  std::vector<float> bias;
  wp::Tensor<T, L> dy, dx;
  std::vector<float> dw, db;
};

}  // namespace

OurStep our_conv_step(const Layer& layer, const Operands& operands, const Settings& settings) {
  return tools::with_format(settings.dtype, settings.layout, [&]<class T, wp::Layout L>() {
    const auto step = std::make_shared<ConvStep<T, L>>(layer, operands, settings);
    const auto run = [step] {
      for (const std::size_t product : {0U, 1U, 2U}) step->run(product);
    };
    OurStep ours{{step->op.describe(layer.input), run, [step] { return step->results(); }}, {}};
    for (std::size_t product = 0; product < ours.products.size(); ++product)
      ours.products[product] = [step, product] {
        wp::PhaseTimes counts;
        step->run(product, &counts);
        return fell_back(counts);
      };
    return ours;
  });
}

OurConv our_conv(const Layer& layer, const Operands& operands, const Settings& settings) {
  return tools::with_format(settings.dtype, settings.layout, [&]<class T, wp::Layout L>() {
    return layer.transposed ? make<wp::TransposedConv<T, L>, T, L>(layer, operands, settings)
                            : make<wp::Conv<T, L>, T, L>(layer, operands, settings);
  });
}

}  // namespace bench
