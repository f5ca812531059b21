// oneDNN as a contender, at its best: weights reordered beforehand, and no allocation in a run.
#include <omp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

#include "bench/contender.hpp"
#include "winopool/detail/memory.hpp"

namespace bench {
namespace {

using Memory = dnnl::memory;
using Dims = Memory::dims;
using Type = Memory::data_type;
using Tag = Memory::format_tag;

/// One memory format at each rank.
using Format = std::array<Tag, 3>;
constexpr Format channels_first{Tag::ncw, Tag::nchw, Tag::ncdhw};
constexpr Format channels_last{Tag::nwc, Tag::nhwc, Tag::ndhwc};
constexpr Format blocks_of_8{Tag::nCw8c, Tag::nChw8c, Tag::nCdhw8c};
constexpr Format blocks_of_16{Tag::nCw16c, Tag::nChw16c, Tag::nCdhw16c};
constexpr Format preferred{Tag::any, Tag::any, Tag::any};

const dnnl::engine& cpu() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

Dims join(Dims dims, const wp::Extents& extents, wp::Index offset = 0) {
  for (const wp::Index extent : extents) dims.push_back(extent + offset);
  return dims;
}

Memory::desc describe(const wp::Shape& shape, Type type, const Format& format) {
  return {join({shape.batch, shape.channels}, shape.spatial), type,
          format[static_cast<std::size_t>(shape.rank() - 1)]};
}

Dims weight_dims(const Layer& layer) {
  const Dims group{layer.output.channels / layer.groups, layer.input.channels / layer.groups};
  return join(layer.groups == 1 ? group : Dims{layer.groups, group[0], group[1]}, layer.kernel);
}

/// Floats in row-major order.
Memory::desc plain(const Dims& dims) {
  constexpr Tag by_rank[] = {Tag::a, Tag::ab, Tag::abc, Tag::abcd, Tag::abcde, Tag::abcdef};
  return {dims, Type::f32, by_rank[dims.size() - 1]};
}

/// PyTorch's order, in which a transposed layer's inputs come before its outputs.
Memory::desc source_weights(const Layer& layer) {
  Dims dims = weight_dims(layer);
  if (!layer.transposed) return plain(dims);
  const std::size_t outputs = layer.groups == 1 ? 0 : 1;
  std::vector<int> order(dims.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[outputs], order[outputs + 1]);
  std::swap(dims[outputs], dims[outputs + 1]);
  return plain(dims).permute_axes(order);
}

dnnl::primitive_attr own_scratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

/// Empty if oneDNN has no implementation.
dnnl::primitive_desc choose_conv(const Layer& layer, Type type, const Format& from, const Format& to) {
  Dims end_padding = join({}, layer.padding);
  std::ranges::transform(end_padding, layer.output_padding, end_padding.begin(), std::minus());
  const auto choose = [&]<class Primitive>(dnnl::algorithm algorithm) -> dnnl::primitive_desc {
    return typename Primitive::primitive_desc(
        cpu(), dnnl::prop_kind::forward_inference, algorithm, describe(layer.input, type, from),
        {weight_dims(layer), type, Tag::any}, plain({layer.output.channels}),
        describe(layer.output, type, to), join({}, layer.stride), join({}, layer.dilation, -1),
        join({}, layer.padding), end_padding, own_scratchpad(), /*allow_empty=*/true);
  };
  return layer.transposed
             ? choose.operator()<dnnl::deconvolution_forward>(dnnl::algorithm::deconvolution_direct)
             : choose.operator()<dnnl::convolution_forward>(dnnl::algorithm::convolution_auto);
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

/// Primitives to run in order, and their memory, which has the same huge pages as winopool's.
class Pipeline {
 public:
  using Arguments = std::unordered_map<int, Memory>;

  Memory allocate(const Memory::desc& desc) {
    return {desc, cpu(), buffers_.emplace_back(static_cast<wp::Index>(desc.get_size())).data()};
  }

  /// Converts `values` now, outside the timed run.
  Memory load(const std::vector<float>& values, const Memory::desc& from, const Memory::desc& to) {
    Memory memory = allocate(to);
    convert({from, cpu(), const_cast<float*>(values.data())}, memory);
    return memory;
  }

  std::vector<float> read(const Memory& memory, const Memory::desc& as) {
    std::vector<float> values(as.get_size() / sizeof(float));
    convert(memory, {as, cpu(), values.data()});
    return values;
  }

  void add(const dnnl::primitive& primitive, const Arguments& arguments) {
    steps_.emplace_back(primitive, arguments);
  }
  void add_reorder(const Memory& from, const Memory& to) {
    if (from != to) add(dnnl::reorder(from, to), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  }

  void run() {
    for (const auto& [primitive, arguments] : steps_) primitive.execute(stream_, arguments);
    stream_.wait();
  }

 private:
  void convert(Memory from, Memory to) {
    dnnl::reorder(from, to).execute(stream_, from, to);
    stream_.wait();
  }

  dnnl::stream stream_{cpu()};
  std::vector<wp::detail::Buffer> buffers_;
  std::vector<std::pair<dnnl::primitive, Arguments>> steps_;
};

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
std::vector<Contender> training_ways(const Layer& layer, const Operands& operands, Type type,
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

}  // namespace

std::string onednn_version() {
  const dnnl::version_t* version = dnnl::version();
  return wp::detail::concat("oneDNN ", version->major, ".", version->minor, ".", version->patch);
}

std::vector<Contender> onednn_ways(const Layer& layer, const Operands& operands, const Settings& settings) {
  omp_set_num_threads(settings.threads);
  const Type type = settings.dtype == "f32" ? Type::f32 : settings.dtype == "f16" ? Type::f16 : Type::bf16;
  const Format& outer = settings.layout == "nhwc" ? channels_last : channels_first;
  if (settings.training) return training_ways(layer, operands, type, outer);

  std::vector<dnnl::primitive_desc> chosen;
  const auto consider = [&](const dnnl::primitive_desc& way) {
    const auto same_formats = [&](const dnnl::primitive_desc& other) {
      return other.src_desc() == way.src_desc() && other.dst_desc() == way.dst_desc();
    };
    if (!way || std::ranges::any_of(chosen, same_formats)) return;
    // The plain loops named "ref", which a deconvolution may wrap, are a hundred times slower than any other.
    if (chosen.empty() || std::string_view(way.impl_info_str()).find("ref") == std::string_view::npos)
      chosen.push_back(way);
  };
  if (layer.is_conv()) {
    for (const Format& format : {preferred, outer, channels_last, blocks_of_8, blocks_of_16})
      consider(choose_conv(layer, type, format, format));
    // A network's first layer has kernels of its own, which read plain pixels and write blocks.
    for (const Format& format : {blocks_of_8, blocks_of_16})
      consider(choose_conv(layer, type, outer, format));
  } else {
    consider(choose_pool(layer, type, outer, dnnl::prop_kind::forward_inference));
  }

  std::vector<Contender> ways;
  ways.reserve(chosen.size());
  for (const auto& way : chosen) ways.push_back(to_contender(way, layer, operands, type, outer));
  return ways;
}

}  // namespace bench
