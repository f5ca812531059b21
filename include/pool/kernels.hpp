// The kernels in which each output takes all its taps. They differ in how they fill the lanes.
#pragma once

#include "pool/job.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// Stride 1, and runs of a vector or more. What is left after a run's whole strips goes in strips that take
/// one vector from each of several runs.
template <class R, class In, class Out>
[[gnu::noinline]] void fold_dense(const Job<In, Out>& job, Taps taps) {
  constexpr Index n = strip_vectors;
  const Index run = job.run;
  const auto nest = job.nest();
  const Loop inner = nest.inner;
  // A last strip that overlaps the one before is the cheaper way to do most of a strip.
  const Index stripped = run < strip ? 0 : (run + lanes) / strip * strip;
  if (stripped > 0)
    job.for_each_run([&](const In* from, Out* to, const Finish& how) WINOPOOL_INLINE {
      for (Index next = 0; next < stripped; next += strip) {
        const Index first = std::min(next, run - strip);
        const In* const start = from + first;
        const auto load = [&](Index tap, Index i) WINOPOOL_INLINE { return widen(start + tap + i * lanes); };
        emit<R, n>(gather<R, n>(taps, load), to, how, side_by_side(first));
      }
    });
  if (stripped >= run) return;
  const Finish how = job.finish;
  job.for_each_line([&](const In* from, Out* to) WINOPOOL_INLINE {
    for (Index next = stripped; next < run; next += lanes)
      for (Index turn = 0; turn < inner.count; turn += n) {
        const auto at = [&](Index i, Index step) WINOPOOL_INLINE {
          return std::min(next, run - lanes) + std::min(turn + i, inner.count - 1) * step;
        };
        auto states = gather<R, n>(
            taps, [&](Index tap, Index i) WINOPOOL_INLINE { return widen(from + tap + at(i, inner.from)); });
        R::finish(states, how, [&](Index i) WINOPOOL_INLINE { return at(i, nest.scales_step); });
        unrolled<n>([&](Index i) WINOPOOL_INLINE { R::store(to + at(i, inner.to), states[i]); });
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
template <class R, bool neighbours, class In, class Out>
[[gnu::noinline]] void fold_halving(const Job<In, Out>& job, Taps list) {
  const auto halved = [](Vec low, Vec high) WINOPOOL_INLINE {
    return halve(low, high,
                 [](Vec even, Vec odd) WINOPOOL_INLINE { return neighbours ? R::merge(even, odd) : even; });
  };
  const Index run = job.run;
  const Index stride = job.stride;
  const Index step = stride == 2 ? 2 * lanes : lanes;
  with_taps<R, neighbours ? 2 : 3>(list, [&](const auto& taps) WINOPOOL_INLINE {
    job.for_each_run([&](const In* from, Out* to, const Finish& how) WINOPOOL_INLINE {
      for (Index next = 0; next < run; next += step) {
        const Index first = std::min(next, run - step);
        const In* const start = from + first * stride;
        const auto load = [&](Index tap, Index i) WINOPOOL_INLINE { return widen(start + tap + i * lanes); };
        const auto dense = gather<R, 4>(taps, load);
        const States<R, 2> half{halved(dense[0], dense[1]), halved(dense[2], dense[3])};
        if (stride == 2) [[likely]] {
          emit<R, 2>(half, to, how, side_by_side(first));
        } else {
          emit<R, 1>({halved(half[0], half[1])}, to, how, side_by_side(first));
        }
      }
    });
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

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
