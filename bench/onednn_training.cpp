// A convolution's training step in oneDNN. Weights change at every step, so their reorders are timed too.
#include <memory>

#include "bench/onednn.hpp"

namespace bench::onednn {
namespace {

struct Primitives {
  dnnl::primitive_desc forward, input_gradient, weight_gradient;

  [[nodiscard]] bool has_plain_loops() const {
    return is_plain_loops(forward) || is_plain_loops(input_gradient) || is_plain_loops(weight_gradient);
  }
  [[nodiscard]] std::array<Memory::desc, 6> formats() const {
    return {forward.src_desc(),
            forward.dst_desc(),
            input_gradient.diff_src_desc(),
            input_gradient.diff_dst_desc(),
            weight_gradient.src_desc(),
            weight_gradient.diff_dst_desc()};
  }
};

/// A gradient that has no fast kernel in the forward pass's formats takes those that oneDNN prefers.
template <class Forward, class InputGradient, class WeightGradient>
Primitives choose(const Layer& layer, Type type, const Formats& wanted) {
  const auto forward = conv_forward<Forward>(layer, type, wanted, dnnl::prop_kind::forward_training);
  if (!forward) return {};
  const auto input_gradient = [&](const Formats& formats) -> dnnl::primitive_desc {
    return conv_primitive<InputGradient>(
        layer,
        std::tuple(conv_algorithm(layer), describe(layer.input, type, formats.input),
                   Memory::desc(weight_dims(layer), type, Tag::any),
                   describe(layer.output, type, formats.output)),
        forward);
  };
  const auto weight_gradient = [&](const Formats& formats) -> dnnl::primitive_desc {
    return conv_primitive<WeightGradient>(
        layer,
        std::tuple(conv_algorithm(layer), describe(layer.input, type, formats.input),
                   Memory::desc(weight_dims(layer), Type::f32, Tag::any), plain({layer.output.channels}),
                   describe(layer.output, type, formats.output)),
        forward);
  };
  const auto fast = [&](const auto& gradient) {
    const dnnl::primitive_desc alike = gradient(wanted);
    return alike && !is_plain_loops(alike) ? alike : gradient({preferred, preferred});
  };
  return {forward, fast(input_gradient), fast(weight_gradient)};
}

/// A tensor of the caller's, and the copies that a step has made of it in other formats.
class Operand {
 public:
  explicit Operand(const Memory& memory) : copies_{memory} {}

  Memory as(const Memory::desc& wanted, Pipeline& pipeline) {
    const auto found = std::ranges::find(copies_, wanted, &Memory::get_desc);
    if (found != copies_.end()) return *found;
    copies_.push_back(pipeline.allocate(wanted));
    pipeline.add_reorder(copies_.front(), copies_.back());
    return copies_.back();
  }

 private:
  std::vector<Memory> copies_;
};

/// What a step reads. All the ways of a layer share it.
struct Inputs {
  Inputs(const Layer& layer, const Operands& operands, Type type, const Format& outer)
      : input(describe(layer.input, Type::f32, outer)),
        output(describe(layer.output, Type::f32, outer)),
        x(owner.load(operands.input, input, describe(layer.input, type, outer))),
        dy(owner.load(operands.gradient, output, describe(layer.output, type, outer))),
        weights(owner.load(operands.weights, source_weights(layer), source_weights(layer))),
        bias(owner.load(operands.bias, plain({layer.output.channels}), plain({layer.output.channels}))) {}

