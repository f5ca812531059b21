#include "bench/call.hpp"
#include "tools/common/format.hpp"
#include "tools/common/names.hpp"
#include "tools/common/pool.hpp"

namespace bench {

Contender our_pool(const Layer& layer, const Operands& operands, const Settings& settings) {
  const wp::PoolOptions options{.kind = tools::to_pool_kind(layer.pool_kind),
                                .kernel = layer.kernel,
                                .stride = layer.stride,
                                .padding = layer.padding};
  return tools::with_format(settings.dtype, settings.layout, [&]<class T, wp::Layout L>() {
    return to_contender(std::make_shared<Call<wp::Pool<T, L>, T, L>>(wp::Pool<T, L>(options), layer, operands,
                                                                     settings.threads));
  });
}

}  // namespace bench
