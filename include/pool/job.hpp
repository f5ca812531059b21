// What a kernel is asked to do, and the steps that all kernels share. For every element i of some runs,
//
//   to[i] = finish(merge over the taps t of lift(from[i * stride + t]))
#pragma once

#include <span>

#include "pool/reducers.hpp"
#include "winopool/memory.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// Vectors in flight: enough to hide a merge's latency, and to pay for the loop over taps.
inline constexpr Index strip_vectors = 4;
inline constexpr Index strip = strip_vectors * lanes;

template <Index n>
inline constexpr std::integral_constant<Index, n> constant;

/// A loop around the runs, with its steps in elements.
struct Loop {
  Index count = 1;
  Index from = 0;
  Index to = 0;
};

/// Asks for the input that follows a tile's, a little after each run.
struct Prefetch {
  std::uintptr_t next = 0;  ///< a number, since it may pass the end of the tensor
  Index lines = 0;

  [[gnu::noinline]] void advance() {
    for (Index i = 0; i < lines; ++i, next += cache_line)
      __builtin_prefetch(reinterpret_cast<const void*>(next), 0, 2);  // NOLINT(performance-no-int-to-ptr)
  }
};

/// Planes of rows of pixels, each a run of outputs that lie side by side and share one list of taps.
template <class In, class Out>
struct Job {
  const In* from;
  Out* to;
  Loop rows = {};
  Loop pixels = {};
  Index run = 1;
  Finish finish = {};
  Index stride = 1;
  Loop planes = {};
  Prefetch* prefetch = nullptr;

  /// Makes each row one run, if its pixels leave no gaps in the output and lie evenly in the input.
  void join_pixels() {
    if (pixels.count == 1 || pixels.to != run || (pixels.from != run * stride && run != 1)) return;
    if (run == 1) stride = pixels.from;
    run *= pixels.count;
    pixels = {};
  }

  /// The innermost loop that repeats, how far each turn of it moves in `finish.scales`, and the loop outside
  /// it.
  struct Nest {
    Loop inner;
    Index scales_step;
    Loop outer;
  };
  [[nodiscard]] Nest nest() const { return pixels.count > 1 ? Nest{pixels, run, rows} : Nest{rows, 0, {}}; }

  /// Calls `body(from, to)` wherever the inner loop starts.
  template <class Body>
  [[gnu::always_inline]] void for_each_line(const Body& body) const {
    const Loop outer = nest().outer;
    for (Index plane = 0; plane < planes.count; ++plane)
      for (Index i = 0; i < outer.count; ++i)
        body(from + (plane * planes.from + i * outer.from), to + (plane * planes.to + i * outer.to));
  }

  /// Calls `body(from, to, finish)` for each run.
  template <class Body>
  [[gnu::always_inline]] void for_each_run(const Body& body) const {
    const Nest loops = nest();  // vector stores may alias anything, so the loops need their own copies
    Prefetch* const ahead = prefetch;
    for_each_line([&](const In* line_from, Out* line_to) WINOPOOL_INLINE {
      Finish how = finish;
      for (Index i = 0; i < loops.inner.count; ++i) {
        body(line_from + i * loops.inner.from, line_to + i * loops.inner.to, how);
        if (how.scales != nullptr) how.scales += loops.scales_step;
        if (ahead != nullptr) [[unlikely]]
          ahead->advance();
      }
    });
  }
};

/// Offsets from an output's first input, in elements.
using Taps = std::span<const Index>;

template <class R, Index n>
using States = Array<typename R::State, n>;

template <class R, Index n>
[[gnu::always_inline]] inline States<R, n> empty_states() {
  States<R, n> states;
  unrolled<n>([&](Index i) WINOPOOL_INLINE { states[i] = Vec(R::empty); });
  return states;
}

/// Calls `body` with the taps in registers if there are `count` of them, and else as they are.
template <class R, Index count, class Body>
[[gnu::always_inline]] inline void with_taps(Taps taps, const Body& body) {
  if constexpr (R::common) {
    if (std::ssize(taps) == count) {
      Array<Index, count> fixed;
      unrolled<count>([&](Index i) WINOPOOL_INLINE { fixed[i] = taps[to_size(i)]; });
      return body(fixed);
    }
  }
  body(taps);
}

/// Merges `term(0)` to `term(count - 1)`.
template <class R, Index count, class Term>
[[gnu::always_inline]] inline typename R::State merge_all(const Term& term) {
  auto state = count % 2 == 1 ? term(0) : R::merge(term(0), term(1));
  unrolled<(count - 1) / 2>([&](Index i) WINOPOOL_INLINE {
    state = R::merge(state, term(count - 2 - 2 * i), term(count - 1 - 2 * i));
  });
  return state;
}

/// Reduces `n` vectors over the taps. `load(tap, i)` fetches one tap of vector i.
template <class R, Index n, Index count, class Load>
[[gnu::always_inline]] inline States<R, n> gather(const Array<Index, count>& taps, const Load& load) {
  States<R, n> states;
  unrolled<n>([&](Index i) WINOPOOL_INLINE {
    states[i] = merge_all<R, count>([&](Index t) WINOPOOL_INLINE { return R::lift(load(taps[t], i)); });
  });
  return states;
}

template <class R, Index n, class Load>
[[gnu::always_inline]] inline States<R, n> gather(Taps taps, const Load& load) {
  const auto at = [&](Index tap, Index i) WINOPOOL_INLINE { return R::lift(load(tap, i)); };
  const Index* tap = taps.data();
  const Index* const end = tap + taps.size();
  States<R, n> states = empty_states<R, n>();
  if (taps.size() % 2 == 1) {
    states = gather<R, n>(Array<Index, 1>{*tap++}, load);
  } else if (tap != end) [[likely]] {
    states = gather<R, n>(Array<Index, 2>{tap[0], tap[1]}, load);
    tap += 2;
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

/// Vector i lies at `first + i * lanes`.
[[gnu::always_inline]] inline auto side_by_side(Index first) {
  return [=](Index i) WINOPOOL_INLINE { return first + i * lanes; };
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
