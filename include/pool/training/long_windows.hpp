// The kernels of argmax and backward for windows that overlap a long way along the width. Their time does not
// grow with the window. Each takes a row of a separable pass, which has one line of sources.
#pragma once

#include "pool/training/sweep.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// The size of the largest state that a scan keeps.
inline constexpr Index suffix_vectors = 2;

/// Stores one vector of a target. Targets that are a period apart come out of order, and so must not overrun.
template <class State>
[[gnu::always_inline]] inline void store_scanned(const TargetRow& row, Index target, Index c, State state) {
  const Index at = target * row.to.step[2] + c;
  const Index count = row.channels - c;
  if (count >= lanes || row.width.period == 1) [[likely]]
    return store(row.to, at, state);
  if constexpr (std::same_as<State, Labelled>) {
    Array<std::int32_t, lanes> labels;
    state.label.store_unaligned(labels.begin());
    std::copy_n(labels.begin(), count, row.to.labels + at);
    store_vec(row.to.values + at, state.value, count);
  } else {
    store_vec(row.to.values + at, state, count);
  }
}

/// Van Herk's method, for one vector of channels of `count` targets, a period apart from `first` on. Each has
/// a suffix of the first one's sources, and then perhaps a prefix of those that follow.
template <class R>
[[gnu::always_inline]] inline void scan_group(const TargetRow& row, Index first, Index count, Index c) {
  using State = typename R::State;
  static_assert(sizeof(State) <= suffix_vectors * sizeof(Vec));
  auto* const suffixes = reinterpret_cast<State*>(row.suffixes);
  const Link* const links = row.width.links + first;
  const Index step = row.width.step;
  const Index period = row.width.period;
  const Tap line = row.lines[0];
  const auto lift = [&](Index column) WINOPOOL_INLINE {
    return R::lift(row.from, line.offset + column * row.from.step[2] + c,
                   line.mark.with(row.width.marks[column]), {});
  };
  const Index pivot = links[0].end(step);
  State part = lift(pivot - step);
  for (Index i = count - 1, column = pivot - step; i >= 0; --i) {
    while (column > links[i * period].first) part = R::merge(lift(column -= step), part);
    suffixes[i] = part;
  }
  for (Index i = 0, column = pivot; i < count; ++i) {
    for (; column < links[i * period].end(step); column += step)
      part = column == pivot ? lift(column) : R::merge(part, lift(column));
    store_scanned(row, first + i * period, c, column == pivot ? suffixes[i] : R::merge(suffixes[i], part));
  }
}

/// For a reducer that is the same for every target.
template <class R>
void scan_row(const TargetRow& given) {
  const TargetRow row = given;  // since vector stores may alias anything
  const Link* const links = row.width.links;
  const Index period = row.width.period;
  const Index targets = row.width.targets.size();
  for (Index phase = 0; phase < std::min(period, targets); ++phase)
    for (Index first = phase, count = 0; first < targets; first += count * period) {
      const Link head = links[first];
      const auto joins = [&](Index x) {
        return x < targets && links[x].count > 0 && links[x].first < head.end(row.width.step);
      };
      const Index most = head.count == 0 ? 1 : row.plan->scanned();
      for (count = 1; count < most && joins(first + count * period);) ++count;
      // The last vector goes first, because it may overrun into the next pixel.
      for (Index c = round_up(row.channels, lanes) - lanes; c >= 0; c -= lanes) {
        if (head.count == 0) {
          store_scanned(row, first, c, typename R::State{Vec(R::empty)});
        } else {
          scan_group<R>(row, first, count, c);
        }
      }
    }
}

/// A scan merges each source only twice, so haste would gain it little.
template <class R>
void scan_kernel(const TargetRow& row) {
  if constexpr (Hasty<R>) {
    scan_row<typename R::Exact>(row);
  } else {
    scan_row<R>(row);
  }
}

/// Backward of max: adds each window's gradient to its winner, if that is one of the targets.
inline void scatter_row(const TargetRow& row) {
  const PoolAxis& axis = row.plan->axes[2];
  const Index digits = label_count(axis);
  const Range targets = row.width.targets;
  for (Index x = 0; x < targets.size(); ++x)
    for (Index c = 0; c < row.channels; c += lanes) store(row.to, x * row.to.step[2] + c, Vec(0));
  for (Index o = 0; o < row.width.sources.size(); ++o) {
    const Reach reach = axis.reach(row.width.sources.begin + o);
    const Index first_digit = reach.first / axis.dilation % digits;
    const Index source = row.lines[0].offset + o * row.from.step[2];
    for (Index c = 0; c < row.channels; ++c) {
      const Index ahead = row.from.labels[source + c] - first_digit;
      const Index tap = ahead + (ahead < 0 ? digits : 0);
      const Index winner = reach.first + tap * axis.dilation;
      if (tap < reach.count && targets.contains(winner))
        row.to.values[(winner - targets.begin) * row.to.step[2] + c] += row.from.values[source + c];
    }
  }
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
