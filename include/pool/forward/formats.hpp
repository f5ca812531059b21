// How a kernel holds a reducer's partial results in registers, and the steps that all kernels share. A format
// has
//
//   Input, width            the element type that it reads, and how many make a vector
//   State, vectors          the partial results of one vector, and how many of those make a strip
//   empty, load, merge      as a reducer's, where `load` also lifts
//   halve(a, b, both)       the even lanes of two states, merged with the odd ones if `both`
//   finish, store           the last steps of a pass
//   reads_input, reads_band which passes it serves, so that no special case is compiled in vain
#pragma once

#include "pool/forward/job.hpp"
#include "winopool/simd/halves.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// Any reducer, on f32 lanes. It writes `Out`, or f32 if the target's elements have that size.
template <class R, class In, class Out>
struct Widened : R {
  using Input = In;
  static constexpr Index width = lanes;
  static constexpr Index vectors = strip_vectors;
  static constexpr bool reads_input = std::same_as<In, Out>;
  static constexpr bool reads_band = std::same_as<In, float>;

  [[gnu::always_inline]] static Vec empty() { return Vec(R::empty); }
  [[gnu::always_inline]] static Vec load(const In* from) { return R::lift(load_vec(from)); }

  [[gnu::always_inline]] static Vec halve(Vec low, Vec high, bool both) {
    return WINOPOOL_ISA::halve(
        low, high, [=](Vec even, Vec odd) WINOPOOL_INLINE { return both ? R::merge(even, odd) : even; });
  }

  template <Index n, class Where>
  [[gnu::always_inline]] static void finish(Array<Vec, n>& states, const Finish& how, const Where& where) {
    constexpr bool squares = std::same_as<R, SumOfSquares>;
    R::finish(states,
              {squares ? Divisor(1) : how.divisor, reads_band && !squares ? how.divisors : nullptr,
               (reads_band || squares) && how.root},
              where);
  }

  template <Index n, class Where>
  [[gnu::always_inline]] static void store(const Array<Vec, n>& states, Target to, const Where& where) {
    if (sizeof(Out) == sizeof(float) || to.size == sizeof(float)) {
      unrolled<n>([&](Index i) WINOPOOL_INLINE { states[i].store_unaligned(to.as<float>() + where(i)); });
    } else {
      unrolled<n>([&](Index i) WINOPOOL_INLINE { store_vec<R::known>(to.as<Out>() + where(i), states[i]); });
    }
  }

  [[gnu::always_inline]] static void store_first(Vec state, Target to, Index count) {
    if (sizeof(Out) == sizeof(float) || to.size == sizeof(float))
      return store_vec(to.as<float>(), state, count);
    store_vec(to.as<Out>(), state, count);
  }

  /// Finishes and stores the first `count` lanes, at element `at` of a run.
  [[gnu::noinline]] static void emit_few(Vec state, Target to, const Finish& how, Index at, Index count) {
    Array<Vec, 1> states{state};
    R::finish(states, how, [=](Index) { return at; });
    store_first(states[0], to + at, count);
  }
};

/// A widened format for one element at a time, which it copies to every lane.
template <class Wide>
struct Single : Wide {
  static constexpr Index width = 1;
  static constexpr Index vectors = 1;

  [[gnu::always_inline]] static Vec load(const typename Wide::Input* from) {
    return Wide::lift(Vec(static_cast<float>(*from)));
  }

  template <class Where>
  [[gnu::always_inline]] static void store(const Array<Vec, 1>& states, Target to, const Where& where) {
    Wide::store_first(states[0], to + where(0), 1);
  }
};

/// Max on the bits of f16 or bf16, in three integer operations a tap. Adding `bias` orders the bits as
///
///   negative NaNs, +0 ... +inf, positive NaNs, -0 ... -inf
///
/// so if the least in that order has its sign set, it is the answer. If not, the largest integer is.
template <class T>
struct HalfMax {
  using Input = T;
  struct State {
    Halves most;
    Halves least;  ///< biased
  };
  static constexpr Index width = 2 * lanes;
  static constexpr Index vectors = strip_vectors / 2;
  static constexpr bool common = true;
  static constexpr bool rounds = false;
  static constexpr bool reads_input = true;
  static constexpr bool reads_band = true;
  static constexpr std::int16_t minus_infinity = std::same_as<T, f16> ? -0x400 : -0x80;
  static constexpr std::int16_t bias = static_cast<std::int16_t>(0x7fff - minus_infinity);

  [[gnu::always_inline]] static State lift(Halves bits) { return {bits, bits + Halves(bias)}; }
  [[gnu::always_inline]] static State empty() { return lift(Halves(minus_infinity)); }
  [[gnu::always_inline]] static State load(const T* from) {
    return lift(Halves::load_unaligned(reinterpret_cast<const std::int16_t*>(from)));
  }

  [[gnu::always_inline]] static State merge(State a, State b) {
    return {xsimd::max(a.most, b.most), xsimd::min(a.least, b.least)};
  }
  [[gnu::always_inline]] static State merge(State a, State b, State c) { return merge(a, merge(b, c)); }

  [[gnu::always_inline]] static State halve(State low, State high, bool both) {
    if (both) {
      low = merge(low, {odd_down(low.most), odd_down(low.least)});
      high = merge(high, {odd_down(high.most), odd_down(high.least)});
    }
    return {even_lanes(low.most, high.most), even_lanes(low.least, high.least)};
  }

  template <class States, class Where>
  [[gnu::always_inline]] static void finish(States& /*states*/, const Finish& /*how*/,
                                            const Where& /*where*/) {}

