// The `pool` command.
#include "tools/common/pool.hpp"

#include "examples/program/run.hpp"

namespace program {
namespace {

/// Times forward, with an argmax if one is needed, together with backward if there is a gradient.
template <class T, wp::Layout L>
Summary run_training(const wp::PoolOptions& options, const Activations& input, const Flags& flags,
                     Outputs& outputs) {
  const PoolFlags& files = flags.pool;
  std::optional<wp::Pool<T, L>> pool;
  const double setup_ms = tools::milliseconds([&] { pool.emplace(options); });

  const auto x = tools::to_tensor<T, L>(input.values, input.shape);
  wp::Tensor<T, L> y(pool->output_shape(input.shape), T(0)), dy, dx;
  if (!files.grad_output.empty()) {
    const Activations gradient = read_activations(files.grad_output, flags.layout);
    dy = tools::to_tensor<T, L>(gradient.values, gradient.shape);
    dx = wp::Tensor<T, L>(input.shape, T(0));
  }
  std::vector<std::byte> workspace(pool->training_workspace_bytes(input.shape, flags.threads));
  wp::PoolCall<T, L> forward{.executor = wp::openmp(flags.threads), .workspace = workspace};
  wp::PoolBackwardCall<T, L> backward{.input = x, .executor = forward.executor, .workspace = workspace};
  wp::Argmax argmax;
  if (options.kind == wp::PoolKind::max || !files.indices.empty()) {
    argmax = wp::Argmax(options, input.shape);
    forward.argmax = argmax;
    backward.argmax = argmax;
  }
  const double run_ms = tools::median_milliseconds(flags.repeat, [&] {
    (*pool)(x, y, forward);
    if (!files.grad_output.empty()) pool->backward(dy, dx, backward);
  });

  if (!flags.output.empty()) outputs.add(flags.output, serialise(y, flags));
  if (!files.grad_input.empty()) outputs.add(files.grad_input, serialise(dx, flags));
  if (!files.indices.empty()) outputs.add(files.indices, serialise(y.shape(), pool->indices(argmax), flags));
  return {pool->describe_training(input.shape), to_string(y.shape()), setup_ms, run_ms, workspace.size()};
}

}  // namespace

Summary run_pool(const Activations& input, const Flags& flags, Outputs& outputs) {
  const wp::PoolOptions options = pool_options(flags, input.shape);
  if (flags.pool.device == "opencl") return run_opencl(options, input, flags, outputs);
  return tools::with_format(flags.dtype, flags.layout, [&]<class T, wp::Layout L>() {
    if (!flags.pool.indices.empty() || !flags.pool.grad_output.empty())
      return run_training<T, L>(options, input, flags, outputs);
    const auto build = [&] { return wp::Pool<T, L>(options); };
    return run_layer<T, L>(build, wp::PoolCall<T, L>{}, input, flags, outputs);
  });
}

}  // namespace program
