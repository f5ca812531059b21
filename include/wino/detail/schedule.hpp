// One call, cut up for its workers.
#pragma once

#include <optional>

#include "wino/direct/driver.hpp"
#include "wino/io/reader.hpp"
#include "wino/plan/cost.hpp"
#include "wino/winograd/driver.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

class Schedule {
 public:
  Schedule(const Job& job, Index threads) : job_(job), threads_(threads) {
    if (job.batch == 0 || !job.has_outputs()) return;
    const Index useful = threads > 1 ? useful_workers(modelled_cycles(job), threads) : 1;
    const auto adopt = [&](const auto& driver) {
      workers_ = driver.workers();
      worker_bytes_ = driver.scratch_bytes();
    };
    job.plan.tile ? adopt(winograd_.emplace(job_, useful)) : adopt(direct_.emplace(job_, useful));
  }
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;

  [[nodiscard]] const Job& job() const { return job_; }
  [[nodiscard]] std::size_t workspace_bytes() const { return Scratch::bytes(worker_bytes_, threads_); }

  template <Element T, Layout L>
  void run(const TensorReader<T, L>& reader, const Writer& writer, const Executor& executor,
           std::span<std::byte> workspace, PhaseTimes* times) const {
    const Scratch scratch(workspace, worker_bytes_, workers_);
    executor.run(workers_, [&](int worker) {
      Stopwatch stopwatch(times, worker);
      if constexpr (has_narrow_arithmetic<T>)
        if (job_.plan.narrow)
          return direct_->run_narrow<T>(worker, reader, writer, scratch[worker], stopwatch);
      if (winograd_) winograd_->run(worker, reader, writer, scratch[worker], stopwatch);
      if (direct_) direct_->run(worker, reader, writer, scratch[worker], stopwatch);
    });
  }

 private:
  Job job_;
  Index threads_;
  Index workers_ = 0;
  Index worker_bytes_ = 0;
  std::optional<WinogradDriver> winograd_;
  std::optional<DirectDriver> direct_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
