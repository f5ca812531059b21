// The kernels of forward pooling. In the first five, each output takes all its taps, and they differ in how
// they fill the lanes. Vector stores may alias anything, so each starts by copying what its loops need of the
// job.
#pragma once

#include "pool/forward/formats.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// Does `n` vectors of a run, from its element `first`.
template <class F, Index n>
[[gnu::always_inline]] inline void fold_strip(const typename F::Input* from, Target to, Index first,
                                              Taps taps, Taps ahead, const Finish& how, Index first_divisor) {
  prefetch<n * F::width>(from + first, ahead);
  auto states = gather<F, n>(from + first, taps, SideBySide<F>{});
  F::finish(states, how, SideBySide<F>{first_divisor + first});
  F::store(states, to, SideBySide<F>{first});
}

/// Runs of a vector or more. What is left after a run's whole strips goes in strips that take one vector from
/// each of several runs, in order.
template <class F>
void fold_dense(const FoldJob& job, Source source, Target to, Taps taps) {
  constexpr Index n = strip_vectors;
  constexpr Index step = n * F::width;
  const auto* const from = source.as<const typename F::Input>();
  const Index run = job.run;
  const Loop inner = job.inner();
  const Index divisors_step = job.divisors_step();
  const Taps ahead = job.ahead;
  const Finish how = job.finish;
  // A last strip that overlaps the one before is the cheaper way to do most of a strip.
  const Index stripped = run < step ? 0 : (run + F::width) / step * step;
  for (Index turn = 0; turn < inner.count && stripped > 0; ++turn) {
    const auto* const pixel = from + turn * inner.from;
    const Target out = to + turn * inner.to;
    Index next = 0;
    if constexpr (isa.strips_at_once == 2 && F::common && sizeof(typename F::State) == sizeof(Vec))
      for (; next + 2 * step <= run; next += 2 * step)
        fold_strip<F, 2 * n>(pixel, out, next, taps, ahead, how, turn * divisors_step);
    for (; next < stripped; next += step)
      fold_strip<F, n>(pixel, out, std::min(next, run - step), taps, ahead, how, turn * divisors_step);
  }
  const Index last_turn = std::max<Index>(inner.count - n, 0);
  const auto apart = [&](Index pace, Index first = 0) WINOPOOL_INLINE {
    return [=](Index i)
               WINOPOOL_INLINE { return first + (i == 0 ? 0 : std::min(i, inner.count - 1)) * pace; };
  };
  for (Index next = stripped; next < run; next += F::width) {
    const Index first = std::min(next, run - F::width);
    for (Index next_turn = 0; next_turn < inner.count; next_turn += n) {
      const Index turn = std::min(next_turn, last_turn);
      unrolled<n>([&](Index i) WINOPOOL_INLINE {
        prefetch<F::width>(from + (first + (turn + i) * inner.from), ahead);
      });
      auto states = gather<F, n>(from + (first + turn * inner.from), taps, apart(inner.from));
      F::finish(states, how, apart(divisors_step, first + turn * divisors_step));
      F::store(states, to + (first + turn * inner.to), apart(inner.to));
    }
  }
}

/// Any run, touching nothing beside it.
template <class F>
void fold_few(const FoldJob& job, Source source, Target to, Taps taps) {
  const Loop inner = job.inner();
  Finish how = job.finish;
  for (Index turn = 0; turn < inner.count; ++turn) {
    for (Index first = 0; first < job.run; first += lanes) {
      const auto* const from = source.as<const typename F::Input>() + (turn * inner.from + first);
      const Index count = std::min(lanes, job.run - first);
      Vec state = F::empty();
      for (const Index tap : taps)
        state =
            F::merge(state, count == 1 ? Single<F>::load(from + tap) : F::lift(load_vec(from + tap, count)));
      F::emit_few(state, to + turn * inner.to, how, first, count);
    }
    if (how.divisors != nullptr) how.divisors += job.divisors_step();
  }
}

