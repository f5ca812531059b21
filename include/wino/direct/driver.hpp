// Runs a worker's share of a direct convolution's boxes.
#pragma once

#include "wino/direct/along_rows.hpp"
#include "wino/direct/narrow_box.hpp"
#include "wino/direct/narrow_depthwise.hpp"
#include "wino/io/ahead.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

class DirectDriver {
 public:
  DirectDriver(const Job& job, Index workers)
      : job_(job), boxing_(job, workers), workers_(std::min(workers, boxing_.tasks())) {}

  /// Those that have something to do.
  [[nodiscard]] Index workers() const { return workers_; }

  [[nodiscard]] Index scratch_bytes() const {
    Arena arena;
    if (job_.plan.along_rows) {
      scratch<AlongRowsScratch>(arena);
    } else if (job_.layer.depthwise() && job_.plan.narrow) {
      scratch<NarrowDepthwiseScratch>(arena);
    } else if (job_.layer.depthwise()) {
      scratch<DepthwiseScratch>(arena);
    } else {
      if (job_.plan.narrow) scratch<NarrowScratch>(arena);
      if (!job_.plan.narrow) scratch<DirectScratch>(arena);
      const Lookahead list(arena);
    }
    return arena.used();
  }

  void run(Index worker, const Reader& reader, const Writer& writer, std::byte* memory,
           Stopwatch& stopwatch) const {
    Arena arena(memory);
    if (job_.plan.along_rows)
      return run_whole_boxes<AlongRows>(worker, reader, writer, scratch<AlongRowsScratch>(arena), stopwatch);
    if (job_.layer.depthwise())
      return run_whole_boxes<DepthwiseBox>(worker, reader, writer, scratch<DepthwiseScratch>(arena),
                                           stopwatch);
    run_shared_boxes<DirectBox>(worker, reader, writer, scratch<DirectScratch>(arena), arena, stopwatch);
  }

  /// For a narrow plan, and tensors of type T.
  template <class T>
  void run_narrow(Index worker, const Reader& reader, const Writer& writer, std::byte* memory,
                  Stopwatch& stopwatch) const {
    if (!reader.is_plain()) return run(worker, reader, writer, memory, stopwatch);
    Arena arena(memory);
    if constexpr (std::same_as<T, f16>)
      if (job_.layer.depthwise())
        return run_whole_boxes<NarrowDepthwiseBox<F16Lanes<>>>(
            worker, reader, writer, scratch<NarrowDepthwiseScratch>(arena), stopwatch);
    run_shared_boxes<NarrowBox<NarrowArithmetic<T>>>(worker, reader, writer, scratch<NarrowScratch>(arena),
                                                     arena, stopwatch);
  }

 private:
  /// Workers that share a box split its outputs.
  template <class Kind, class Room>
  void run_shared_boxes(Index worker, const Reader& reader, const Writer& writer, Room mine, Arena& arena,
                        Stopwatch& stopwatch) const {
    const Lookahead empty_lookahead(arena);
    for_each_share(boxing_.items(), job_.layer.outputs, boxing_.grain(), workers_, worker,
                   [&](Index item, Range outputs) {
                     const Box box = boxing_.box(item);
                     const Kind inputs(job_, reader, mine, box, boxing_.groups(item));
                     stopwatch.lap(&PhaseTimes::input);
                     const Lookahead list = list_ahead(
                         job_, reader, writer, empty_lookahead, item, boxing_.items(),
                         [&](Index which, const auto& function) {
                           const Range groups = boxing_.groups(which);
                           for_each_plane(boxing_.box(which), job_.layer.output_channels(groups, outputs),
                                          [&](const Region& region) { function(region, groups); });
                         });
                     inputs.compute(outputs, writer, stopwatch, list);
                   });
  }

  template <class Kind>
  Kind scratch(Arena& arena) const {
    return {job_, boxing_.largest(), boxing_.set_groups(), arena};
  }

  template <class Kind, class Room>
  void run_whole_boxes(Index worker, const Reader& reader, const Writer& writer, Room mine,
                       Stopwatch& stopwatch) const {
    const Range items = share(boxing_.items(), workers_, worker);
    for (Index item = items.begin; item < items.end; ++item) {
      const Kind box(job_, reader, mine, boxing_.box(item), boxing_.groups(item));
      stopwatch.lap(&PhaseTimes::input);
      box.compute(writer, stopwatch);
    }
  }

  const Job& job_;
  Boxing boxing_;
  Index workers_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
