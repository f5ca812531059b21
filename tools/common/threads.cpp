#include "tools/common/threads.hpp"

#include <map>
#include <mutex>
#include <unsupported/Eigen/CXX11/ThreadPool>

winopool::Executor tools::executor(int threads) {
#ifdef _OPENMP
  return winopool::openmp(threads);
#else
  winopool::detail::require(winopool::detail::check_threads(threads));
  if (threads == 1) return {};
  // Callers share a pool, because an idle one spins for a while and would slow the one being timed.
  static std::map<int, Eigen::ThreadPool> pools;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return pools.try_emplace(threads, threads).first->second;
#endif
}