template <class F, class List>
[[gnu::always_inline]] inline void halve_rows(const FoldJob& job, Source source, Target to, const List& taps,
                                              Index stride, bool neighbours) {
  constexpr Index n = F::vectors / 2;
  const Index run = job.run;
  const Loop rows = job.rows;
  const Taps ahead = job.ahead;
  const Finish how = job.finish;
  const auto halved = [=](const States<F, 2 * n>& wide) WINOPOOL_INLINE {
    States<F, n> half;
    unrolled<n>([&](Index i)
                    WINOPOOL_INLINE { half[i] = F::halve(wide[2 * i], wide[2 * i + 1], neighbours); });
    return half;
  };
  const auto half_strip = [&](const typename F::Input* from) WINOPOOL_INLINE {
    prefetch<strip>(from, ahead);
    return halved(gather<F, 2 * n>(from, taps, SideBySide<F>{}));
  };
  for (Index row = 0; row < rows.count; ++row)
    for (Index next = 0; next < run; next += strip / 2) {
      const Index first = std::min(next, run - strip / 2);
      const auto* const from = source.as<const typename F::Input>() + (row * rows.from + first * stride);
      States<F, n> states = half_strip(from);
      if (stride == 4) {
        const States<F, n> second = half_strip(from + strip);
        States<F, 2 * n> both;
        unrolled<2 * n>([&](Index i) WINOPOOL_INLINE { both[i] = i < n ? states[i % n] : second[i % n]; });
        states = halved(both);
      }
      emit<F, n>(states, to + row * rows.to, how, SideBySide<F>{first});
    }
}

/// Runs of half a strip or more, whose windows lie a `stride` of 2 or 4 apart. It folds at stride 1 and then
/// halves the vectors: by merging `neighbours` if each tap stands for `stride` elements, or else by dropping
/// the odd lanes. The commonest windows, 1-D, 2 by 2, and 3 from a band, keep their taps in registers.
template <class F>
void fold_halving(const FoldJob& job, Source source, Target to, Taps taps, Index stride, bool neighbours) {
  if constexpr (F::reads_input) {
    if (stride == 2 && neighbours && taps.size() == 2)
      return halve_rows<F>(job, source, to, fixed<2>(taps), 2, true);
    if (neighbours && taps.size() == 1) return halve_rows<F>(job, source, to, fixed<1>(taps), stride, true);
  }
  if constexpr (F::reads_band)
    if (stride == 2 && !neighbours && taps.size() == 3)
      return halve_rows<F>(job, source, to, fixed<3>(taps), 2, false);
  halve_rows<F>(job, source, to, taps, stride, neighbours);
}

/// Runs whose windows lie any `stride` apart, where each tap stands for `length` elements, a vector or more.
/// Lanes run along one window, and halving merges the lanes of `lanes` windows at once.
template <class F>
void fold_along(const FoldJob& job, Source source, Target to, Taps taps, Index stride, Index length) {
  const Index whole = (length - 1) / lanes * lanes;
  const auto unseen = xsimd::batch_bool_cast<float>(
      lane_numbers() >= IntVec(static_cast<std::int32_t>(whole + lanes - length)));
  const auto window = [&](const typename F::Input* from) WINOPOOL_INLINE {
    Vec state = F::empty();
    for (const Index tap : taps) {
      const auto at = [&](Index i) WINOPOOL_INLINE { return F::load(from + tap + i); };
      Vec row = xsimd::select(unseen, at(length - lanes), F::empty());
      Index i = 0;
      for (; i + 4 * lanes <= whole; i += 4 * lanes)
        row = F::merge(row, F::merge(at(i), at(i + lanes)), F::merge(at(i + 2 * lanes), at(i + 3 * lanes)));
      for (; i < whole; i += lanes) row = F::merge(row, at(i));
      state = F::merge(state, row);
    }
    return state;
  };
  Square windows = empty_states<F, lanes>();
  for (Index row = 0; row < job.rows.count; ++row)
    for (Index first = 0; first < job.run; first += lanes) {
      const auto* const from = source.as<const typename F::Input>() + (row * job.rows.from + first * stride);
      const Index count = std::min(lanes, job.run - first);
      for (Index i = 0; i < count; ++i) windows[i] = window(from + i * stride);
      F::emit_few(merge_rows(windows, [](Vec a, Vec b) WINOPOOL_INLINE { return F::merge(a, b); }),
                  to + row * job.rows.to, job.finish, first, count);
    }
}

