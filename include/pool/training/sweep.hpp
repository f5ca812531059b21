// The main kernel of argmax and backward, and its reducers. It sees only f32 with channels side by side.
//
// The reducers are those of reducers.hpp with two differences: `lift` is told where its element lies, and
// `merge` need not commute, because taps come in row-major order.
#pragma once

#include "pool/common/reducers.hpp"
#include "pool/common/taps.hpp"
#include "pool/training/staging.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// A tile's values, and for max pooling their labels, which have the same steps.
template <class Float>
struct LabelledPixels {
  using Byte = std::conditional_t<std::is_const_v<Float>, const std::uint8_t, std::uint8_t>;

  Float* values;
  std::int32_t* labels;
  Volume step;
  Byte* record = nullptr;  ///< labels of one byte, where they lie in an argmax record

  operator LabelledPixels<const float>() const { return {values, labels, step}; }
};
using SourcePixels = LabelledPixels<const float>;
using TargetPixels = LabelledPixels<float>;

/// The labels that belong to a target: `count` of them, from `first`.
struct Claim {
  std::int32_t first;
  std::int32_t count;
};

struct Labelled {
  Vec value;
  IntVec label = IntVec(0);
};

/// The low byte of each lane. In one step, GCC would narrow them one by one.
[[gnu::always_inline]] inline void store_bytes(std::uint8_t* to, IntVec labels) {
  using Plain [[gnu::vector_size(sizeof(IntVec))]] = std::int32_t;
  using Shorts [[gnu::vector_size(2 * lanes)]] = std::uint16_t;
  using Bytes [[gnu::vector_size(lanes)]] = std::uint8_t;
  const Bytes bytes =
      __builtin_convertvector(__builtin_convertvector(std::bit_cast<Plain>(labels.data), Shorts), Bytes);
  std::memcpy(to, &bytes, sizeof(bytes));
}

[[gnu::always_inline]] inline void store(const TargetPixels& to, Index at, Vec state) {
  store_vec(to.values + at, state);
}
[[gnu::always_inline]] inline void store(const TargetPixels& to, Index at, Labelled state) {
  store_vec(to.values + at, state.value);
  if (isa.widens_bytes && to.record != nullptr) return store_bytes(to.record + at, state.label);
  state.label.store_unaligned(to.labels + at);
}

[[gnu::always_inline]] inline IntVec select_label(Vec::batch_bool_type second, IntVec a, IntVec b) {
  return xsimd::bitwise_cast<std::int32_t>(
      xsimd::select(second, xsimd::bitwise_cast<float>(b), xsimd::bitwise_cast<float>(a)));
}

/// The first of the largest, or the last NaN. After the first pass, sources have labels of their own.
template <bool first_pass>
struct ExactWinner {
  using State = Labelled;
  static constexpr bool common = false;
  static constexpr float empty = Max::empty;

  [[gnu::always_inline]] static State lift(const SourcePixels& from, Index at, Mark mark, Claim /*claim*/) {
    IntVec label(mark.label);
    if constexpr (!first_pass) label += IntVec::load_unaligned(from.labels + at);
    return {in_register(load_vec(from.values + at)), label};
  }
  [[gnu::always_inline]] static State merge(State a, State b) {
    const auto wins = (b.value > a.value) | xsimd::isnan(b.value);
    return {xsimd::select(wins, b.value, a.value), select_label(wins, a.label, b.label)};
  }
};

/// A reducer that is right only if the `check` of its states is not NaN. Otherwise `Exact` redoes the row.
template <class R>
concept Hasty = requires { typename R::Exact; };

/// Looks for NaN by adding, which on x86 has units to spare.
template <bool first_pass>
struct Winner {
  using Exact = ExactWinner<first_pass>;
  struct State {
    Vec value;
    IntVec label = IntVec(0);
    Vec check = value;

    [[gnu::always_inline]] operator Labelled() const { return {value, label}; }
  };
  static constexpr bool common = true;
  static constexpr float empty = Exact::empty;

  [[gnu::always_inline]] static State lift(const SourcePixels& from, Index at, Mark mark, Claim claim) {
    const Labelled element = Exact::lift(from, at, mark, claim);
    return {element.value, element.label};
  }
  [[gnu::always_inline]] static State merge(State a, State b) {
    return {xsimd::max(a.value, b.value), select_label(b.value > a.value, a.label, b.label),
            a.check + b.check};
  }
};