  Pipeline owner;
  Memory::desc input, output;  ///< in f32
  Memory x, dy, weights, bias;
};

/// Adds a primitive, which writes its argument `written` in the format `inner`. Returns that as `outer`.
Memory add_product(Pipeline& pipeline, const dnnl::primitive_desc& product, Pipeline::Arguments arguments,
                   int written, const Memory::desc& inner, const Memory::desc& outer) {
  Memory result = pipeline.allocate(outer);
  arguments[written] = inner == outer ? result : pipeline.allocate(inner);
  arguments[DNNL_ARG_SCRATCHPAD] = pipeline.allocate(product.scratchpad_desc());
  pipeline.add(dnnl::primitive(product), arguments);
  pipeline.add_reorder(arguments[written], result);
  return result;
}

Contender to_contender(const Primitives& step, const std::shared_ptr<Inputs>& inputs) {
  const auto pipeline = std::make_shared<Pipeline>();
  Operand x(inputs->x), dy(inputs->dy), weights(inputs->weights);
  const Memory y = add_product(*pipeline, step.forward,
                               {{DNNL_ARG_SRC, x.as(step.forward.src_desc(), *pipeline)},
                                {DNNL_ARG_WEIGHTS, weights.as(step.forward.weights_desc(), *pipeline)},
                                {DNNL_ARG_BIAS, inputs->bias}},
                               DNNL_ARG_DST, step.forward.dst_desc(), inputs->dy.get_desc());
  const Memory dx =
      add_product(*pipeline, step.input_gradient,
                  {{DNNL_ARG_DIFF_DST, dy.as(step.input_gradient.diff_dst_desc(), *pipeline)},
                   {DNNL_ARG_WEIGHTS, weights.as(step.input_gradient.weights_desc(), *pipeline)}},
                  DNNL_ARG_DIFF_SRC, step.input_gradient.diff_src_desc(), inputs->x.get_desc());
  const Memory db = pipeline->allocate(inputs->bias.get_desc());
  const Memory dw = add_product(*pipeline, step.weight_gradient,
                                {{DNNL_ARG_SRC, x.as(step.weight_gradient.src_desc(), *pipeline)},
                                 {DNNL_ARG_DIFF_DST, dy.as(step.weight_gradient.diff_dst_desc(), *pipeline)},
                                 {DNNL_ARG_DIFF_BIAS, db}},
                                DNNL_ARG_DIFF_WEIGHTS, step.weight_gradient.diff_weights_desc(),
                                inputs->weights.get_desc());
  const auto results = [=] {
    std::vector<float> values = pipeline->read(y, inputs->output);
    for (const auto& part : {pipeline->read(dx, inputs->input), pipeline->read(dw, dw.get_desc()),
                             pipeline->read(db, db.get_desc())})
      values.insert(values.end(), part.begin(), part.end());
    return values;
  };
  const bool reorders = std::ranges::any_of(step.formats(), [&](const Memory::desc& format) {
    return format != inputs->x.get_desc() && format != inputs->dy.get_desc();
  });
  return {.plan = wp::detail::concat(step.forward.impl_info_str(), " ", step.input_gradient.impl_info_str(),
                                     " ", step.weight_gradient.impl_info_str(), reorders ? "+reorder" : ""),
          .run = [pipeline, inputs] { pipeline->run(); },
          .output = results};
}

}  // namespace

std::vector<Contender> conv_training_ways(const Layer& layer, const Operands& operands, Type type,
                                          const Format& outer) {
  const auto choose_step = layer.transposed
                               ? choose<dnnl::deconvolution_forward, dnnl::deconvolution_backward_data,
                                        dnnl::deconvolution_backward_weights>
                               : choose<dnnl::convolution_forward, dnnl::convolution_backward_data,
                                        dnnl::convolution_backward_weights>;
  std::vector<Primitives> steps;
  for (const Formats& formats : conv_formats(outer)) {
    const Primitives step = choose_step(layer, type, formats);
    if (!step.input_gradient || !step.weight_gradient) continue;
    if (std::ranges::count(steps, step.formats(), &Primitives::formats) == 0) steps.push_back(step);
  }
  if (!std::ranges::all_of(steps, &Primitives::has_plain_loops))
    std::erase_if(steps, std::mem_fn(&Primitives::has_plain_loops));

  const auto inputs = std::make_shared<Inputs>(layer, operands, type, outer);
  std::vector<Contender> ways;
  ways.reserve(steps.size());
  for (const Primitives& step : steps) ways.push_back(to_contender(step, inputs));
  return ways;
}

}  // namespace bench::onednn
