#include "bench/call.hpp"
#include "tools/common/format.hpp"
#include "tools/common/names.hpp"
#include "tools/common/pool.hpp"

namespace bench {
namespace {

/// Forward and backward, with everything that they need.
template <class T, wp::Layout L>
struct Step {
  Step(const wp::PoolOptions& options, const Layer& layer, const Operands& operands, int threads)
      : pool(options),
        x(tools::to_tensor<T, L>(operands.input, layer.input)),
        y(layer.output, T(NAN)),
        dy(tools::to_tensor<T, L>(operands.gradient, layer.output)),
        dx(layer.input, T(NAN)),
        workspace(pool.training_workspace_bytes(layer.input, threads)),
        forward{.executor = tools::executor(threads), .workspace = workspace},
        backward{.input = x, .executor = tools::executor(threads), .workspace = workspace} {
    if (options.kind != wp::PoolKind::max) return;
    argmax = wp::Argmax(options, layer.input);
    forward.argmax = argmax;
    backward.argmax = argmax;
  }

  wp::Pool<T, L> pool;
  wp::Tensor<T, L> x, y, dy, dx;
  wp::Argmax argmax;
  std::vector<std::byte> workspace;
  wp::PoolCall<T, L> forward;
  wp::PoolBackwardCall<T, L> backward;
};

template <class T, wp::Layout L>
Contender to_contender(const std::shared_ptr<Step<T, L>>& step) {
  return {.plan = step->pool.describe_training(step->x.shape()),
          .run =
              [step] {
                step->pool(step->x, step->y, step->forward);
                step->pool.backward(step->dy, step->dx, step->backward);
              },
          .output =
              [step] {
                std::vector<float> values = tools::to_values(step->y);
                values.insert(values.end(), step->dx.begin(), step->dx.end());
                return values;
              }};
}

}  // namespace

Contender our_pool(const Layer& layer, const Operands& operands, const Settings& settings) {
  const wp::PoolOptions options{.kind = tools::to_pool_kind(layer.pool_kind),
                                .kernel = layer.kernel,
                                .stride = layer.stride,
                                .padding = layer.padding};
  return tools::with_format(settings.dtype, settings.layout, [&]<class T, wp::Layout L>() {
    if (settings.training)
      return to_contender(std::make_shared<Step<T, L>>(options, layer, operands, settings.threads));
    return to_contender(std::make_shared<Call<wp::Pool<T, L>, T, L>>(wp::Pool<T, L>(options), layer, operands,
                                                                     settings.threads));
  });
}

}  // namespace bench