template <bool from_record>
[[gnu::always_inline]] inline IntVec load_labels(const SourcePixels& from, Index at) {
  return from_record ? load_bytes(from.record + at) : IntVec::load_unaligned(from.labels + at);
}

/// The sum of the gradients of the windows that the target won.
template <bool from_record>
struct Winnings : Sum {
  static constexpr bool common = true;

  [[gnu::always_inline]] static State lift(const SourcePixels& from, Index at, Mark /*mark*/, Claim claim) {
    const auto won = load_labels<from_record>(from, at) == IntVec(claim.first);
    return xsimd::select(xsimd::batch_bool_cast<float>(won), load_vec(from.values + at), Vec(0));
  }
};

/// The same for a whole row or plane, with the digits that place the winner within it. Windows that differ
/// only along this axis and were won in the same row were won by the same element, so their digits agree.
template <bool from_record>
struct SharedWinnings {
  using State = Labelled;
  static constexpr bool common = true;
  static constexpr float empty = 0;

  [[gnu::always_inline]] static State lift(const SourcePixels& from, Index at, Mark /*mark*/, Claim claim) {
    const Bits rest = xsimd::bitwise_cast<std::uint32_t>(load_labels<from_record>(from, at)) -
                      Bits(static_cast<std::uint32_t>(claim.first));
    const auto won = rest < Bits(static_cast<std::uint32_t>(claim.count));
    return {xsimd::select(xsimd::batch_bool_cast<float>(won), load_vec(from.values + at), Vec(0)),
            xsimd::bitwise_cast<std::int32_t>(xsimd::select(won, rest, Bits(0)))};
  }
  [[gnu::always_inline]] static State merge(State a, State b) {
    return {a.value + b.value, a.label | b.label};
  }
};

/// The sum of the shares that the target gets from its windows.
struct Shares : Sum {
  static constexpr bool common = true;

  [[gnu::always_inline]] static State lift(const SourcePixels& from, Index at, Mark /*mark*/,
                                           Claim /*claim*/) {
    return load_vec(from.values + at);
  }
};

/// A sum of squares, which may be very long, and so keeps what rounding took from it.
template <bool first_pass>
struct Squares {
  struct State {
    Vec sum;
    Vec lost = Vec(0);

    [[gnu::always_inline]] operator Vec() const { return xsimd::select(xsimd::isnan(lost), sum, sum + lost); }
  };
  static constexpr bool common = false;
  static constexpr float empty = 0;

  [[gnu::always_inline]] static State lift(const SourcePixels& from, Index at, Mark /*mark*/,
                                           Claim /*claim*/) {
    const Vec x = load_vec(from.values + at);
    return {first_pass ? SumOfSquares::lift(x) : x, Vec(0)};
  }
  [[gnu::always_inline]] static State merge(State a, State b) {
    const Vec sum = a.sum + b.sum;
    return {sum, a.lost + b.lost + (xsimd::min(a.sum, b.sum) - (sum - xsimd::max(a.sum, b.sum)))};
  }
};

/// Whether a reducer serves only passes without the width, whose lines have one tap each.
template <class R>
inline constexpr bool across_rows =
    std::same_as<R, Winner<false>> || std::same_as<R, SharedWinnings<false>> ||
    std::same_as<R, SharedWinnings<true>>;

/// One source pixel, or the start of a row of them.
struct Tap {
  Index offset;
  Mark mark;
};

/// A row of target pixels, which all take their taps from the same lines of sources.
struct TargetRow {
  SourcePixels from;
  TargetPixels to = {};
  std::span<const Tap> lines = {};
  Fan width;
  Index channels;  ///< rounded up to whole vectors, so pixels must be stored from left to right
  Claim claim = {};
  Taps ahead = {};  ///< what to prefetch, from a target's first source
  const TrainingPlan* plan;
  Vec* suffixes;  ///< scratch for a scan: `suffix_vectors` for each target that shares it
};

/// Reduces the vectors of one target pixel after another.
template <class R>
struct Sweeper {
  using State = typename R::State;

  TargetRow row;  ///< a copy, since vector stores may alias anything
  Index x = 0;
  Index pixel = 0;
  Link link = {};
  Vec check = Vec(0);

  [[gnu::always_inline]] Tap tap(const Tap& line, Index i) const {
    const Index column = link.first + i * row.width.step;
    return {line.offset + column * row.from.step[2], line.mark.with(row.width.marks[column])};
  }
  [[gnu::always_inline]] State lift(const Tap& at, Index c) const {
    Index index = at.offset + c;
    // Or GCC would keep pointers to each tap's value and label, which are more than x86 has registers for.
    if constexpr (isa.widens_bytes && !Hasty<R>) asm("" : "+r"(index));
    return R::lift(row.from, index, at.mark, {row.claim.first + link.label, row.claim.count});
  }
  [[gnu::always_inline]] void emit(Index c, State state) {
    if constexpr (Hasty<R>) check += state.check;
    store(row.to, pixel + c, state);
  }

