// The vector loops. Each computes, for every element i of some runs,
//
//   to[i] = finish(merge over the taps t of lift(from[i * stride + t]))
//
// and knows nothing of axes, layouts or padding.
#pragma once

#include <span>

#include "pool/reducers.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// Vectors in flight: enough to hide a merge's latency, and to pay for the loop over taps.
inline constexpr Index strip_vectors = 4;
inline constexpr Index strip = strip_vectors * lanes;

/// A loop around the runs, with its steps in elements.
struct Loop {
  Index count = 1;
  Index from = 0;
  Index to = 0;
};

/// Rows of pixels, each a run of outputs that lie side by side and share one list of taps.
template <class In, class Out>
struct Job {
  const In* from;
  Out* to;
  Loop rows = {};
  Loop pixels = {};
  Index run = 1;
  Finish finish = {};
  Index stride = 1;

  /// Makes each row one run, if its pixels leave no gaps in the output and lie evenly in the input.
  void join_pixels() {
    if (pixels.count == 1 || pixels.to != run || (pixels.from != run * stride && run != 1)) return;
    if (run == 1) stride = pixels.from;
    run *= pixels.count;
    pixels = {};
  }

  /// Calls `body(from, to, finish)` for each run.
  template <class Body>
  [[gnu::always_inline]] void for_each_run(const Body& body) const {
    const Job job = *this;  // vector stores may alias anything, so the loops need their own copy
    for (Index row = 0; row < job.rows.count; ++row) {
      Finish how = job.finish;
      for (Index pixel = 0; pixel < job.pixels.count; ++pixel) {
        body(job.from + (row * job.rows.from + pixel * job.pixels.from),
             job.to + (row * job.rows.to + pixel * job.pixels.to), how);
        if (how.scales != nullptr) how.scales += job.run;
      }
    }
  }
};

/// Offsets from an output's first input, in elements.
using Taps = std::span<const Index>;

template <class R, Index n>
using States = Array<typename R::State, n>;

/// Reduces `n` vectors over the taps. `load(tap, i)` fetches one tap of vector i.
template <class R, Index n, class Load>
[[gnu::always_inline]] inline States<R, n> gather(Taps taps, const Load& load) {
  const auto at = [&](Index tap, Index i) WINOPOOL_INLINE { return R::lift(load(tap, i)); };
  const Index* tap = taps.data();
  const Index* const end = tap + taps.size();
  States<R, n> states;
  if (taps.size() % 2 == 1) {
    unrolled<n>([&](Index i) WINOPOOL_INLINE { states[i] = at(tap[0], i); });
    tap += 1;
  } else if (tap != end) [[likely]] {
    unrolled<n>([&](Index i) WINOPOOL_INLINE { states[i] = R::merge(at(tap[0], i), at(tap[1], i)); });
    tap += 2;
  } else {
    unrolled<n>([&](Index i) WINOPOOL_INLINE { states[i] = Vec(R::empty); });
  }
  for (; tap != end; tap += 2)
    unrolled<n>([&](Index i)
                    WINOPOOL_INLINE { states[i] = R::merge(states[i], at(tap[0], i), at(tap[1], i)); });
  return states;
}

/// Finishes and stores state i at element `where(i)` of a run.
template <class R, Index n, class Out, class Where>
[[gnu::always_inline]] inline void emit(States<R, n> states, Out* to, const Finish& how, const Where& where) {
  R::finish(states, how, where);
  unrolled<n>([&](Index i) WINOPOOL_INLINE { R::store(to + where(i), states[i]); });
}

/// The same for the first `count` lanes of one state.
template <class R, class Out>
[[gnu::always_inline]] inline void emit_few(States<R, 1> state, Out* to, const Finish& how, Index at,
                                            Index count) {
  R::finish(state, how, [&](Index) { return at; });
  store_vec(to + at, state[0], count);
}

/// Where the vectors of the strip at `first` lie. Those that would pass the end of the run overlap instead.
[[gnu::always_inline]] inline auto strip_within(Index first, Index run) {
  return [=](Index i) WINOPOOL_INLINE { return std::min(first + i * lanes, run - lanes); };
}

/// Stride 1, and runs of a vector or more.
template <class R, class In, class Out>
[[gnu::noinline]] void fold_dense(const Job<In, Out>& job, Taps taps) {
  const Index run = job.run;
  job.for_each_run([&](const In* from, Out* to, const Finish& how) WINOPOOL_INLINE {
    const auto fold = [&]<Index n>(const auto& where) WINOPOOL_INLINE {
      const auto load = [&](Index tap, Index i) WINOPOOL_INLINE { return widen(from + tap + where(i)); };
      emit<R, n>(gather<R, n>(taps, load), to, how, where);
    };
    Index first = 0;
    for (; first + strip <= run; first += strip)
      fold.template operator()<strip_vectors>([=](Index i) WINOPOOL_INLINE { return first + i * lanes; });
    if (run - first > lanes) {
      fold.template operator()<strip_vectors>(strip_within(first, run));
    } else if (run > first) {
      fold.template operator()<1>(strip_within(first, run));
    }
  });
}

