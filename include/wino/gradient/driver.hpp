// Deals a weight gradient's tasks to workers, and adds their sums in a fixed tree.
#pragma once

#include "wino/gradient/target.hpp"
#include "wino/gradient/winograd.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

class GradientDriver {
 public:
  /// The job's weights must not count as finite, since the padding takes part in the sums.
  GradientDriver(const Job& job, Index threads)
      : job_(job),
        blocks_(job.layer, job.plan.tile),
        block_layer_(blocks_.layer()),
        block_job_(job, block_layer_),
        threads_(threads) {
    if (job.batch > 0) {
      items_ = job.plan.tile
                   ? ceil_div(tiling_.emplace(job.axes, job.batch, *job.plan.tile).tiles(), gradient_tiles)
                   : boxing_.emplace(block_job_, 1, box_aim()).items();
      slices_ = gradient_slices(job, blocks_, items_);
      if (tiling_) items_ = std::min(round_up(items_, slices_), tiling_->tiles());
    }
    workers_ = useful_workers(gradient_cycles(job), std::min(threads, blocks_.count() * slices_));
    Arena arena;
    const Tools tools(*this, arena);
    worker_bytes_ = arena.used();
  }
  GradientDriver(const GradientDriver&) = delete;
  GradientDriver& operator=(const GradientDriver&) = delete;

  [[nodiscard]] std::size_t workspace_bytes() const {
    return shared_bytes() + Scratch::bytes(worker_bytes_, threads_);
  }

  void run(const Factors& factors, const GradientTarget& target, const Executor& executor,
           std::span<std::byte> workspace, PhaseTimes* times) const {
    auto* const shared = reinterpret_cast<float*>(align_up(workspace.data()));
    const auto sums_of = [&](Index block, Index slice) {
      return shared + (block * slices_ + slice) * blocks_.floats();
    };
    const Scratch scratch(workspace.subspan(shared_bytes()), worker_bytes_, workers_);
    executor.run(workers_, [&](int worker) {
      Stopwatch stopwatch(times, worker);
      Arena arena(scratch[worker]);
      Tools tools(*this, arena);
      const Range tasks = share(blocks_.count() * slices_, workers_, worker);
      for (Index number = tasks.begin; number < tasks.end; ++number) {
        Digits digits(number);
        const Index block = digits.next(blocks_.count());
        Task task{factors, blocks_[block], tools, stopwatch};
        task.sums_bias = target.takes_bias_of(task.block);
        float* const sums = slices_ > 1 ? sums_of(block, digits.rest()) : tools.total;
        sum(task, share(items_, slices_, digits.rest()), sums, 0);
        if (slices_ == 1) target.write(task.block, {0, task.block.rows.size()}, sums);
        stopwatch.lap(&PhaseTimes::output);
      }
    });
    if (slices_ == 1) return;
    executor.run(workers_, [&](int worker) {
      for_each_share(blocks_.count(), blocks_.inputs, lanes, workers_, worker, [&](Index number, Range rows) {
        const ChannelBlock block = blocks_[number];
        rows = overlap(rows, {0, block.rows.size()});
        const Index row = job_.layer.taps() * block.stride();
        const Index bias = block.bias_offset(job_.layer.taps());
        for (Index slice = 1; slice < slices_; ++slice) {
          add_floats(sums_of(number, 0) + rows.begin * row, sums_of(number, slice) + rows.begin * row,
                     rows.size() * row);
          if (rows.contains(0))
            add_floats(sums_of(number, 0) + bias, sums_of(number, slice) + bias, block.stride());
        }
        if (rows.size() > 0) target.write(block, rows, sums_of(number, 0));
      });
    });
  }

 private:
  /// A node of the tree adds up this many others, or items.
  static constexpr Index fan = 32;
  static constexpr Index most_levels = 3;

