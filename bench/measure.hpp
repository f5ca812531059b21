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

/// What a contender must write. Each tensor in it is judged alone, so that a large one hides no other.
struct Expected {
  struct Part {
    std::string name;
    wp::Index size;
    double allowed;  ///< relative L2 error
  };

  std::vector<Part> parts;
  std::vector<float> values = {};
};

std::vector<Expected::Part> output_parts(const Layer& layer, const Settings& settings);

/// Runs the contender, and returns the relative L2 error of its worst part. Throws if a part has more than it
/// is allowed. With no values to expect, returns NaN.
double checked_error(const Contender& contender, const Expected& expected);

}  // namespace bench
