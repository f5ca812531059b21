// What a kernel is asked to do. For every element i of some runs,
//
//   to[i] = finish(merge over the taps t of lift(from[i + t]))
//
// Only kernels know the reducer and the element types, so everything above them is compiled once.
#pragma once

#include <utility>

#include "pool/common/reducers.hpp"
#include "pool/common/taps.hpp"
#include "pool/common/tile.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// A pointer to elements of a size that is known at run time.
template <class Byte>
struct Cursor {
  Byte* address;
  Index size;

  [[gnu::always_inline]] Cursor operator+(Index elements) const { return {address + elements * size, size}; }
  operator Cursor<const Byte>() const
    requires(!std::is_const_v<Byte>)
  {
    return {address, size};
  }
  template <class T>
  [[nodiscard, gnu::always_inline]] T* as() const {
    return reinterpret_cast<T*>(address);
  }
};
using Source = Cursor<const std::byte>;
using Target = Cursor<std::byte>;

/// A loop around the runs, with its steps in elements.
struct Loop {
  Index count = 1;
  Index from = 0;
  Index to = 0;
};

/// How many taps the streaming kernel reads side by side.
inline constexpr Index streamed_taps = 8;

struct FoldKernels;

/// Planes of rows of pixels, each a run of outputs that lie side by side and share one list of taps.
struct FoldJob {
  const FoldKernels* kernels;
  Source from;
  Target to;
  Loop rows = {};
  Loop pixels = {};
  Index run = 1;
  Finish finish = {};
  Loop planes = {};
  bool gapless = true;  ///< whether all that lies between a row's first and last input may be read
  Taps ahead = {};      ///< what to prefetch, as taps

  /// Makes each row one run, if its pixels leave no gaps.
  void join_pixels() {
    if (pixels.from == run && pixels.to == run) run *= std::exchange(pixels, {}).count;
  }

  /// The innermost loop that repeats.
  [[nodiscard]] Loop inner() const { return pixels.count > 1 ? pixels : rows; }
  /// How far each turn of it moves in `finish.divisors`.
  [[nodiscard]] Index divisors_step() const { return pixels.count > 1 ? run : 0; }
};

/// A job's rows, as windows of three that move down the input one row at a time. The job points at the first
/// row that is present.
struct Descent {
  static constexpr Index height = 3;
  static constexpr Index capacity = 64;

  Range present;                      ///< the rows that are not padding, from the first window's top
  Array<Divisor, capacity> divisors;  ///< of each row's whole window
};

/// Windows along one axis that all reach the end of the first, and so can share their work.
struct Group {
  struct Member {
    Index begin;  ///< from the first window's start, in elements
    Index end;
    Divisor divisor;
  };

  /// A worker's scratch, with room for each window of its largest group.
  struct Room {
    Member* members;
    Vec* suffixes;  ///< a strip for each
  };

  Loop outputs;  ///< `from` is the step between taps
  Loop layers;   ///< a second axis, whose taps every window takes
  Room room;
  bool long_windows;  ///< of more than `max_taps`
};

/// The kernels of one reducer and input type. Each does one line of a job: the inner loop, from `from` and
/// `to`.
struct FoldKernels {
  template <class... Arguments>
  using FoldKernel = void (*)(const FoldJob& job, Source from, Target to, Arguments...);

  Index size;               ///< of an input element, in bytes
  Index width;              ///< elements in a vector
  const FoldKernels* rest;  ///< those that carry on from stored partial results

  FoldKernel<Taps> dense;
  FoldKernel<Taps> few;
  FoldKernel<Taps, Index, Index> along;
  FoldKernel<const TapBox*> streaming;
  FoldKernel<const Group*> group;
  FoldKernel<Taps, Index, bool> halving = nullptr;  ///< this and the next two only for common reducers
  FoldKernel<Taps, const Descent*> rolling = nullptr;
  FoldKernel<Taps, const Descent*> rolling_one = nullptr;  ///< an element at a time
};

/// Calls a kernel for each line of a job.
template <class... Arguments>
[[gnu::noinline]] void launch(FoldKernels::FoldKernel<Arguments...> kernel, const FoldJob& job,
                              std::type_identity_t<Arguments>... arguments) {
  const Loop outer = job.pixels.count > 1 ? job.rows : Loop{};
  for (Index plane = 0; plane < job.planes.count; ++plane)
    for (Index i = 0; i < outer.count; ++i)
      kernel(job, job.from + (plane * job.planes.from + i * outer.from),
             job.to + (plane * job.planes.to + i * outer.to), arguments...);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
