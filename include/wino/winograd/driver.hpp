// Runs a worker's share of a Winograd convolution's blocks, with the stages fused.
#pragma once

#include "wino/io/ahead.hpp"
#include "wino/winograd/guarded_block.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

class WinogradDriver {
 public:
  using Products = BlockMemory::Products;

  WinogradDriver(const Job& job, Index workers)
      : job_(job),
        blocking_(job, workers),
        workers_(std::min(workers, blocks() * ceil_div(job.layer.outputs, panel_width))) {}

  /// Those that have something to do.
  [[nodiscard]] Index workers() const { return workers_; }
  [[nodiscard]] Index blocks() const { return blocking_.blocks(); }

  GuardedMemory memory(Arena& arena, Products place = Products::replace_inputs) const {
    return {job_, blocking_.tiling, blocking_.capacity, place, arena};
  }

  [[nodiscard]] Index scratch_bytes(Products place = Products::replace_inputs) const {
    Arena arena;
    memory(arena, place);
    return arena.used();
  }

  [[nodiscard]] GuardedBlock block(Index number, const GuardedMemory& in) const {
    return {job_, blocking_.tiling, in, blocking_.group(number), blocking_.tiles(number)};
  }

  void run(Index worker, const Reader& reader, const Writer& writer, std::byte* scratch,
           Stopwatch& stopwatch) const {
    Arena arena(scratch);
    const GuardedMemory mine = memory(arena);
    for_each_share(
        blocks(), job_.layer.outputs, panel_width, workers_, worker, [&](Index number, Range outputs) {
          const GuardedBlock tiles = block(number, mine);
          tiles.transform_inputs(reader);
          if (stopwatch.counts() && outputs.begin == 0) count_routes(tiles, stopwatch);
          stopwatch.lap(&PhaseTimes::input);
          const Lookahead list = list_ahead(job_, reader, writer, mine.empty_lookahead, number, blocks(),
                                            [&](Index which, const auto& function) {
                                              block(which, mine).for_each_region(outputs, function);
                                            });
          tiles.multiply_at({0, blocking_.tiling.tile.points()}, outputs, list);
          stopwatch.lap(&PhaseTimes::gemm);
          tiles.transform_outputs(reader, writer, outputs);
          stopwatch.lap(&PhaseTimes::output);
        });
  }

 private:
  static void count_routes(const GuardedBlock& block, const Stopwatch& stopwatch) {
    for (const Route route : {Route::planned, Route::small_tiles, Route::direct})
      stopwatch.count(&PhaseTimes::tiles, block.tiles_on(route));
    stopwatch.count(&PhaseTimes::small_tiles, block.tiles_on(Route::small_tiles));
    stopwatch.count(&PhaseTimes::direct_tiles, block.tiles_on(Route::direct));
  }

  const Job& job_;
  Blocking blocking_;
  Index workers_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
