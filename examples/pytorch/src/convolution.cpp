// Ordinary and transposed convolution. It runs below autograd, so PyTorch's own formulas give higher
// derivatives.
#include <ATen/native/ConvUtils.h>

#include <any>
#include <map>
#include <mutex>

#include "operations.hpp"
#include "tensors.hpp"
#include "tools/common/gradients.hpp"
#include "tools/common/transposed.hpp"

namespace winopool_torch {
namespace {

using Key = std::vector<std::int64_t>;

/// The arguments that the forward and backward operators share.
struct Layer {
  explicit Layer(const Call& call)
      : input(call["input"].toTensor()),
        weight(call["weight"].toTensor()),
        bias(call["bias"].toOptional<at::Tensor>().value_or(at::Tensor())),
        stride(call["stride"].toIntVector()),
        padding(call["padding"].toIntVector()),
        dilation(call["dilation"].toIntVector()),
        output_padding(call["output_padding"].toIntVector()),
        groups(call["groups"].toInt()),
        transposed(call["transposed"].toBool()) {}

  [[nodiscard]] wp::Index rank() const { return weight.dim() - 2; }
  /// That of PyTorch's own result. Asking for it also raises PyTorch's errors for bad shapes.
  [[nodiscard]] at::MemoryFormat format() const {
    const auto symbolic = [](const Key& values) { return c10::fromIntArrayRefSlow(values); };
    const auto backend =
        at::native::select_conv_backend(input, weight, bias, symbolic(stride), symbolic(padding),
                                        symbolic(dilation), transposed, symbolic(output_padding), groups, {});
    return at::native::_determine_backend_memory_format(input, weight, backend);
  }
  [[nodiscard]] wp::FilterShape filter_shape() const {
    return {weight.size(transposed ? 1 : 0), weight.size(transposed ? 0 : 1), weight.sizes().slice(2),
            weight.suggest_memory_format() == at::MemoryFormat::Contiguous ? wp::FilterOrder::oihw
                                                                           : wp::FilterOrder::ohwi};
  }
  [[nodiscard]] wp::ConvOptions options() const {
    return {.stride = stride,
            .padding = wp::Extents(padding),
            .output_padding = transposed ? wp::Extents(output_padding) : 0,
            .dilation = dilation,
            .groups = groups,
            .typical_input = shape_of(input.sizes(), rank())};
  }
  /// The geometry, without the input's, and then `more`.
  [[nodiscard]] Key key(at::IntArrayRef more) const {
    Key key{groups, transposed, static_cast<std::int64_t>(filter_shape().order)};
    for (const auto part :
         std::array<at::IntArrayRef, 6>{weight.sizes(), stride, padding, dilation, output_padding, more}) {
      key.push_back(std::ssize(part));
      key.insert(key.end(), part.begin(), part.end());
    }
    return key;
  }

  at::Tensor input, weight, bias;
  Key stride, padding, dilation, output_padding;
  std::int64_t groups;
  bool transposed;
};

/// A layer's weights and bias as winopool reads them. Only those with gaps are copied.
template <class T>
struct Parameters {
  explicit Parameters(const Layer& layer)
      : dense_weight(layer.weight.contiguous(layer.weight.suggest_memory_format())),
        dense_bias(layer.bias.defined() ? layer.bias.contiguous() : layer.bias),
        filters{static_cast<const T*>(dense_weight.const_data_ptr()), layer.filter_shape()},
        bias(dense_bias.defined() ? static_cast<const T*>(dense_bias.const_data_ptr()) : nullptr) {}

  at::Tensor dense_weight, dense_bias;
  wp::AnyFilters filters;
  wp::Values bias;
};

template <class T, wp::Layout L>
struct Plan {
  wp::ConvTraining<T, L> conv;
  std::size_t workspace_bytes;

