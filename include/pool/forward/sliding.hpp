// The kernels in which overlapping windows share their work. None subtracts, so a wild value stays in its
// windows.
#pragma once

#include "pool/forward/formats.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// Goes down `n` vectors of a job's run, from its element `first`.
template <class F, Index n, class List>
[[gnu::always_inline]] inline void descend(const FoldJob& job, Source source, Target to, Index first,
                                           const List& taps, const Descent& descent) {
  const Loop rows = job.rows;
  const Range present = descent.present;
  const auto* from = source.as<const typename F::Input>() + first;
  States<F, n> upper = empty_states<F, n>();
  States<F, n> lower = upper;
  for (Index row = 0; row < rows.count + 2; ++row) {
    States<F, n> next = empty_states<F, n>();
    if (present.contains(row)) [[likely]] {
      next = gather<F, n>(from, taps, SideBySide<F>{});
      from += rows.from;
    }
    States<F, n> whole;
    unrolled<n>([&](Index i) WINOPOOL_INLINE {
      whole[i] = F::merge(next[i], upper[i], lower[i]);
      upper[i] = lower[i];
      lower[i] = next[i];
    });
    if (row >= 2)
      emit<F, n>(whole, to, {.divisor = descent.divisors[row - 2]},
                 SideBySide<F>{(row - 2) * rows.to + first});
  }
}

/// Windows three rows tall at stride 1, for one pixel's run of a vector or more. It folds each input row
/// once, and keeps the last two results in registers.
template <class F>
void fold_rolling(const FoldJob& job, Source from, Target to, Taps taps, const Descent* descent) {
  const Index run = job.run;
  const auto cover = [&](const auto& list) WINOPOOL_INLINE {
    Index next = 0;
    if constexpr (F::vectors > 1)
      for (; run >= strip && run - next > F::width; next += strip)
        descend<F, F::vectors>(job, from, to, std::min(next, run - strip), list, *descent);
    for (; next < run; next += F::width)
      descend<F, 1>(job, from, to, std::min(next, run - F::width), list, *descent);
  };
  if constexpr (F::vectors > 1)
    if (taps.size() == 3) return cover(fixed<3>(taps));
  cover(taps);
}

/// Van Herk's method, for runs of a vector or more. Each window is a suffix of the taps before a pivot and a
/// prefix of those after it, so it costs three merges at any width.
template <class F>
void fold_group(const FoldJob& job, Source source, Target to, const Group* group) {
  constexpr Index n = F::vectors;
  const Index run = job.run;
  const Loop inner = job.inner();
  const Loop outputs = group->outputs;
  const Loop layers = group->layers;
  const bool root = job.finish.root;
  const Index pivot = group->members[0].end;
  Array<States<F, n>, Group::capacity> suffixes;
  for (Index turn = 0; turn < inner.count; ++turn)
    for (Index first = 0; first < run; first += strip) {
      const auto* const from = source.as<const typename F::Input>() + turn * inner.from;
      const auto where = [=](Index i)
                             WINOPOOL_INLINE { return std::min(first + i * F::width, run - F::width); };
      States<F, n> part = empty_states<F, n>();
      const auto take = [&](Index tap) WINOPOOL_INLINE {
        for (Index left = layers.count; left > 0; --left, tap += layers.from)
          unrolled<n>([&](Index i)
                          WINOPOOL_INLINE { part[i] = F::merge(part[i], F::load(from + tap + where(i))); });
      };
      for (Index o = outputs.count - 1, tap = pivot; o >= 0; --o) {
        while (tap > group->members[o].begin) take(tap -= outputs.from);
        unrolled<n>([&](Index i) WINOPOOL_INLINE { suffixes[o][i] = part[i]; });
      }
      part = empty_states<F, n>();
      for (Index o = 0, tap = pivot; o < outputs.count; ++o) {
        for (; tap < group->members[o].end; tap += outputs.from) take(tap);
        States<F, n> whole;
        unrolled<n>([&](Index i) WINOPOOL_INLINE { whole[i] = F::merge(suffixes[o][i], part[i]); });
        emit<F, n>(whole, to + (turn * inner.to + o * outputs.to),
                   {.divisor = group->members[o].divisor, .root = root}, where);
      }
    }
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