  template <Index n, class Where>
  [[gnu::always_inline]] static void store(const Array<State, n>& states, Target to, const Where& where) {
    unrolled<n>([&](Index i)
                    WINOPOOL_INLINE { result(states[i]).store_unaligned(to.as<std::int16_t>() + where(i)); });
  }

 private:
  [[gnu::always_inline]] static Halves result(State state) {
    const Halves least = state.least - Halves(bias);
    return xsimd::select(least < Halves(0), least, state.most);
  }
};

/// One operation a tap, where the processor compares f16 itself.
struct F16Max : HalfMax<f16> {
  using State = Halves;

  [[gnu::always_inline]] static State empty() { return Halves(minus_infinity); }
  [[gnu::always_inline]] static State load(const f16* from) { return HalfMax::load(from).most; }
  [[gnu::always_inline]] static State merge(State a, State b) { return largest_f16(a, b); }
  [[gnu::always_inline]] static State merge(State a, State b, State c) { return merge(a, merge(b, c)); }

  [[gnu::always_inline]] static State halve(State low, State high, bool both) {
    const State even = even_lanes(low, high);
    return both ? merge(even, even_lanes(odd_down(low), odd_down(high))) : even;
  }

  template <Index n, class Where>
  [[gnu::always_inline]] static void store(const Array<State, n>& states, Target to, const Where& where) {
    unrolled<n>([&](Index i)
                    WINOPOOL_INLINE { states[i].store_unaligned(to.as<std::int16_t>() + where(i)); });
  }
};

template <class T>
using MaxFormat =
    std::conditional_t<std::same_as<T, float>, Widened<Max, T, T>,
                       std::conditional_t<std::same_as<T, f16> && compares_f16, F16Max, HalfMax<T>>>;

template <class F, Index n>
using States = Array<typename F::State, n>;

template <class F, Index n>
[[gnu::always_inline]] inline States<F, n> empty_states() {
  States<F, n> states;
  unrolled<n>([&](Index i) WINOPOOL_INLINE { states[i] = F::empty(); });
  return states;
}

/// A strip that merges any number of taps, one by one. If it `carries`, a sum's error does not grow with
/// their number.
template <class F, bool carries>
struct Running {
  States<F, F::vectors> recent = empty_states<F, F::vectors>();
  States<F, F::vectors> earlier = recent;
  Index taps = 0;

  template <class Where>
  [[gnu::always_inline]] void take(const typename F::Input* from, const Where& where) {
    unrolled<F::vectors>([&](Index i)
                             WINOPOOL_INLINE { recent[i] = F::merge(recent[i], F::load(from + where(i))); });
    if constexpr (carries)
      if (++taps % max_taps == 0) [[unlikely]]
        unrolled<F::vectors>([&](Index i) WINOPOOL_INLINE { F::carry(earlier[i], recent[i]); });
  }

  [[gnu::always_inline]] typename F::State operator[](Index i) const {
    return carries ? F::merge(earlier[i], recent[i]) : recent[i];
  }
};

/// The first `count` taps, in registers.
template <Index count>
[[gnu::always_inline]] inline Array<Index, count> fixed(Taps taps) {
  Array<Index, count> offsets;
  unrolled<count>([&](Index i) WINOPOOL_INLINE { offsets[i] = taps[to_size(i)]; });
  return offsets;
}

template <class F, Index n, Index count, class Where>
[[gnu::always_inline]] inline States<F, n> gather(const typename F::Input* from,
                                                  const Array<Index, count>& taps, const Where& where) {
  static_assert(count <= 3);
  States<F, n> states;
  unrolled<n>([&](Index i) WINOPOOL_INLINE {
    const auto at = [&](Index tap) WINOPOOL_INLINE { return F::load(from + taps[tap] + where(i)); };
    if constexpr (count == 1) states[i] = at(0);
    if constexpr (count == 2) states[i] = F::merge(at(0), at(1));
    if constexpr (count == 3) states[i] = F::merge(at(0), at(1), at(2));
  });
  return states;
}

/// Reduces `n` vectors over the taps. Vector i lies at `from + where(i)`.
template <class F, Index n, class Where>
[[gnu::always_inline]] inline States<F, n> gather(const typename F::Input* from, Taps taps,
                                                  const Where& where) {
  const auto at = [&](Index tap, Index i) WINOPOOL_INLINE { return F::load(from + tap + where(i)); };
  const Index* tap = taps.data();
  const Index* const end = tap + taps.size();
  if (taps.empty()) [[unlikely]]
    return empty_states<F, n>();
  States<F, n> states;
  unrolled<n>([&](Index i) WINOPOOL_INLINE { states[i] = at(tap[0], i); });
  if (taps.size() % 2 == 0)
    unrolled<n>([&](Index i) WINOPOOL_INLINE { states[i] = F::merge(states[i], at(tap[1], i)); });
  tap += 2 - taps.size() % 2;
  for (; tap != end; tap += 2)
    unrolled<n>([&](Index i)
                    WINOPOOL_INLINE { states[i] = F::merge(states[i], at(tap[0], i), at(tap[1], i)); });
  return states;
}

/// Finishes and stores state i at element `where(i)` of a run.
template <class F, Index n, class Where>
[[gnu::always_inline]] inline void emit(States<F, n> states, Target to, const Finish& how,
                                        const Where& where) {
  F::finish(states, how, where);
  F::store(states, to, where);
}

/// Vector i lies at `first + i * F::width`.
template <class F>
struct SideBySide {
  Index first = 0;
  [[gnu::always_inline]] Index operator()(Index i) const { return first + i * F::width; }
};

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
