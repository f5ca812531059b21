#include "bench/measure.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "tools/common/timing.hpp"

namespace bench {
namespace {

/// Long enough that most runs of a small layer find their data in cache, as in a loop of their own.
constexpr double turn_ms = 5;
constexpr int least_turns = 3;
/// Page faults are a small part of a run this long.
constexpr double long_run_ms = 1000;
/// The library's bound on the relative L2 error of a plan that multiplies and adds in f16.
constexpr double f16_arithmetic_bound = 3e-3;

/// Appends the time of one run or more, and returns their sum.
double take_turn(const Contender& contender, std::vector<double>& samples) {
  double spent = 0;
  while (spent < turn_ms) spent += samples.emplace_back(tools::milliseconds(contender.run));
  return spent;
}

double relative_error(std::span<const float> got, std::span<const float> expected) {
  double squared_error = 0;
  double squared_norm = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double want = expected[i];
    squared_error += (got[i] - want) * (got[i] - want);
    squared_norm += want * want;
  }
  return squared_error == 0 ? 0 : std::sqrt(squared_error / squared_norm);
}

}  // namespace

std::vector<Expected::Part> output_parts(const Layer& layer, const Settings& settings) {
  // For f32 this is the library's bound. For the others it is the most that one rounding can cost.
  const double allowed = settings.dtype == "f32" ? 1e-5 : settings.dtype == "f16" ? 0x1p-11 : 0x1p-8;
  std::vector<Expected::Part> parts{{"output", layer.output.size(), allowed}};
  if (settings.training) parts.push_back({"input gradient", layer.input.size(), allowed});
  if (!settings.training || !layer.is_conv()) return parts;
  // oneDNN adds a term for each pixel to a running f32 sum, so its own error grows with the root of their
  // number.
  const auto pixels = static_cast<double>(layer.output.batch * layer.output.spatial.volume());
  const double for_sums = std::max(allowed, 0x1p-24 * std::sqrt(pixels));
  parts.push_back({"weight gradient", layer.weight_count(), for_sums});
  parts.push_back({"bias gradient", layer.output.channels, for_sums});
  return parts;
}

std::vector<double> interleaved_milliseconds(const std::vector<Contender>& contenders, double budget_ms) {
  std::vector<std::vector<double>> samples(contenders.size());
  double spent = 0;
  for (int turn = 0; turn < least_turns || spent < budget_ms; ++turn)
    for (std::size_t i = 0; i < contenders.size(); ++i) spent += take_turn(contenders[i], samples[i]);
  std::vector<double> medians(contenders.size());
  std::ranges::transform(samples, medians.begin(), tools::median);
  return medians;
}

Contender fastest(const std::vector<Contender>& contenders) {
  if (contenders.size() == 1) return contenders.front();
  std::vector<std::vector<double>> samples(contenders.size());
  // Two turns, since a first run also pays for touching its memory.
  for (int turn = 0; turn < 2; ++turn)
    for (std::size_t i = 0; i < contenders.size(); ++i)
      if (turn == 0 || samples[i].front() < long_run_ms) take_turn(contenders[i], samples[i]);
  const auto best =
      std::ranges::min_element(samples, {}, [](const auto& times) { return std::ranges::min(times); });
  return contenders[static_cast<std::size_t>(best - samples.begin())];
}

Phases phase_milliseconds(const OurConv& conv, double budget_ms) {
  std::vector<double> input, gemm, output;
  double fell_back = 0;
  const auto run = [&] {
    const Phases phases = conv.run_by_phase();
    input.push_back(phases.input);
    gemm.push_back(phases.gemm);
    output.push_back(phases.output);
    fell_back = phases.fell_back;
  };
  interleaved_milliseconds({{conv.plan, run}}, budget_ms);
  return {tools::median(input), tools::median(gemm), tools::median(output), fell_back};
}

double checked_error(const Contender& contender, const Expected& expected) {
  contender.run();
  if (expected.values.empty()) return NAN;
  const std::vector<float> got = contender.output();
  const bool sums_in_f16 = contender.plan.find(" in f16 arithmetic") != std::string::npos;
  double worst = 0;
  std::size_t first = 0;
  for (const auto& [name, size, usual_bound] : expected.parts) {
    const double allowed = sums_in_f16 ? f16_arithmetic_bound : usual_bound;
    const auto count = static_cast<std::size_t>(size);
    const double error = relative_error(std::span(got).subspan(first, count),
                                        std::span(expected.values).subspan(first, count));
    if (std::isnan(error) || error > allowed)
      throw std::runtime_error("the " + name + " of '" + contender.plan +
                               "' is wrong: its relative error is " + std::to_string(error) + ", and " +
                               std::to_string(allowed) + " is allowed");
    worst = std::max(worst, error);
    first += count;
  }
  return worst;
}

}  // namespace bench