  /// Moves to the next target, if there is one.
  [[gnu::always_inline]] bool advance() {
    if (++x == row.width.targets.size()) return false;
    pixel += row.to.step[2];
    link = row.width.links[x];
    return true;
  }

  /// Keeps the taps in registers, if each line has this many.
  template <Index columns, Index lines>
  [[gnu::always_inline]] bool reduce_fixed(const Array<Tap, lines>& starts) {
    if (link.count != columns) return false;
    Array<Tap, lines * columns> taps;
    unrolled<lines * columns>([&](Index i)
                                  WINOPOOL_INLINE { taps[i] = tap(starts[i / columns], i % columns); });
    Index c = 0;
    do {
      if constexpr (Hasty<R> && lines * columns > 1)
        prefetch<lanes>(row.from.values + taps[0].offset + c, row.ahead);
      State state = lift(taps[0], c);
      unrolled<lines * columns - 1>([&](Index i)
                                        WINOPOOL_INLINE { state = R::merge(state, lift(taps[i + 1], c)); });
      emit(c, state);
    } while ((c += lanes) < row.channels);
    return true;
  }

  /// Reduces targets for as long as their taps have one of these shapes. Returns whether that ended the row.
  template <Index lines, Index... columns>
  [[gnu::always_inline]] bool reduce_while() {
    if (std::ssize(row.lines) != lines) return false;
    Array<Tap, lines> starts;
    unrolled<lines>([&](Index i) WINOPOOL_INLINE { starts[i] = row.lines[to_size(i)]; });
    while ((reduce_fixed<columns>(starts) || ...))
      if (!advance()) return true;
    return false;
  }

  /// Reduces `n` vectors, from channel `c` on, over any taps.
  template <Index n>
  [[gnu::always_inline]] void reduce(Index c) {
    Array<State, n> states;
    unrolled<n>([&](Index i) WINOPOOL_INLINE { states[i] = lift(tap(row.lines[0], 0), c + i * lanes); });
    Index column = 1;
    for (const Tap& line : row.lines) {
      for (; column < link.count; ++column) {
        const Tap at = tap(line, column);
        unrolled<n>([&](Index i)
                        WINOPOOL_INLINE { states[i] = R::merge(states[i], lift(at, c + i * lanes)); });
      }
      column = 0;
    }
    unrolled<n>([&](Index i) WINOPOOL_INLINE { emit(c + i * lanes, states[i]); });
  }

  [[gnu::always_inline]] void reduce_pixel() {
    Index c = 0;
    if (link.count == 0 || row.lines.empty()) [[unlikely]] {
      for (; c < row.channels; c += lanes) emit(c, State{Vec(R::empty)});
      return;
    }
    if constexpr (R::common)
      for (; c + strip - lanes < row.channels; c += strip) reduce<strip / lanes>(c);
    for (; c < row.channels; c += lanes) reduce<1>(c);
  }

  [[gnu::always_inline]] void reduce_row() {
    link = row.width.links[0];
    do {
      if constexpr (R::common && across_rows<R>) {
        if (reduce_while<2, 1>() || reduce_while<3, 1>() || reduce_while<5, 1>()) return;
      } else if constexpr (R::common) {
        if (reduce_while<1, 1, 2, 3, 4, 5>() || reduce_while<2, 1, 2, 3>() || reduce_while<3, 1, 2, 3>() ||
            reduce_while<4, 1, 2>() || reduce_while<5, 1>())
          return;
      }
      reduce_pixel();
    } while (advance());
  }
};

template <class R>
void sweep_row(const TargetRow& row) {
  if (row.width.targets.size() == 0 || row.channels == 0) return;
  Sweeper<R> sweeper{row};
  sweeper.reduce_row();
  if constexpr (Hasty<R>) {
    if (xsimd::any(xsimd::isnan(sweeper.check))) sweep_row<typename R::Exact>(row);
  }
}

/// Backward of max, by labels in the record or in scratch.
template <template <bool> class R>
void route_row(const TargetRow& row) {
  (row.from.record != nullptr ? sweep_row<R<isa.widens_bytes>> : sweep_row<R<false>>)(row);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
