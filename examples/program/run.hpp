// Running one layer, which is the same for both operators once they are built.
#pragma once

#include <optional>

#include "examples/program/arguments.hpp"
#include "examples/program/files.hpp"
#include "examples/program/summary.hpp"
#include "tools/common/timing.hpp"
#include "tools/common/values.hpp"

namespace program {

/// Each reads the files that its flags name, and adds its results to `outputs`. `flags.dtype` must be set.
Summary run_conv(const Activations& input, const Flags& flags, Outputs& outputs);
Summary run_pool(const Activations& input, const Flags& flags, Outputs& outputs);
Summary run_opencl(const wp::PoolOptions& options, const Activations& input, const Flags& flags,
                   Outputs& outputs);

template <class T, wp::Layout L>
std::string serialise(const wp::Tensor<T, L>& tensor, const Flags& flags) {
  return serialise({tensor.shape(), tools::to_values(tensor), std::same_as<T, wp::f16>}, flags);
}

/// Times `build()`, and then calls of the operator that it returns, with these call options.
template <class T, wp::Layout L, class Build, class CallOptions>
Summary run_layer(const Build& build, CallOptions call, const Activations& input, const Flags& flags,
                  Outputs& outputs) {
  std::optional<decltype(build())> op;
  const double setup_ms = tools::milliseconds([&] { op.emplace(build()); });

  const auto x = tools::to_tensor<T, L>(input.values, input.shape);
  wp::Tensor<T, L> y(op->output_shape(input.shape), T(0));
  std::vector<std::byte> workspace(op->workspace_bytes(input.shape, flags.threads));
  call.executor = wp::openmp(flags.threads);
  call.workspace = workspace;
  const double run_ms = tools::median_milliseconds(flags.repeat, [&] { (*op)(x, y, call); });

  if (!flags.output.empty()) outputs.add(flags.output, serialise(y, flags));
  return {op->describe(input.shape), to_string(y.shape()), setup_ms, run_ms, workspace.size()};
}

}  // namespace program
