// Charges time to the phases of a call, if the caller asked for that.
#pragma once

#include <chrono>
#include <utility>

#include "wino/options.hpp"

namespace winopool::detail {

class Stopwatch {
 public:
  explicit Stopwatch(PhaseTimes* times = nullptr)
      : times_(times), last_(times != nullptr ? Clock::now() : Clock::time_point()) {}

  /// Adds the time since the last lap to a phase.
  void lap(double PhaseTimes::* phase) {
    if (times_ == nullptr) return;
    const Clock::time_point now = Clock::now();
    times_->*phase += std::chrono::duration<double>(now - std::exchange(last_, now)).count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  PhaseTimes* times_;
  Clock::time_point last_;
};

}  // namespace winopool::detail
