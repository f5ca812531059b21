// oneDNN as a contender, at its best: weights reordered beforehand, and no allocation in a run.
#include "bench/onednn.hpp"

#include <omp.h>

#include <algorithm>
#include <memory>

namespace bench::onednn {
namespace {

/// Empty if oneDNN has no implementation.
dnnl::primitive_desc choose_conv(const Layer& layer, Type type, const Formats& formats) {
  constexpr auto purpose = dnnl::prop_kind::forward_inference;
  if (layer.transposed) return conv_forward<dnnl::deconvolution_forward>(layer, type, formats, purpose);
  return conv_forward<dnnl::convolution_forward>(layer, type, formats, purpose);
}

dnnl::algorithm pool_kind(const Layer& layer) {
  return layer.pool_kind == "max"               ? dnnl::algorithm::pooling_max
         : layer.pool_kind == "avg-include-pad" ? dnnl::algorithm::pooling_avg_include_padding
                                                : dnnl::algorithm::pooling_avg_exclude_padding;
}

/// Empty if oneDNN has no implementation.
dnnl::pooling_forward::primitive_desc choose_pool(const Layer& layer, Type type, const Format& format,
                                                  dnnl::prop_kind purpose) {
  if (layer.pool_kind == "l2") return {};
  const Dims padding = join({}, layer.padding);
  return dnnl::pooling_forward::primitive_desc(
      cpu(), purpose, pool_kind(layer), describe(layer.input, type, format),
      describe(layer.output, type, format), join({}, layer.stride), join({}, layer.kernel),
      join({}, layer.dilation, -1), padding, padding, own_scratchpad(), /*allow_empty=*/true);
}

/// Runs `chosen` from and to tensors in the format `outer`, through reorders if it works in another.
Contender to_contender(const dnnl::primitive_desc& chosen, const Layer& layer, const Operands& operands,
                       Type type, const Format& outer) {
  const auto pipeline = std::make_shared<Pipeline>();
  const auto inner = [&](const Memory& memory, const Memory::desc& wanted) {
    return memory.get_desc() == wanted ? memory : pipeline->allocate(wanted);
  };
  const Memory x = pipeline->load(operands.input, describe(layer.input, Type::f32, outer),
                                  describe(layer.input, type, outer));
  const Memory y = pipeline->allocate(describe(layer.output, type, outer));
  const Memory source = inner(x, chosen.src_desc());
  const Memory destination = inner(y, chosen.dst_desc());

  Pipeline::Arguments arguments{{DNNL_ARG_SRC, source},
                                {DNNL_ARG_DST, destination},
                                {DNNL_ARG_SCRATCHPAD, pipeline->allocate(chosen.scratchpad_desc())}};
  if (layer.is_conv()) {
    arguments[DNNL_ARG_WEIGHTS] =
        pipeline->load(operands.weights, source_weights(layer), chosen.weights_desc(0));
    arguments[DNNL_ARG_BIAS] =
        pipeline->load(operands.bias, plain({layer.output.channels}), chosen.weights_desc(1));
  }
  pipeline->add_reorder(x, source);
  pipeline->add(dnnl::primitive(chosen), arguments);
  pipeline->add_reorder(destination, y);

  return {.plan = chosen.impl_info_str() + std::string(source == x && destination == y ? "" : "+reorder"),
          .run = [pipeline] { pipeline->run(); },
          .output = [pipeline, y,
                     as = describe(layer.output, Type::f32, outer)] { return pipeline->read(y, as); }};
}

/// A pooling's forward and backward, or nothing if oneDNN lacks either.
std::vector<Contender> pool_training_ways(const Layer& layer, const Operands& operands, Type type,
                                          const Format& format) {
  const auto forward = choose_pool(layer, type, format, dnnl::prop_kind::forward_training);
  if (!forward) return {};
  const Dims padding = join({}, layer.padding);
  const dnnl::pooling_backward::primitive_desc backward(
      cpu(), pool_kind(layer), forward.src_desc(), forward.dst_desc(), join({}, layer.stride),
      join({}, layer.kernel), join({}, layer.dilation, -1), padding, padding, forward, own_scratchpad(),
      /*allow_empty=*/true);
  if (!backward) return {};

  const auto pipeline = std::make_shared<Pipeline>();
  const Memory::desc input = describe(layer.input, Type::f32, format);
  const Memory::desc output = describe(layer.output, Type::f32, format);
  const Memory y = pipeline->allocate(forward.dst_desc());
  const Memory dx = pipeline->allocate(forward.src_desc());
  const Memory record = pipeline->allocate(forward.workspace_desc());
  pipeline->add(dnnl::primitive(forward),
                {{DNNL_ARG_SRC, pipeline->load(operands.input, input, forward.src_desc())},
                 {DNNL_ARG_DST, y},
                 {DNNL_ARG_WORKSPACE, record},
                 {DNNL_ARG_SCRATCHPAD, pipeline->allocate(forward.scratchpad_desc())}});
  pipeline->add(dnnl::primitive(backward),
                {{DNNL_ARG_DIFF_DST, pipeline->load(operands.gradient, output, forward.dst_desc())},
                 {DNNL_ARG_DIFF_SRC, dx},
                 {DNNL_ARG_WORKSPACE, record},
                 {DNNL_ARG_SCRATCHPAD, pipeline->allocate(backward.scratchpad_desc())}});
  const auto results = [=] {
    std::vector<float> values = pipeline->read(y, output);
    const std::vector<float> gradient = pipeline->read(dx, input);
    values.insert(values.end(), gradient.begin(), gradient.end());
    return values;
  };
  return {{.plan = backward.impl_info_str(), .run = [pipeline] { pipeline->run(); }, .output = results}};
}

std::vector<Contender> inference_ways(const Layer& layer, const Operands& operands, Type type,
                                      const Format& outer) {
  std::vector<dnnl::primitive_desc> chosen;
  const auto consider = [&](const dnnl::primitive_desc& way) {
    const auto same_formats = [&](const dnnl::primitive_desc& other) {
      return other.src_desc() == way.src_desc() && other.dst_desc() == way.dst_desc();
    };
    if (!way || std::ranges::any_of(chosen, same_formats)) return;
    if (chosen.empty() || !is_plain_loops(way)) chosen.push_back(way);
  };
  if (layer.is_conv()) {
    for (const Formats& formats : conv_formats(outer)) consider(choose_conv(layer, type, formats));
  } else {
    consider(choose_pool(layer, type, outer, dnnl::prop_kind::forward_inference));
  }

  std::vector<Contender> ways;
  ways.reserve(chosen.size());
  for (const auto& way : chosen) ways.push_back(to_contender(way, layer, operands, type, outer));
  return ways;
}

}  // namespace
}  // namespace bench::onednn

namespace bench {

std::string onednn_version() {
  const dnnl::version_t* version = dnnl::version();
  return wp::detail::concat("oneDNN ", version->major, ".", version->minor, ".", version->patch);
}

std::vector<Contender> onednn_ways(const Layer& layer, const Operands& operands, const Settings& settings) {
  using namespace onednn;
  omp_set_num_threads(settings.threads);
  const Type type = settings.dtype == "f32" ? Type::f32 : settings.dtype == "f16" ? Type::f16 : Type::bf16;
  const Format& outer = settings.layout == "nhwc" ? channels_last : channels_first;
  if (!settings.training) return inference_ways(layer, operands, type, outer);
  return (layer.is_conv() ? conv_training_ways : pool_training_ways)(layer, operands, type, outer);
}

}  // namespace bench
