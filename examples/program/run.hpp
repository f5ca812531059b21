// Running one layer, which is the same for both operators once they are built.
#pragma once

#include <optional>

#include "examples/program/arguments.hpp"
#include "examples/program/files.hpp"
#include "examples/program/summary.hpp"
#include "tools/common/threads.hpp"
#include "tools/common/timing.hpp"

namespace program {

/// Each reads the files that its flags name, and adds its results to `outputs`. `flags.dtype` must be set.
Summary run_conv(Source& input, const Flags& flags, Outputs& outputs);
Summary run_pool(Source& input, const Flags& flags, Outputs& outputs);
Summary run_opencl(const wp::PoolOptions& options, Source& input, const Flags& flags, Outputs& outputs);

/// Writes a .npy file straight from the tensor, unless `path` is empty.
template <class T, wp::Layout L>
void save(const wp::Tensor<T, L>& tensor, const std::string& path, Outputs& outputs) {
  if (path.empty()) return;
  const wp::Shape& shape = tensor.shape();
  std::vector<std::size_t> axes(shape.spatial.begin(), shape.spatial.end());
  axes.insert(L == wp::nhwc ? axes.end() : axes.begin(), static_cast<std::size_t>(shape.channels));
  axes.insert(axes.begin(), static_cast<std::size_t>(shape.batch));
  outputs.add(path, [&](const Sink& sink) { npy::write<T>(sink, axes, {tensor.begin(), tensor.end()}); });
}

/// Times calls of an operator that took `setup_ms` to build, with these call options.
template <class Operator, class T, wp::Layout L>
Summary run_layer(const Operator& op, double setup_ms, typename Operator::Call call, Source& input,
                  wp::Tensor<T, L>& y, const Flags& flags, Outputs& outputs) {
  const auto x = input.tensor<T, L>();
  std::fill(y.begin(), y.end(), T(0));  // so that page faults are not timed
  std::vector<std::byte> workspace(op.workspace_bytes(x.shape(), flags.threads));
  call.executor = tools::executor(flags.threads);
  call.workspace = workspace;
  const double run_ms = tools::median_milliseconds(flags.repeat, [&] { op(x, y, call); });

  save(y, flags.output, outputs);
  return {op.describe(x.shape()), to_string(y.shape()), setup_ms, run_ms, workspace.size()};
}

}  // namespace program
