// How a call's work is numbered, and shared among its workers.
#pragma once

#include <utility>

#include "winopool/detail/index.hpp"

namespace winopool::detail {

/// How many workers a job deserves. Waking one and joining it costs a few microseconds, so each should
/// have several times that to do.
inline Index useful_workers(double cycles, Index available) {
  constexpr double least_cycles_per_worker = 20'000;
  return static_cast<Index>(
      std::clamp(cycles / least_cycles_per_worker, 1.0, static_cast<double>(std::max<Index>(available, 1))));
}

/// Takes the number of a piece of work apart into its place along each axis, innermost first.
class Digits {
 public:
  explicit Digits(Index number) : rest_(number) {}

  Index next(Index count) { return count == 1 ? 0 : std::exchange(rest_, rest_ / count) % count; }
  /// One of `count` even parts of `total`.
  Range next_share(Index total, Index count) {
    return count == 1 ? Range{0, total} : share(total, count, next(count));
  }
  /// One of the blocks of `size` that cover `total`.
  Range next_block(Index total, Index size) {
    const Index begin = next(ceil_div(total, size)) * size;
    return {begin, std::min(begin + size, total)};
  }
  /// The place along the outermost axis.
  [[nodiscard]] Index rest() const { return rest_; }

 private:
  Index rest_;
};

/// Divides `items` blocks or boxes, each with `outputs` channels, evenly to the nearest `grain` channels.
/// Calls `function(item, channels)` for this worker's part, so only its first and last items are shared.
template <class Function>
void for_each_share(Index items, Index outputs, Index grain, Index workers, Index worker,
                    const Function& function) {
  const Index grains = ceil_div(outputs, grain);
  const Range mine = share(items * grains, workers, worker);
  for (Index first = mine.begin; first < mine.end;) {
    const Index item = first / grains;
    const Index end = std::min(mine.end, (item + 1) * grains);
    function(item, Range{(first - item * grains) * grain, std::min((end - item * grains) * grain, outputs)});
    first = end;
  }
}

}  // namespace winopool::detail