  [[nodiscard]] wp::TrainingCall call() const {
    return {.executor = threads, .workspace = workspace(workspace_bytes)};
  }
};

/// Planning can take longer than a small layer, so each thread keeps its plans. They hold no weights.
template <class T, wp::Layout L>
Plan<T, L> plan_for(const Layer& layer) {
  constexpr std::size_t most_plans = 1024;  // far more than a network has, unless its input sizes vary
  thread_local std::map<Key, Plan<T, L>> plans;
  Key key = layer.key(layer.input.sizes());
  key.push_back(Threads::workers());
  if (const auto found = plans.find(key); found != plans.end()) return found->second;
  if (plans.size() == most_plans) plans.clear();
  const wp::ConvOptions options = layer.options();
  const wp::ConvTraining<T, L> conv(layer.filter_shape(), options,
                                    layer.transposed ? wp::ConvKind::transposed : wp::ConvKind::ordinary);
  return plans
      .emplace(key, Plan<T, L>{conv, conv.workspace_bytes(*options.typical_input, Threads::workers())})
      .first->second;
}

struct Frozen {
  at::Tensor weight;  ///< held so that no other tensor gets its address
  Key key = {};       ///< what `conv` was packed from
  std::any conv = {};
};

std::mutex frozen_mutex;
std::map<const c10::TensorImpl*, Frozen> frozen;

/// The packed operator, if the layer is frozen. It is packed anew after any change that PyTorch can see.
template <class Conv, class T>
std::optional<Conv> frozen_conv(const Layer& layer) {
  const std::scoped_lock lock(frozen_mutex);
  const auto found = frozen.find(layer.weight.unsafeGetTensorImpl());
  if (found == frozen.end()) return {};
  Key identity;
  for (const at::Tensor& tensor : {layer.weight, layer.bias}) {
    if (!tensor.defined()) continue;
    identity.push_back(reinterpret_cast<std::intptr_t>(tensor.const_data_ptr()));
    identity.push_back(tensor.is_inference() ? 0 : tensor._version());
  }
  Frozen& entry = found->second;
  if (const Key key = layer.key(identity); key != entry.key || entry.conv.type() != typeid(Conv)) {
    const Parameters<T> parameters(layer);
    entry = {layer.weight, key, Conv(parameters.filters, parameters.bias, layer.options())};
  }
  return std::any_cast<Conv>(entry.conv);
}

template <class T, wp::Layout L>
at::Tensor forward(const Layer& layer, at::MemoryFormat format) {
  const at::Tensor input = layer.input.contiguous(format);
  const auto x = reading<T, L>(input, layer.rank());
  at::Tensor output;
  const auto destination = [&](const auto& conv) {
    output = allocate(sizes_of(conv.output_shape(x.shape()), input.dim()), input.scalar_type(), format);
    return writing<T, L>(output, layer.rank());
  };
  const auto run_packed = [&](const auto& conv) {
    if (!conv) return;
    const std::size_t bytes = conv->workspace_bytes(x.shape(), Threads::workers());
    (*conv)(x, destination(*conv), {.executor = threads, .workspace = workspace(bytes)});
  };
  layer.transposed ? run_packed(frozen_conv<wp::TransposedConv<T, L>, T>(layer))
                   : run_packed(frozen_conv<wp::Conv<T, L>, T>(layer));
  if (output.defined()) return output;
  const Plan<T, L> plan = plan_for<T, L>(layer);
  const Parameters<T> parameters(layer);
  plan.conv.forward(parameters.filters, parameters.bias, x, destination(plan.conv), plan.call());
  return output;
}

std::span<float> floats(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  return {tensor.mutable_data_ptr<float>(), static_cast<std::size_t>(tensor.numel())};
}

/// The gradients of the input, the weights and the bias, each if it is wanted.
template <class T, wp::Layout L>
Results backward(const Layer& layer, const at::Tensor& gradient, const c10::List<bool>& wanted,
                 at::MemoryFormat format) {
  const Plan<T, L> plan = plan_for<T, L>(layer);
  const auto dy = reading<T, L>(gradient, layer.rank());
  at::Tensor dx, dw, db;
  if (wanted[1]) dw = allocate(layer.weight.sizes(), at::kFloat, layer.weight.suggest_memory_format());
  if (wanted[2]) db = at::empty(gradient.size(1), at::kFloat);
  if (wanted[1] || wanted[2])
    plan.conv.backward_weights(reading<T, L>(layer.input.contiguous(format), layer.rank()), dy, floats(dw),
                               floats(db), plan.call());
  if (wanted[0]) {
    dx = allocate(layer.input.sizes(), gradient.scalar_type(), format);
    plan.conv.backward_input(Parameters<T>(layer).filters, dy, writing<T, L>(dx, layer.rank()), plan.call());
  }
  const auto rounded = [&](const at::Tensor& t) { return t.defined() ? t.to(gradient.scalar_type()) : t; };
  return {dx, rounded(dw), rounded(db)};
}

}  // namespace

Results convolution(const Call& call) {
  const Layer layer(call);
  if (layer.rank() < 1) return {};
  const at::MemoryFormat format = layer.format();
  return {with_format(layer.input.scalar_type(), format,
                      [&]<class T, wp::Layout L> { return forward<T, L>(layer, format); })};
}

Results convolution_backward(const Call& call) {
  const Layer layer(call);
  const at::Tensor& gradient = call["grad_output"].toTensor();
  if (layer.rank() < 1 || gradient.dim() != layer.weight.dim()) return {};
  const at::MemoryFormat format = layer.format();
  return with_format(gradient.scalar_type(), format, [&]<class T, wp::Layout L> {
    return backward<T, L>(layer, gradient.contiguous(format), call["output_mask"].toBoolList(), format);
  });
}

void freeze(const at::Tensor& weight) {
  const std::scoped_lock lock(frozen_mutex);
  frozen[weight.unsafeGetTensorImpl()] = {weight};
}

void thaw(const at::Tensor& weight) {
  const std::scoped_lock lock(frozen_mutex);
  frozen.erase(weight.unsafeGetTensorImpl());
}

}  // namespace winopool_torch