/// Any stride and run, with as many lanes as lie side by side.
template <class R, class In, class Out>
[[gnu::noinline]] void fold_few(const Job<In, Out>& job, Taps taps) {
  const Index count = job.stride == 1 ? job.run : 1;
  job.for_each_run([&](const In* from, Out* to, const Finish& how) WINOPOOL_INLINE {
    for (Index first = 0; first < job.run; first += count) {
      typename R::State state(R::empty);
      for (const Index tap : taps)
        state = R::merge(state, R::lift(load_vec(from + first * job.stride + tap, count)));
      emit_few<R>({state}, to, how, first, count);
    }
  });
}

/// Stride 2 or 4, over a strip of inputs or more. It folds at stride 1 and then halves the vectors: by
/// merging neighbours if each tap stands for `stride` elements, or else by dropping the odd lanes.
template <class R, class In, class Out>
[[gnu::noinline]] void fold_halving(const Job<In, Out>& job, Taps taps, bool neighbours) {
  const auto halve = [=](Vec low, Vec high) WINOPOOL_INLINE {
    const Vec even = alternate_lanes<0>(low, high);
    return neighbours ? R::merge(even, alternate_lanes<1>(low, high)) : even;
  };
  const Index stride = job.stride;
  const Index step = stride == 2 ? 2 * lanes : lanes;
  const Index last = job.run - step;
  job.for_each_run([&](const In* from, Out* to, const Finish& how) WINOPOOL_INLINE {
    for (Index next = 0; next < last + step; next += step) {
      const Index first = std::min(next, last);
      const In* const start = from + first * stride;
      const auto where = [=](Index i) WINOPOOL_INLINE { return first + i * lanes; };
      const auto dense = gather<R, 4>(
          taps, [&](Index tap, Index i) WINOPOOL_INLINE { return widen(start + tap + i * lanes); });
      const States<R, 2> half{halve(dense[0], dense[1]), halve(dense[2], dense[3])};
      if (stride == 2) {
        emit<R, 2>(half, to, how, where);
      } else {
        emit<R, 1>({halve(half[0], half[1])}, to, how, where);
      }
    }
  });
}

/// Any stride, where each tap stands for `length` elements, a vector or more. Lanes run along one window, and
/// a transposition merges the lanes of `lanes` windows at once.
template <class R, class In, class Out>
[[gnu::noinline]] void fold_along(const Job<In, Out>& job, Taps taps, Index length) {
  const Index whole = (length - 1) / lanes * lanes;
  const auto unseen = xsimd::batch_bool_cast<float>(
      lane_numbers() >= IntVec(static_cast<std::int32_t>(whole + lanes - length)));
  const auto window = [&](const In* from) WINOPOOL_INLINE {
    typename R::State state(R::empty);
    for (const Index tap : taps) {
      const auto at = [&](Index i) WINOPOOL_INLINE { return R::lift(widen(from + tap + i)); };
      state = R::merge(state, xsimd::select(unseen, at(length - lanes), Vec(R::empty)));
      Index i = 0;
      for (; i + lanes < whole; i += 2 * lanes) state = R::merge(state, at(i), at(i + lanes));
      if (i < whole) state = R::merge(state, at(i));
    }
    return state;
  };
  Square windows;
  for (Vec& state : windows) state = Vec(R::empty);
  job.for_each_run([&](const In* from, Out* to, const Finish& how) WINOPOOL_INLINE {
    for (Index first = 0; first < job.run; first += lanes) {
      const Index count = std::min(lanes, job.run - first);
      for (Index i = 0; i < count; ++i) windows[i] = window(from + (first + i) * job.stride);
      Square parts = windows;
      transpose(parts);
      unrolled<lanes - 1>([&](Index i)
                              WINOPOOL_INLINE { parts[(i + 1) % lanes] = R::merge(parts[i], parts[i + 1]); });
      emit_few<R>({parts[lanes - 1]}, to, how, first, count);
    }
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
      const auto where = strip_within(first, run);
      States<R, n> part;
      const auto take = [&](Index tap) WINOPOOL_INLINE {
        const In* layer = from + tap;
        for (Index left = layers.count; left > 0; --left, layer += layers.from)
          unrolled<n>([&](Index i)
                          WINOPOOL_INLINE { part[i] = R::merge(part[i], R::lift(widen(layer + where(i)))); });
      };
      unrolled<n>([&](Index i) WINOPOOL_INLINE { part[i] = Vec(R::empty); });
      for (Index o = outputs.count - 1, tap = pivot; o >= 0; --o) {
        while (tap > group.members[o].begin) take(tap -= outputs.from);
        unrolled<n>([&](Index i) WINOPOOL_INLINE { suffixes[o][i] = part[i]; });
      }
      unrolled<n>([&](Index i) WINOPOOL_INLINE { part[i] = Vec(R::empty); });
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
