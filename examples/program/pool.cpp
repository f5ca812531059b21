// The `pool` command.
#include "tools/common/pool.hpp"

#include "examples/program/run.hpp"

namespace program {
namespace {

/// Times forward, with an argmax if one is needed, together with backward if there is a gradient.
template <class T, wp::Layout L>
Summary run_training(const wp::Pool<T, L>& pool, double setup_ms, Source& input, wp::Tensor<T, L>& y,
                     const Flags& flags, Outputs& outputs) {
  wp::Tensor<T, L> dy, dx;
  if (!flags.grad_output.empty()) {
    Source gradient = open_like_output("--grad-output", flags.grad_output, y.shape(), flags);
    gradient.check_range<T>();
    dy = gradient.tensor<T, L>();
    dx = wp::Tensor<T, L>(input.shape(), T(0));
  }
  const auto x = input.tensor<T, L>();
  std::fill(y.begin(), y.end(), T(0));  // so that page faults are not timed
  std::vector<std::byte> workspace(pool.training_workspace_bytes(x.shape(), flags.threads));
  wp::PoolCall<T, L> forward{.executor = tools::executor(flags.threads), .workspace = workspace};
  wp::PoolBackwardCall<T, L> backward{.input = x, .executor = forward.executor, .workspace = workspace};
  wp::Argmax argmax;
  if (records_argmax(flags)) {
    argmax = wp::Argmax(pool.options(), x.shape());
    forward.argmax = argmax;
    backward.argmax = argmax;
  }
  const double run_ms = tools::median_milliseconds(flags.repeat, [&] {
    pool(x, y, forward);
    if (!flags.grad_output.empty()) pool.backward(dy, dx, backward);
  });

  save(y, flags.output, outputs);
  save(dx, flags.grad_input, outputs);
  if (!flags.pool.indices.empty()) save(pool.indices(argmax), flags.pool.indices, outputs);
  return {pool.describe_training(x.shape()), to_string(y.shape()), setup_ms, run_ms, workspace.size()};
}

}  // namespace

Summary run_pool(Source& input, const Flags& flags, Outputs& outputs) {
  const wp::PoolOptions options = pool_arguments(flags, input);
  if (flags.pool.device == "opencl") return run_opencl(options, input, flags, outputs);
  return tools::with_format(flags.dtype, flags.layout, [&]<class T, wp::Layout L>() {
    input.check_range<T>();
    std::optional<wp::Pool<T, L>> pool;
    const double setup_ms = tools::milliseconds([&] { pool.emplace(options); });
    wp::Tensor<T, L> y(pool->output_shape(input.shape()));
    if (!flags.pool.indices.empty() || !flags.grad_output.empty())
      return run_training(*pool, setup_ms, input, y, flags, outputs);
    return run_layer(*pool, setup_ms, {}, input, y, flags, outputs);
  });
}

}  // namespace program
