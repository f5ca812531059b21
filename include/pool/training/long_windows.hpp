// The kernels of argmax and backward for windows that overlap a long way along the width. Their time does not
// grow with the window. Each takes a row of a separable pass, which has one line of sources.
#pragma once

#include "pool/training/sweep.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// The size of the largest state that a scan keeps.
inline constexpr Index suffix_vectors = 2;

/// Van Herk's method, for one vector of channels of some targets. Each has a suffix of the first one's
/// sources, and then perhaps a prefix of those that follow.
template <class R>
[[gnu::always_inline]] inline void scan_group(const TargetRow& row, Range group, Index c) {
  using State = typename R::State;
  static_assert(sizeof(State) <= suffix_vectors * sizeof(Vec));
  auto* const suffixes = reinterpret_cast<State*>(row.suffixes);
  const Link* const links = row.width.links + group.begin;
  const Tap line = row.lines[0];
  const auto lift = [&](Index column) WINOPOOL_INLINE {
    return R::lift(row.from, line.offset + column * row.from.step[2] + c,
                   line.mark.with(row.width.marks[column]), {});
  };
  const Index pivot = links[0].first + links[0].count;
  State part = lift(pivot - 1);
  for (Index i = group.size() - 1, column = pivot - 1; i >= 0; --i) {
    while (column > links[i].first) part = R::merge(lift(--column), part);
    suffixes[i] = part;
  }
  for (Index i = 0, column = pivot; i < group.size(); ++i) {
    for (; column < links[i].first + links[i].count; ++column)
      part = column == pivot ? lift(column) : R::merge(part, lift(column));
    store(row.to, (group.begin + i) * row.to.step[2] + c,
          column == pivot ? suffixes[i] : R::merge(suffixes[i], part));
  }
}

/// For sources that lie side by side, and a reducer that is the same for every target.
template <class R>
void scan_row(const TargetRow& given) {
  const TargetRow row = given;  // since vector stores may alias anything
  const Link* const links = row.width.links;
  for (Range group{}; group.end < row.width.targets.size();) {
    group = {group.end, group.end + 1};
    const Link head = links[group.begin];
    const Index most =
        head.count == 0 ? group.end : std::min(group.begin + row.plan->scanned(), row.width.targets.size());
    while (group.end < most && links[group.end].count > 0 && links[group.end].first < head.first + head.count)
      ++group.end;
    // The last vector goes first, because it may overrun into the next pixel.
    for (Index c = round_up(row.channels, lanes) - lanes; c >= 0; c -= lanes) {
      if (head.count == 0) {
        store(row.to, group.begin * row.to.step[2] + c, typename R::State{Vec(R::empty)});
      } else {
        scan_group<R>(row, group, c);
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