/// Reduces one output's box of taps, for as much of a run as `StreamedRun` holds. The partial results stay in
/// L1, so that the input is read in the order of memory.
template <class F>
class StreamedRun {
 public:
  static constexpr Index capacity = 128;  ///< in vectors
  /// Where each load takes a whole cache line, adjacent runs of this many vectors go a tap at a time: Zen 5
  /// brings one stream from L2 half as fast again as several.
  static constexpr Index lone_run = 32;

  /// From element `first` of the run.
  StreamedRun(Index first, Index run)
      : first_(first), last_(run - F::width), vectors_(std::min(capacity, ceil_div(run - first, F::width))) {
    for (Index i = 0; i < vectors_; ++i) recent_[i] = earlier_[i] = F::empty();
  }

  [[gnu::always_inline]] void take(const typename F::Input* from, Edge taps) {
    if constexpr (loads_lines && sizeof(typename F::Input) * F::width == sizeof(Vec))
      for (; vectors_ >= lone_run && taps.step <= vectors_ * F::width && taps.count > 0;
           --taps.count, from += taps.step)
        add<true>([&](Index element) WINOPOOL_INLINE { return F::load(from + element); });
    for (; taps.count >= streamed_taps; taps.count -= streamed_taps, from += streamed_taps * taps.step) {
      Array<const typename F::Input*, streamed_taps> starts;
      unrolled<streamed_taps>([&](Index tap)
                                  WINOPOOL_INLINE { starts[tap] = as_base(from + tap * taps.step); });
      add([&](Index element) WINOPOOL_INLINE {
        static_assert(streamed_taps == 8);
        const auto at = [&](Index tap) WINOPOOL_INLINE { return F::load(starts[tap] + element); };
        return F::merge(F::merge(at(0), at(1), at(2)), F::merge(at(3), at(4), at(5)), F::merge(at(6), at(7)));
      });
    }
    if (taps.count == 0) return;
    add([&](Index element) WINOPOOL_INLINE {
      typename F::State state = F::load(from + element);
      for (Index tap = 1; tap < taps.count; ++tap)
        state = F::merge(state, F::load(from + element + tap * taps.step));
      return state;
    });
  }

  [[gnu::always_inline]] void store(Target to, const Finish& how) const {
    for (Index i = 0; i < vectors_; ++i)
      emit<F, 1>({F::merge(earlier_[i], recent_[i])}, to, how, SideBySide<F>{where(i)});
  }

 private:
  [[nodiscard, gnu::always_inline]] Index where(Index i) const {
    return std::min(first_ + i * F::width, last_);
  }

  template <bool in_strips = false, class Term>
  [[gnu::always_inline]] void add(const Term& term) {
    Index next = 0;
    if constexpr (in_strips)
      for (; next + strip_vectors < vectors_; next += strip_vectors)
        unrolled<strip_vectors>([&](Index i) WINOPOOL_INLINE {
          recent_[next + i] = F::merge(recent_[next + i], term(first_ + (next + i) * F::width));
        });
    for (; next < vectors_; ++next) recent_[next] = F::merge(recent_[next], term(where(next)));
    if constexpr (F::rounds)
      if (++terms_ % (max_taps / 2) == 0) [[unlikely]]
        for (Index i = 0; i < vectors_; ++i) F::carry(earlier_[i], recent_[i]);
  }

