// Checking contenders, and timing them side by side.
#pragma once

#include <vector>

#include "bench/contender.hpp"

namespace bench {

/// Each contender's median time. They take turns, so that a change in the machine's speed hits all alike.
std::vector<double> interleaved_milliseconds(const std::vector<Contender>& contenders, double budget_ms);

/// The fastest of one or more, by a short trial.
Contender fastest(const std::vector<Contender>& contenders);

/// The median time of each phase.
Phases phase_milliseconds(const OurConv& conv, double budget_ms);

/// Runs the contender, and returns its relative L2 error. Throws if that is more than the element type
/// explains. With nothing to expect, returns NaN.
double checked_error(const Contender& contender, const std::vector<float>& expected,
                     const Settings& settings);

}  // namespace bench
