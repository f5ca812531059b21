// Charges time to the phases of a call, if the caller asked for that.
#pragma once

#include <chrono>
#include <utility>

#include "wino/options.hpp"

namespace winopool::detail {

class Stopwatch {
 public:
  Stopwatch() = default;
  Stopwatch(PhaseTimes* times, Index worker)
      : counts_(times),
        times_(worker == 0 ? times : nullptr),
        last_(times_ != nullptr ? Clock::now() : Clock::time_point()) {}

  [[nodiscard]] bool counts() const { return counts_ != nullptr; }
  /// Every worker counts.
  void count(Index PhaseTimes::* what, Index more) const {
    __atomic_fetch_add(&(counts_->*what), more, __ATOMIC_RELAXED);
  }

  /// Adds the time since the last lap to a phase.
  void lap(double PhaseTimes::* phase) {
    if (times_ == nullptr) return;
    const Clock::time_point now = Clock::now();
    times_->*phase += std::chrono::duration<double>(now - std::exchange(last_, now)).count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  PhaseTimes* counts_ = nullptr;
  PhaseTimes* times_ = nullptr;
  Clock::time_point last_;
};

}  // namespace winopool::detail
