#include "bench/arm/subject.hpp"

bench::Contender bench::subject(const Layer& layer, const Operands& operands, const Settings& settings) {
  if (layer.is_conv()) return our_conv(layer, operands, settings);
  return our_pool(layer, operands, settings);
}
