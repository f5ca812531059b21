// How an operator borrows the caller's threads. The library starts none of its own.
#pragma once

#include <algorithm>
#include <concepts>
#include <latch>
#include <memory>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "winopool/detail/sharing.hpp"
#include "winopool/error.hpp"
#include "winopool/simd/float_mode.hpp"

namespace winopool {

namespace detail {

inline Refusal check_threads(int threads) {
  if (threads < 1) return concat("threads is ", threads, ", but must be 1 or more");
  return {};
}

}  // namespace detail

/// A cheap, copyable reference to the work of one call: `task(i)` does share i. It never throws.
class Task {
 public:
  template <class Function>
    requires(!std::same_as<Function, Task>)
  explicit Task(const Function& function)
      : function_(std::addressof(function)),
        call_([](const void* f, int i) { (*static_cast<const Function*>(f))(i); }) {}

  void operator()(int i) const { call_(function_, i); }

 private:
  const void* function_;
  void (*call_)(const void*, int);
};

/// Any pool of the caller's. `run(count, task)` calls `task(i)` once for each i in [0, count), in any order
/// and on any threads, and returns when all have finished. `count` never exceeds `workers()`.
template <class Pool>
concept WorkerPool = requires(Pool& pool, int count, Task task) {
  { pool.workers() } -> std::convertible_to<int>;
  pool.run(count, task);
};

/// `Eigen::ThreadPool` and its interface.
template <class Pool>
concept EigenPool = requires(Pool& pool) {
  pool.Schedule([] {});
  pool.NumThreads();
  pool.CurrentThreadId();
};

/// A reference to a pool, which must outlive it. The default runs on the calling thread.
class Executor {
 public:
  Executor() = default;

  template <class Pool>
    requires(!std::same_as<std::remove_const_t<Pool>, Executor> && (WorkerPool<Pool> || EigenPool<Pool>))
  Executor(Pool& pool) : pool_(std::addressof(pool)), run_(run_on<Pool>) {
    if constexpr (WorkerPool<Pool>) {
      workers_ = std::max(static_cast<int>(pool.workers()), 1);
    } else {
      workers_ = std::max(pool.NumThreads(), 1);
    }
  }

  [[nodiscard]] int workers() const { return workers_; }

  /// Calls `function(i)` for each i in [0, count), where `count` is at most `workers()`. Every call runs in
  /// the floating-point mode of this thread, and each worker then returns to its own.
  template <class Function>
  void run(Index count, const Function& function) const {
    if (count == 1) function(0);
    if (count <= 1) return;
    const auto in_callers_mode = [&function, mode = detail::float_mode()](int i) {
      const detail::FloatModeScope scope(mode);
      function(i);
    };
    run_(pool_, static_cast<int>(count), Task(in_callers_mode));
  }

 private:
  using Run = void (*)(const void* pool, int count, Task task);

  Executor(int workers, Run how) : run_(how), workers_(workers) {}

  template <class Pool>
  static void run_on(const void* erased, int count, Task task) {
    Pool& pool = *const_cast<Pool*>(static_cast<const Pool*>(erased));
    if constexpr (WorkerPool<Pool>) {
      pool.run(count, task);
    } else if (pool.CurrentThreadId() >= 0) {
      // A pool thread that waited for the others could be waiting for itself.
      for (int i = 0; i < count; ++i) task(i);
    } else {
      struct Pending {
        Task task;
        std::latch done;
      } pending{task, std::latch(count - 1)};
      for (int i = 1; i < count; ++i)
        pool.Schedule([&pending, i] {  // small enough for std::function to hold without allocating
          pending.task(i);
          pending.done.count_down();
        });
      task(0);
      pending.done.wait();
    }
  }

#ifdef _OPENMP
  friend Executor openmp(int threads);
#endif

  const void* pool_ = nullptr;
  Run run_ = nullptr;
  int workers_ = 1;
};

#ifdef _OPENMP
/// Runs on OpenMP's threads.
inline Executor openmp(int threads = omp_get_max_threads()) {
  detail::require(detail::check_threads(threads));
  return {threads, [](const void* /*pool*/, int count, Task task) {
#pragma omp parallel for num_threads(count) schedule(static, 1)
            for (int i = 0; i < count; ++i) task(i);
          }};
}
#else
template <bool compiled_with_openmp = false>
Executor openmp(int /*threads*/ = 0) {
  static_assert(compiled_with_openmp, "wp::openmp() needs OpenMP: compile with -fopenmp");
  return {};
}
#endif

}  // namespace winopool
