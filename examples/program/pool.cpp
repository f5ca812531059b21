// The `pool` command.
#include "tools/common/pool.hpp"

#include "examples/program/run.hpp"

namespace program {

Summary run_pool(const Activations& input, const Flags& flags, Outputs& outputs) {
  const wp::PoolOptions options = pool_options(flags, input.shape);
  return tools::with_format(flags.dtype, flags.layout, [&]<class T, wp::Layout L>() {
    const auto build = [&] { return wp::Pool<T, L>(options); };
    return run_layer<T, L>(build, wp::PoolCall{}, input, flags, outputs);
  });
}

}  // namespace program
