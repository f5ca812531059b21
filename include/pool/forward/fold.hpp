// Reduces a box of taps of any size: picks the kernel that fills the lanes, and splits long sums into a tree.
#pragma once

#include "pool/forward/job.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// Whether the halving kernel can do a run of this many outputs.
constexpr bool can_halve(Index stride, Index run) { return (stride == 2 || stride == 4) && 2 * run >= strip; }

/// For pixels of one element that lie side by side in the output: the job with each row as one run.
inline FoldJob as_runs(FoldJob job) {
  job.run = std::exchange(job.pixels, {}).count;
  return job;
}

[[gnu::noinline]] inline void fold_taps(FoldJob job, Taps taps) {
  const FoldKernels& kernels = *job.kernels;
  job.join_pixels();
  if (job.run >= kernels.width) return launch(kernels.dense, job, taps);
  // A whole vector may overrun a narrow pixel, if later pixels of the row overwrite the excess.
  const Index early = job.pixels.count - (kernels.width - 1) / job.run;
  if (early > 0 && job.gapless && job.pixels.to == job.run && job.finish.divisors == nullptr) {
    FoldJob overrun = job;
    overrun.pixels.count = early;
    overrun.run = kernels.width;
    launch(kernels.dense, overrun, taps);
    job.from = job.from + early * job.pixels.from;
    job.to = job.to + early * job.pixels.to;
    job.pixels.count -= early;
  }
  launch(kernels.few, job, taps);
}

inline void fold(const FoldJob& job, TapBox box);

/// Folds the two halves of a box apart and then merges them, so that rounding grows with the log of its size.
inline void fold_tree(const FoldJob& job, Source from, Target to, const TapBox* whole) {
  constexpr Index chunk = 256;  // keeps each level's stack to 2 KiB
  alignas(Vec) Array<std::byte, 2 * chunk * sizeof(float)> storage;
  const Target halves{storage.begin(), job.kernels->rest->size};
  TapBox box = *whole;
  Edge& edge = box.edges[box.edges[0].count > 1 ? 0 : box.edges[1].count > 1 ? 1 : 2];
  const Index count = edge.count;
  const Loop inner = job.inner();
  const Index together = std::max<Index>(chunk / job.run, 1);
  for (Index turn = 0; turn < inner.count; turn += together)
    for (Index first = 0; first < job.run; first += chunk) {
      const Index turns = std::min(together, inner.count - turn);
      const Index run = std::min(chunk, job.run - first);
      for (Index half = 0; half < 2; ++half) {
        const Range taps = share(count, 2, half);
        edge.count = taps.size();
        fold({.kernels = job.kernels,
              .from = from + (turn * inner.from + first + taps.begin * edge.step),
              .to = halves + half * chunk,
              .pixels = {turns, inner.from, run},
              .run = run,
              .gapless = false},
             box);
      }
      static constexpr Index both[] = {0, chunk};
      fold_taps({job.kernels->rest,
                 halves,
                 to + (turn * inner.to + first),
                 {},
                 {turns, run, inner.to},
                 run,
                 job.finish},
                both);
    }
}

/// For a job with one divisor.
inline void fold(const FoldJob& job, TapBox box) {
  const FoldKernels& kernels = *job.kernels;
  const Loop pixels = job.pixels;
  if (job.run == 1 &&
      (pixels.count == 1 || (pixels.to == 1 && pixels.from != 1))) {  // lanes go along windows
    box.join_edges();
    const Index length = box.edges[2].step == 1 ? box.edges[2].count : 0;
    const TapBox outer{{box.edges[0], box.edges[1], Edge{}}};
    if (length == pixels.from && can_halve(length, pixels.count) && kernels.halving != nullptr &&
        outer.size() <= max_taps)
      return launch(kernels.halving, as_runs(job), TapList(outer), length, true);
    if (length >= lanes && outer.size() * ceil_div(length, strip) <= max_taps)
      return launch(kernels.along, as_runs(job), TapList(outer), pixels.from, length);
  }
  if (job.run >= kernels.width && box.size() > (job.inner().count == 1 ? max_taps / 2 : max_taps)) {
    TapBox joined = box;
    joined.join_edges();
    if (joined.edges[2].count >= streamed_taps) return launch(kernels.streaming, job, &joined);
  }
  if (box.size() > max_taps) return launch(fold_tree, job, &box);
  fold_taps(job, TapList(box));
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
