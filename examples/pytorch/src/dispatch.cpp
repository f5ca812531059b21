// Puts the kernels into PyTorch's dispatcher, takes them out again, and counts where calls go.
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include "operations.hpp"
#include "tensors.hpp"

namespace winopool_torch {
namespace {

using Kernel = Results (*)(const Call&);

bool has_plain_tensors(const Call& call) {
  const at::ScalarType type = call.arguments[0].toTensor().scalar_type();
  return std::ranges::all_of(call.arguments, [&](const c10::IValue& argument) {
    if (!argument.isTensor() || !argument.toTensor().defined()) return true;
    return is_plain(argument.toTensor()) && argument.toTensor().scalar_type() == type;
  });
}

/// Tries a kernel, and then the one that it displaced.
class Replacement : public c10::OperatorKernel {
 public:
  Replacement(Kernel kernel, Counter& counter, c10::SafeKernelFunction stock)
      : kernel_(kernel), counter_(counter), stock_(std::move(stock)) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, c10::Stack* stack) {
    // PyTorch's kernels call one another, and a call that fell back is tried and counted only once.
    thread_local bool falling_back = false;
    if (falling_back) return stock_.callBoxed(handle, keys, stack);
    const std::size_t count = handle.schema().arguments().size();
    const Results results =
        attempt({handle.schema(), torch::jit::last(*stack, count), keys.has(c10::DispatchKey::AutogradCPU)});
    if (!results.empty()) {
      ++counter_.winopool;
      torch::jit::drop(*stack, count);
      stack->insert(stack->end(), results.begin(), results.end());
      return;
    }
    ++counter_.pytorch;
    falling_back = true;
    const auto reset = c10::make_scope_exit([] { falling_back = false; });
    stock_.callBoxed(handle, keys, stack);
  }

 private:
  [[nodiscard]] Results attempt(const Call& call) const {
    try {
      return has_plain_tensors(call) ? kernel_(call) : Results();
    } catch (const wp::Error&) {  // what `check` refuses, before anything is written
      return {};
    }
  }

  Kernel kernel_;
  Counter& counter_;
  c10::SafeKernelFunction stock_;
};

/// PyTorch warns when a kernel is displaced, which here is the purpose.
struct Silence : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

std::optional<torch::Library> replacements;

void replace(const std::string& name, Kernel kernel, Counter& counter,
             std::initializer_list<c10::DispatchKey> keys = {c10::DispatchKey::CPU}) {
  const auto handle = c10::Dispatcher::singleton().findSchemaOrThrow(("aten::" + name).c_str(), "");
  for (const c10::DispatchKey key : keys) {
    auto functor =
        std::make_unique<Replacement>(kernel, counter, handle.getComputedKernelForDispatchKey(key));
    replacements->impl(name.c_str(),
                       torch::dispatch(key, torch::CppFunction::makeFromBoxedFunctor(std::move(functor))));
  }
}

void enable() {
  if (replacements) return;
  Silence silence;
  const c10::WarningUtils::WarningHandlerGuard guard(&silence);
  replacements.emplace(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
  replace("_convolution", convolution, convolutions);
  replace("convolution_backward", convolution_backward, convolution_backwards);
  // The 1-D operators that are not named here call the 2-D ones.
  for (const std::string name :
       {"avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d"}) {
    replace(name, average_pool, poolings);
    replace(name + "_backward", average_pool_backward, pooling_backwards);
  }
  // Autograd's key comes first, since a CPU kernel changes which one PyTorch has there.
  for (const char* name : {"max_pool1d", "max_pool2d", "max_pool3d", "max_pool2d_with_indices",
                           "max_pool3d_with_indices", "adaptive_max_pool2d", "adaptive_max_pool3d"})
    replace(name, max_pool, poolings, {c10::DispatchKey::AutogradCPU, c10::DispatchKey::CPU});
}

void disable() { replacements.reset(); }

std::vector<std::int64_t> counts(bool reset) {
  std::vector<std::int64_t> values;
  for (Counter* counter : {&convolutions, &convolution_backwards, &poolings, &pooling_backwards})
    for (auto* count : {&counter->winopool, &counter->pytorch})
      values.push_back(reset ? count->exchange(0) : count->load());
  return values;
}

}  // namespace

TORCH_LIBRARY(winopool, library) {
  library.def("enable", enable).def("disable", disable).def("counts", counts);
  library.def("freeze", freeze).def("thaw", thaw);
}

}  // namespace winopool_torch
