// The threads that the programs and tests lend to winopool.
#pragma once

#include "winopool/executor.hpp"

namespace tools {

/// Runs on OpenMP's threads, or on an `Eigen::ThreadPool` in a build without OpenMP. Valid until exit.
winopool::Executor executor(int threads);

}  // namespace tools
