// Max, average and adaptive pooling.
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/custom_function.h>

#include "operations.hpp"
#include "tensors.hpp"
#include "tools/common/pool.hpp"

namespace winopool_torch {
namespace {

/// A pooling, and the input that it meets.
struct Pooling : torch::CustomClassHolder {
  Pooling(const Call& call, bool is_max) : options{wp::PoolKind::max} {
    const at::Tensor& input = call["self"].toTensor();
    const std::string& name = call.schema.name();
    rank = name[name.find_first_of("123")] - '0';
    sizes = input.sizes();
    if (rank > 1 && input.dim() == rank + 2) format = input.suggest_memory_format();
    if (!is_max)
      options.kind = call["count_include_pad"].toOptional<bool>().value_or(false)
                         ? wp::PoolKind::avg_include_pad
                         : wp::PoolKind::avg_exclude_pad;
    if (!call["kernel_size"].isNone()) {
      options.kernel = call["kernel_size"].toIntVector();
      options.stride = call["stride"].toIntVector();
      options.padding = wp::Extents(call["padding"].toIntVector());
      if (is_max) options.dilation = call["dilation"].toIntVector();
      options.ceil_mode = call["ceil_mode"].toBool();
    } else if (!call["output_size"].isNone()) {
      options.adaptive = call["output_size"].toIntVector();
    } else if (const at::IntArrayRef pooled = call["grad_output"].toTensor().sizes(); has_axes(pooled)) {
      options.adaptive = shape_of(pooled, rank).spatial;
    }
    is_served = has_axes(sizes) && call["divisor_override"].isNone() && agrees_with_pytorch();
  }

  [[nodiscard]] wp::Shape input_shape() const { return shape_of(sizes, rank); }
  [[nodiscard]] bool has_axes(at::IntArrayRef of) const {
    return std::ssize(of) == rank + 1 || std::ssize(of) == rank + 2;
  }
  /// winopool takes more: PyTorch refuses wide padding, and has other indices for windows that miss the
  /// input.
  [[nodiscard]] bool agrees_with_pytorch() const {
    if (wp::Pool<float, wp::nchw>(options).check(input_shape())) return false;
    if (options.kernel.empty()) return options.adaptive.size() == rank;
    for (wp::Index axis = 0; axis < rank; ++axis) {
      const auto at = [&](const wp::Extents& option) { return option[option.size() == 1 ? 0 : axis]; };
      const wp::Index extent = input_shape().spatial[axis];
      if (at(options.padding.before) > at(options.kernel) / 2 || at(options.dilation) > extent) return false;
    }
    return true;
  }

  /// Max pooling fills `record` if it is given.
  [[nodiscard]] at::Tensor forward(const at::Tensor& input, wp::Argmax* record = nullptr) const {
    return with_format(input.scalar_type(), format, [&]<class T, wp::Layout L> {
      const wp::Pool<T, L> pool(options);
      const wp::Shape shape = input_shape();
      at::Tensor output =
          allocate(sizes_of(pool.output_shape(shape), input.dim()), input.scalar_type(), format);
      typename wp::Pool<T, L>::Call call{.executor = threads};
      if (record != nullptr) call.argmax = *record;
      call.workspace = workspace(record != nullptr ? pool.training_workspace_bytes(shape, Threads::workers())
                                                   : pool.workspace_bytes(shape, Threads::workers()));
      pool(reading<T, L>(input.contiguous(format), rank), writing<T, L>(output, rank), call);
      return as_pytorch_gives(output);
    });
  }

  [[nodiscard]] at::Tensor backward(const at::Tensor& gradient, const wp::Argmax* record = nullptr) const {
    at::Tensor result = allocate(sizes, gradient.scalar_type(), format);
    with_format(gradient.scalar_type(), format, [&]<class T, wp::Layout L> {
      const wp::Pool<T, L> pool(options);
      typename wp::Pool<T, L>::BackwardCall call{.executor = threads};
      if (record != nullptr) call.argmax = *record;
      call.workspace = workspace(pool.training_workspace_bytes(input_shape(), Threads::workers()));
      pool.backward(reading<T, L>(gradient.contiguous(format), rank), writing<T, L>(result, rank), call);
    });
    return result;
  }

