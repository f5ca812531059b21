// The kernels in which overlapping windows share their work. None subtracts, so a wild value stays in its
// windows.
#pragma once

#include <utility>

#include "pool/job.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// A job's rows, as windows of three that move down the input one row at a time.
struct Descent {
  static constexpr Index height = 3;
  static constexpr Index capacity = 64;

  Range
      present;  ///< the rows that are not padding, from the first window's top. The job points at the first.
  Array<float, capacity> scales;
};

/// Stride 1, and runs of one element or of a vector or more. It folds each input row once, and keeps the last
/// two results in registers.
template <class R, class In, class Out>
[[gnu::noinline]] void fold_rolling(Job<In, Out> job, Taps list, const Descent& descent) {
  const Loop rows = std::exchange(job.rows, {});
  const Range present = descent.present;
  const Index run = job.run;
  const auto descend = [&](auto n, const auto& taps, const In* from, Out* to, float scale) WINOPOOL_INLINE {
    const bool single = n == 1 && run == 1;
    States<R, n> upper = empty_states<R, n>();
    States<R, n> lower = upper;
    for (Index row = 0; row < rows.count + 2; ++row) {
      States<R, n> next = empty_states<R, n>();
      if (present.contains(row)) [[likely]] {
        next = gather<R, n>(taps, [&](Index tap, Index i) WINOPOOL_INLINE {
          return single ? Vec(static_cast<float>(from[tap])) : widen(from + tap + i * lanes);
        });
        from += rows.from;
      }
      States<R, n> whole;
      unrolled<n>([&](Index i) WINOPOOL_INLINE {
        whole[i] = R::merge(next[i], upper[i], lower[i]);
        upper[i] = std::exchange(lower[i], next[i]);
      });
      if (row < 2) continue;
      const Finish how{.scale = scale * descent.scales[row - 2]};
      Out* const out = to + (row - 2) * rows.to;
      single ? emit_few<R>({whole[0]}, out, how, 0, 1) : emit<R, n>(whole, out, how, side_by_side(0));
    }
  };
  with_taps<R, 3>(list, [&](const auto& taps) WINOPOOL_INLINE {
    job.for_each_run([&](const In* from, Out* to, const Finish& how) WINOPOOL_INLINE {
      Index next = 0;
      for (; run >= strip && run - next > lanes; next += strip) {
        const Index first = std::min(next, run - strip);
        descend(constant<strip_vectors>, taps, from + first, to + first, how.scale);
      }
      for (; next < run; next += lanes) {
        const Index first = std::min(next, std::max<Index>(run - lanes, 0));
        descend(constant<1>, taps, from + first, to + first, how.scale);
      }
    });
  });
}

/// Windows along one axis that all reach the end of the first, and so can share their work.
struct Group {
  static constexpr Index capacity = 32;

  struct Member {
    Index begin;  ///< from the first window's start, in elements
    Index end;
    float scale;
  };

  Loop outputs;  ///< `from` is the step between taps
  Loop layers;   ///< a second axis, whose taps every window takes
  Array<Member, capacity> members;
};

/// Van Herk's method, for stride 1 and runs of a vector or more. Each window is a suffix of the taps before a
/// pivot and a prefix of those after it, so it costs three merges at any width, and nothing is subtracted.
template <class R, class In, class Out>
[[gnu::noinline]] void fold_group(const Job<In, Out>& job, const Group& group) {
  constexpr Index n = strip_vectors;
  const Index run = job.run;
  const Loop outputs = group.outputs;
  const Loop layers = group.layers;
  const Index pivot = group.members[0].end;
  Array<States<R, n>, Group::capacity> suffixes;
  job.for_each_run([&](const In* from, Out* to, Finish how) WINOPOOL_INLINE {
    for (Index first = 0; first < run; first += strip) {
      const auto where = [=](Index i) WINOPOOL_INLINE { return std::min(first + i * lanes, run - lanes); };
      States<R, n> part = empty_states<R, n>();
      const auto take = [&](Index tap) WINOPOOL_INLINE {
        const In* layer = from + tap;
        for (Index left = layers.count; left > 0; --left, layer += layers.from)
          unrolled<n>([&](Index i)
                          WINOPOOL_INLINE { part[i] = R::merge(part[i], R::lift(widen(layer + where(i)))); });
      };
      for (Index o = outputs.count - 1, tap = pivot; o >= 0; --o) {
        while (tap > group.members[o].begin) take(tap -= outputs.from);
        unrolled<n>([&](Index i) WINOPOOL_INLINE { suffixes[o][i] = part[i]; });
      }
      part = empty_states<R, n>();
      for (Index o = 0, tap = pivot; o < outputs.count; ++o) {
        for (; tap < group.members[o].end; tap += outputs.from) take(tap);
        States<R, n> whole;
        unrolled<n>([&](Index i) WINOPOOL_INLINE { whole[i] = R::merge(suffixes[o][i], part[i]); });
        how.scale = group.members[o].scale;
        emit<R, n>(whole, to + o * outputs.to, how, where);
      }
    }
  });
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
