// Wall-clock timing.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace tools {

template <class Function>
double milliseconds(const Function& function) {
  const auto start = std::chrono::steady_clock::now();
  function();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

/// Of one sample or more.
inline double median(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

template <class Function>
double median_milliseconds(int repeats, const Function& function) {
  std::vector<double> samples(static_cast<std::size_t>(repeats));
  for (double& sample : samples) sample = milliseconds(function);
  return median(std::move(samples));
}

}  // namespace tools