  /// PyTorch's int64 form of a record, for an output of these sizes.
  [[nodiscard]] at::Tensor indices(const wp::Argmax& record, at::IntArrayRef pooled) const {
    at::Tensor result = allocate(pooled, at::kLong, format);
    with_format(at::kFloat, format, [&]<class T, wp::Layout L> {
      wp::Pool<T, L>(options).indices(record, writing<std::int64_t, L>(result, rank));
    });
    return as_pytorch_gives(result);
  }

  /// In 3-D, only plain max pooling keeps channels last, and a model may rely on that to `view` the others.
  [[nodiscard]] at::Tensor as_pytorch_gives(const at::Tensor& output) const {
    const bool keeps_format = rank < 3 || (options.kind == wp::PoolKind::max && options.adaptive.empty());
    return keeps_format ? output : output.contiguous();
  }

  [[nodiscard]] wp::Argmax record_in(const at::Tensor& bytes) const {
    return {options,
            input_shape(),
            {static_cast<std::byte*>(bytes.mutable_data_ptr()), static_cast<std::size_t>(bytes.numel())}};
  }

  wp::PoolOptions options;
  wp::Index rank;
  at::DimVector sizes;
  at::MemoryFormat format = at::MemoryFormat::Contiguous;
  bool is_served;
};

/// PyTorch's own node keeps an int64 for each output. This one keeps winopool's record, which is a byte.
struct MaxPool : torch::autograd::Function<MaxPool> {
  using Context = torch::autograd::AutogradContext;

  static Results forward(Context* context, const at::Tensor& input, const Pooling* pooling, bool indices) {
    const std::size_t size = wp::Argmax::bytes(pooling->options, pooling->input_shape());
    const at::Tensor bytes = at::empty(static_cast<std::int64_t>(size), at::kByte);
    wp::Argmax record = pooling->record_in(bytes);
    Results results{pooling->forward(input, &record)};
    if (indices) results.push_back(pooling->indices(record, results[0].sizes()));
    if (context == nullptr) return results;
    context->save_for_backward({bytes});
    context->saved_data["pooling"] = c10::IValue::make_capsule(c10::make_intrusive<Pooling>(*pooling));
    return results;
  }

  static Results backward(Context* context, const Results& gradients) {
    const auto& pooling = static_cast<const Pooling&>(*context->saved_data["pooling"].toCapsule());
    const at::Tensor bytes = context->get_saved_variables()[0];
    const wp::Argmax record = pooling.record_in(bytes);
    const at::Tensor& dy = gradients[0];
    const bool is_differentiated = (at::GradMode::is_enabled() && dy.requires_grad()) || has_tangent(dy);
    if (is_plain(dy) && !is_differentiated) {
      ++pooling_backwards.winopool;
      return {pooling.backward(dy, &record), {}, {}};
    }
    ++pooling_backwards.pytorch;
    const auto planes = [&](const at::Tensor& tensor) {
      return tensor.reshape({pooling.input_shape().batch, pooling.input_shape().channels, -1});
    };
    const at::Tensor dx = planes(at::zeros(pooling.sizes, dy.options()))
                              .scatter_add(2, planes(pooling.indices(record, dy.sizes())), planes(dy));
    return {dx.reshape(pooling.sizes), {}, {}};
  }

  /// Whether forward-mode differentiation is following a tensor.
  static bool has_tangent(const at::Tensor& tensor) { return tensor._fw_grad(0).defined(); }
};

}  // namespace

Results max_pool(const Call& call) {
  const at::Tensor& input = call["self"].toTensor();
  const Pooling pooling(call, true);
  if (!pooling.is_served || MaxPool::has_tangent(input)) return {};
  const bool indices = call.schema.returns().size() == 2;
  if (call.above_autograd && at::GradMode::is_enabled() && input.requires_grad())
    return MaxPool::apply(input, &pooling, indices);
  return indices ? MaxPool::forward(nullptr, input, &pooling, true) : Results{pooling.forward(input)};
}

Results average_pool(const Call& call) {
  const Pooling pooling(call, false);
  if (!pooling.is_served) return {};
  return {pooling.forward(call["self"].toTensor())};
}

Results average_pool_backward(const Call& call) {
  const Pooling pooling(call, false);
  const at::Tensor& gradient = call["grad_output"].toTensor();
  if (!pooling.is_served || gradient.dim() != std::ssize(pooling.sizes)) return {};
  return {pooling.backward(gradient)};
}

}  // namespace winopool_torch
