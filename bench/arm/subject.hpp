// The one contender that a runner is linked with.
#pragma once

#include "bench/contender.hpp"

namespace bench {

/// Its first run must do no more work than a later one.
Contender subject(const Layer& layer, const Operands& operands, const Settings& settings);

}  // namespace bench
