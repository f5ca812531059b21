// The kernels that stand in for PyTorch's. They get plain tensors of one type. One that returns nothing, or
// throws `wp::Error`, leaves the call to PyTorch.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <atomic>
#include <string_view>
#include <vector>

namespace winopool_torch {

/// One call of an operator, with its arguments under their names in PyTorch's schema.
struct Call {
  const c10::FunctionSchema& schema;
  c10::ArrayRef<c10::IValue> arguments;
  bool above_autograd;

  /// None for an argument that the operator lacks.
  const c10::IValue& operator[](std::string_view name) const {
    static const c10::IValue none;
    const auto index = schema.argumentIndexWithName(name);
    return index ? arguments[static_cast<std::size_t>(*index)] : none;
  }
};

using Results = std::vector<at::Tensor>;

Results convolution(const Call& call);
Results convolution_backward(const Call& call);
Results max_pool(const Call& call);
Results average_pool(const Call& call);
Results average_pool_backward(const Call& call);

void freeze(const at::Tensor& weight);
void thaw(const at::Tensor& weight);

struct Counter {
  std::atomic<std::int64_t> winopool = 0;
  std::atomic<std::int64_t> pytorch = 0;
};

inline Counter convolutions, convolution_backwards, poolings, pooling_backwards;

}  // namespace winopool_torch
