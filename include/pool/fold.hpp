// Reduces a box of taps of any size: picks the kernel that fills the lanes, and splits long sums into a tree.
#pragma once

#include <utility>

#include "pool/kernels.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// The most terms that a lane adds in sequence.
inline constexpr Index max_taps = 64;

/// The taps of a window along one axis, with their step in elements.
struct Edge {
  Index count = 1;
  Index step = 0;
};

/// The taps of a window, outermost axis first.
struct Box {
  Array<Edge, 3> edges = {};

  [[nodiscard]] Index size() const { return edges[0].count * edges[1].count * edges[2].count; }

  /// Moves into the innermost edge the taps that continue it.
  void join_edges() {
    for (Index i = 1; i >= 0 && edges[i].step == edges[2].count * edges[2].step; --i)
      edges[2].count *= std::exchange(edges[i].count, 1);
  }
};

class TapList {
 public:
  TapList() = default;
  [[gnu::noinline]] explicit TapList(const Box& box) {
    if (box.size() == 0) return;
    const auto [depth, height, width] = box.edges.items;
    Index count = 0;
    for (Index z = 0; z < depth.count; ++z)
      for (Index y = 0; y < height.count; ++y)
        for (Index x = 0; x < width.count; ++x)
          offsets_[count++] = z * depth.step + y * height.step + x * width.step;
    count_ = count;
  }

  void push_back(Index offset) { offsets_[count_++] = offset; }
  operator Taps() const { return {offsets_.begin(), to_size(count_)}; }

 private:
  Index count_ = 0;
  Array<Index, max_taps> offsets_;
};

/// Whether `fold_halving` can do a run of this many outputs.
constexpr bool can_halve(Index stride, Index run) {
  return (stride == 2 || stride == 4) && run * stride >= strip;
}

template <class R, class In, class Out>
void fold_taps(const Job<In, Out>& job, Taps taps) {
  if (job.stride == 1 && job.run >= lanes) return fold_dense<R>(job, taps);
  fold_few<R>(job, taps);
}

/// Where a fold may find its lanes. Callers that need only the first spare the compiler the other kernels.
enum class Lanes { outputs, outputs_or_taps };

template <class R, Lanes where = Lanes::outputs, class In, class Out>
void fold(Job<In, Out> job, Box box);

/// Folds the two halves of a box apart and then merges them, so that rounding grows with the log of its size.
template <class R, Lanes where, class In, class Out>
[[gnu::cold, gnu::noinline]] void fold_tree(const Job<In, Out>& job, Box box) {
  constexpr Index chunk = 256;  // keeps each level's stack to 2 KiB
  Edge& edge = box.edges[box.edges[0].count > 1 ? 0 : box.edges[1].count > 1 ? 1 : 2];
  const Index count = edge.count;
  alignas(Vec) Array<float, 2 * chunk> halves;
  job.for_each_run([&](const In* from, Out* to, const Finish& how) {
    for (Index first = 0; first < job.run; first += chunk) {
      const Index run = std::min(chunk, job.run - first);
      for (Index half = 0; half < 2; ++half) {
        const Range taps = share(count, 2, half);
        edge.count = taps.size();
        fold<R, where, In, float>({.from = from + (first * job.stride + taps.begin * edge.step),
                                   .to = &halves[half * chunk],
                                   .run = run,
                                   .stride = job.stride},
                                  box);
      }
      static constexpr Index both[] = {0, chunk};
      fold_taps<typename R::Rest, float, Out>(
          {.from = halves.begin(), .to = to + first, .run = run, .finish = how}, both);
    }
  });
}

/// For a job with one scale.
template <class R, Lanes where, class In, class Out>
[[gnu::noinline]] void fold(Job<In, Out> job, Box box) {
  job.join_pixels();
  if constexpr (where == Lanes::outputs_or_taps) {
    const bool apart = job.stride != 1 || job.run == 1;  // outputs are then of no use as lanes
    if (apart) box.join_edges();
    const Index length = apart && box.edges[2].step == 1 ? box.edges[2].count : 0;
    const Box outer{{box.edges[0], box.edges[1], Edge{}}};
    if constexpr (std::same_as<In, Out>) {
      if (length == job.stride && can_halve(job.stride, job.run) && outer.size() <= max_taps)
        return fold_halving<R, true>(job, TapList(outer));
    }
    if (length >= lanes && box.size() <= max_taps * lanes) return fold_along<R>(job, TapList(outer), length);
  }
  if (box.size() > max_taps) return fold_tree<R, where>(job, box);
  fold_taps<R>(job, TapList(box));
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