  /// What a worker keeps in its scratch.
  struct Tools {
    float* total;
    Array<float*, most_levels> partial{};
    Lookahead empty_lookahead;
    std::optional<DirectGradient> direct;
    std::optional<WinogradGradient> winograd;

    Tools(const GradientDriver& driver, Arena& arena)
        : total(arena.take<float>(driver.slices_ > 1 ? 0 : driver.blocks_.floats())), empty_lookahead(arena) {
      for (float*& sums : partial) sums = arena.take<float>(driver.blocks_.floats());
      if (driver.tiling_) winograd.emplace(driver.block_job_, *driver.tiling_, arena);
      if (driver.boxing_)
        direct.emplace(driver.block_job_, driver.boxing_->largest(), is_per_channel(driver.job_.layer),
                       arena);
    }
  };

  struct Task {
    const Factors& factors;
    ChannelBlock block;
    Tools& tools;
    Stopwatch& stopwatch;
    bool sums_bias = false;
    NoiseBudget budget = {};
  };

  /// Boxes are squarer under a high kernel, for less halo, and larger for a GEMM that is small.
  [[nodiscard]] Boxing::Aim box_aim() const {
    const bool thin = !is_per_channel(job_.layer) && blocks_.floats() < 8192;
    const Index outputs = gradient_terms * (thin ? 4 : 1);
    return {outputs, job_.axes[1].kernel > 1 && job_.axes[1].output > 1 ? outputs / 4 : outputs, 1};
  }

  [[nodiscard]] std::size_t shared_bytes() const {
    return slices_ > 1 ? Scratch::bytes(blocks_.count() * blocks_.floats() * Index{sizeof(float)}, slices_)
                       : 0;
  }

  void sum(Task& task, Range items, float* sums, Index level) const {
    const Index bias = task.block.bias_offset(job_.layer.taps());
    const Index size = bias + task.block.stride();
    if (items.size() > fan && level < most_levels) {
      const Index parts = std::min(fan, ceil_div(items.size(), fan));
      for (Index i = 0; i < parts; ++i) {
        const Range part = share(items.size(), parts, i);
        float* const own = i == 0 ? sums : task.tools.partial[level];
        sum(task, {items.begin + part.begin, items.begin + part.end}, own, level + 1);
        if (i > 0) add_floats(sums, own, size);
      }
      return;
    }
    clear_floats(sums, size);
    const GradientSums to{sums, task.block.stride(), task.sums_bias ? sums + bias : nullptr};
    for (Index item = items.begin; item < items.end; ++item) {
      const Lookahead ahead = list_ahead(task, item + 1);
      if (tiling_)
        task.tools.winograd->add(task.factors, tiles(item), task.block, to, task.budget, task.stopwatch,
                                 ahead);
      if (boxing_)
        task.tools.direct->add(task.factors, boxing_->box(item), task.block, to, task.stopwatch, ahead);
    }
  }

  [[nodiscard]] Range tiles(Index item) const { return share(tiling_->tiles(), items_, item); }

  [[nodiscard]] Lookahead list_ahead(const Task& task, Index item) const {
    Lookahead list = task.tools.empty_lookahead;
    if (item == items_ || is_per_channel(job_.layer) || !job_.prefetches_pixels()) return list;
    const auto expect = [&](const Region& outputs) { task.factors.expect(job_, task.block, outputs, list); };
    if (boxing_) for_each_plane(boxing_->box(item), {}, expect);
    if (tiling_)
      tiling_->for_each_strip(
          tiles(item), [&](const Strip& strip) { expect({strip.image, {}, strip.z, strip.y, strip.x}); });
    return list;
  }

  Job job_;
  ChannelBlocks blocks_;
  Layer block_layer_;
  Job block_job_;
  std::optional<Tiling> tiling_;
  std::optional<Boxing> boxing_;
  Index threads_;
  Index items_ = 0;
  Index slices_ = 1;
  Index workers_ = 1;
  Index worker_bytes_ = 0;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
