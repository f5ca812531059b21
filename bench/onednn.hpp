// What oneDNN's contenders share: a layer in its terms, and a list of primitives with their memory.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <oneapi/dnnl/dnnl.hpp>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include "bench/contender.hpp"
#include "winopool/detail/memory.hpp"

namespace bench::onednn {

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

inline const dnnl::engine& cpu() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

inline Dims join(Dims dims, const wp::Extents& extents, wp::Index offset = 0) {
  for (const wp::Index extent : extents) dims.push_back(extent + offset);
  return dims;
}

inline Memory::desc describe(const wp::Shape& shape, Type type, const Format& format) {
  return {join({shape.batch, shape.channels}, shape.spatial), type,
          format[static_cast<std::size_t>(shape.rank() - 1)]};
}

inline Dims weight_dims(const Layer& layer) {
  const Dims group{layer.output.channels / layer.groups, layer.input.channels / layer.groups};
  return join(layer.groups == 1 ? group : Dims{layer.groups, group[0], group[1]}, layer.kernel);
}

/// Floats in row-major order.
inline Memory::desc plain(const Dims& dims) {
  constexpr Tag by_rank[] = {Tag::a, Tag::ab, Tag::abc, Tag::abcd, Tag::abcde, Tag::abcdef};
  return {dims, Type::f32, by_rank[dims.size() - 1]};
}

/// PyTorch's order, in which a transposed layer's inputs come before its outputs.
inline Memory::desc source_weights(const Layer& layer) {
  Dims dims = weight_dims(layer);
  if (!layer.transposed) return plain(dims);
  const std::size_t outputs = layer.groups == 1 ? 0 : 1;
  std::vector<int> order(dims.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[outputs], order[outputs + 1]);
  std::swap(dims[outputs], dims[outputs + 1]);
  return plain(dims).permute_axes(order);
}

inline dnnl::primitive_attr own_scratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

/// The formats of a convolution's input and output.
struct Formats {
  Format input, output;
};

/// Those worth trying, for tensors in the format `outer`.
inline std::vector<Formats> conv_formats(const Format& outer) {
  return {{preferred, preferred},
          {outer, outer},
          {channels_last, channels_last},
          {blocks_of_8, blocks_of_8},
          {blocks_of_16, blocks_of_16},
          // A network's first layer has kernels of its own, which read plain pixels and write blocks.
          {outer, blocks_of_8},
          {outer, blocks_of_16}};
}

/// The plain loops named "ref", which a deconvolution may wrap, are a hundred times slower than any other.
inline bool is_plain_loops(const dnnl::primitive_desc& way) {
  return std::string_view(way.impl_info_str()).find("ref") != std::string_view::npos;
}

/// One of the primitives of a convolution or a deconvolution, or an empty one if oneDNN has no
/// implementation. `leading` has the arguments before the geometry, and `hint` is the forward pass of a
/// backward one.
template <class Primitive, class Leading, class... Hint>
typename Primitive::primitive_desc conv_primitive(const Layer& layer, const Leading& leading,
                                                  const Hint&... hint) {
  Dims end_padding = join({}, layer.padding);
  std::ranges::transform(end_padding, layer.output_padding, end_padding.begin(), std::minus());
  const auto make = [&](const auto&... arguments) {
    return typename Primitive::primitive_desc(cpu(), arguments..., join({}, layer.stride),
                                              join({}, layer.dilation, -1), join({}, layer.padding),
                                              end_padding, hint..., own_scratchpad(), /*allow_empty=*/true);
  };
  return std::apply(make, leading);
}

inline dnnl::algorithm conv_algorithm(const Layer& layer) {
  return layer.transposed ? dnnl::algorithm::deconvolution_direct : dnnl::algorithm::convolution_auto;
}

template <class Forward>
typename Forward::primitive_desc conv_forward(const Layer& layer, Type type, const Formats& formats,
                                              dnnl::prop_kind purpose) {
  return conv_primitive<Forward>(
      layer, std::tuple(purpose, conv_algorithm(layer), describe(layer.input, type, formats.input),
                        Memory::desc(weight_dims(layer), type, Tag::any), plain({layer.output.channels}),
                        describe(layer.output, type, formats.output)));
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

/// Every way worth trying to run a convolution's forward pass and all of its gradients.
std::vector<Contender> conv_training_ways(const Layer& layer, const Operands& operands, Type type,
                                          const Format& outer);

}  // namespace bench::onednn
