// Takes the place of onednn.cpp in a build without oneDNN.
#include "bench/contender.hpp"

namespace bench {

std::string onednn_version() { return {}; }

std::vector<Contender> onednn_ways(const Layer& /*layer*/, const Operands& /*operands*/,
                                   const Settings& /*settings*/) {
  return {};
}

}  // namespace bench