  Index first_;
  Index last_;
  Index vectors_;
  Index terms_ = 0;
  States<F, capacity> recent_;
  States<F, capacity> earlier_;
};

/// Runs of a vector or more, over a box of any size.
template <class F>
void fold_streaming(const FoldJob& job, Source source, Target to, const TapBox* box) {
  const auto [depth, height, width] = box->edges.items;
  const Loop inner = job.inner();
  const Finish how = job.finish;
  for (Index turn = 0; turn < inner.count; ++turn)
    for (Index first = 0; first < job.run; first += StreamedRun<F>::capacity * F::width) {
      const auto* const from = source.as<const typename F::Input>() + turn * inner.from;
      StreamedRun<F> run(first, job.run);
      for (Index z = 0; z < depth.count; ++z)
        for (Index y = 0; y < height.count; ++y) run.take(from + z * depth.step + y * height.step, width);
      run.store(to + turn * inner.to, how);
    }
}

// In the rest, overlapping windows share their work. None subtracts, so a wild value stays in its windows.

/// Goes down `n` vectors of a job's run, from its element `first`.
template <class F, Index n, class List>
[[gnu::always_inline]] inline void descend(const FoldJob& job, Source source, Target to, Index first,
                                           const List& taps, const Descent& descent) {
  const Loop rows = job.rows;
  const Range present = descent.present;
  const Taps ahead = job.ahead;
  const auto* from = source.as<const typename F::Input>() + first;
  States<F, n> upper = empty_states<F, n>();
  States<F, n> lower = upper;
  for (Index row = 0; row < rows.count + 2; ++row) {
    States<F, n> next = empty_states<F, n>();
    if (present.contains(row)) [[likely]] {
      if constexpr (n > 1 && std::same_as<List, Taps>) prefetch<n * F::width>(from, ahead);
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
template <class F, bool carries = false>
void fold_group(const FoldJob& job, Source source, Target to, const Group* group) {
  if constexpr (F::rounds && !carries)
    if (group->long_windows) return fold_group<F, true>(job, source, to, group);
  constexpr Index n = F::vectors;
  const Index run = job.run;
  const Loop inner = job.inner();
  const Loop outputs = group->outputs;
  const Loop layers = group->layers;
  const bool root = job.finish.root;
  const Group::Member* const members = group->room.members;
  const Index pivot = members[0].end;
  static_assert(sizeof(States<F, n>) <= strip_vectors * sizeof(Vec));
  auto* const suffixes = reinterpret_cast<States<F, n>*>(group->room.suffixes);
  for (Index turn = 0; turn < inner.count; ++turn)
    for (Index first = 0; first < run; first += strip) {
      const auto* const from = source.as<const typename F::Input>() + turn * inner.from;
      const auto where = [=](Index i)
                             WINOPOOL_INLINE { return std::min(first + i * F::width, run - F::width); };
      Running<F, carries> part;
      const auto take = [&](Index tap) WINOPOOL_INLINE {
        for (Index left = layers.count; left > 0; --left, tap += layers.from) part.take(from + tap, where);
      };
      for (Index o = outputs.count - 1, tap = pivot; o >= 0; --o) {
        while (tap > members[o].begin) take(tap -= outputs.from);
        unrolled<n>([&](Index i) WINOPOOL_INLINE { suffixes[o][i] = part[i]; });
      }
      part = {};
      for (Index o = 0, tap = pivot; o < outputs.count; ++o) {
        for (; tap < members[o].end; tap += outputs.from) take(tap);
        States<F, n> whole;
        unrolled<n>([&](Index i) WINOPOOL_INLINE { whole[i] = F::merge(suffixes[o][i], part[i]); });
        emit<F, n>(whole, to + (turn * inner.to + o * outputs.to),
                   {.divisor = members[o].divisor, .root = root}, where);
      }
    }
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
