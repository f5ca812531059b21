// Times each layer of a CSV file in one of three modes. Outputs are checked before anything is timed.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <iomanip>
#include <optional>
#include <sstream>
#include <stdexcept>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "bench/measure.hpp"
#include "bench/report.hpp"
#include "bench/unfused.hpp"

namespace bench {
namespace {

/// oneDNN's answer in f32, whatever type is being timed. It has no values if oneDNN has none.
Expected expected_output(const Layer& layer, const Operands& operands, Settings settings) {
  Expected expected{output_parts(layer, settings)};
  settings.dtype = "f32";
  const Problem plain = unfused(layer, operands, settings);
  const std::vector<Contender> ways = onednn_ways(plain.layer, plain.operands, settings);
  if (ways.empty()) return expected;
  ways.front().run();
  expected.values = ways.front().output();
  return expected;
}

struct Comparison {
  std::vector<double> ours_ms;
  Row row;
};

/// Times `ours` beside oneDNN's fastest way. The first is winopool, and any others just take turns too.
Comparison compare(std::vector<Contender> ours, const Layer& layer, const Operands& operands,
                   const Settings& settings) {
  const Expected expected = expected_output(layer, operands, settings);
  const double error = checked_error(ours.front(), expected);
  std::optional<Contender> peer;
  if (!settings.alone)
    if (const auto ways = onednn_ways(layer, operands, settings); !ways.empty()) peer = fastest(ways);
  if (peer) {
    checked_error(*peer, expected);
    ours.push_back(*peer);
  }
  const std::vector<double> ms = interleaved_milliseconds(ours, settings.budget_ms);
  const double peer_ms = peer ? ms.back() : NAN;
  const bool is_missing = !peer && !settings.alone && !onednn_version().empty();
  return {ms,
          {time_cell("ours_ms", ms.front()), time_cell("onednn_ms", peer_ms),
           ratio_cell("speedup", peer_ms / ms.front()), error_cell(error),
           text_cell("onednn", peer         ? peer->plan
                               : is_missing ? "no implementation"
                                            : "-"),
           text_cell("plan", ours.front().plan)}};
}

/// Puts more numbers in front of a row's text.
Row with_numbers(Row row, const Row& numbers) {
  row.insert(std::ranges::find(row, Cell::Kind::text, &Cell::kind), numbers.begin(), numbers.end());
  return row;
}

Row compare_conv(const Layer& layer, const Operands& operands, const Settings& settings) {
  const OurConv conv = our_conv(layer, operands, settings);
  const Comparison result = compare({conv}, layer, operands, settings);
  const Phases phases = phase_milliseconds(conv, settings.budget_ms / 10);
  return with_numbers(result.row,
                      {time_cell("input_ms", phases.input), time_cell("gemm_ms", phases.gemm),
                       time_cell("output_ms", phases.output), time_cell("fell_back", phases.fell_back)});
}

Row compare_conv_step(const Layer& layer, const Operands& operands, const Settings& settings) {
  const OurStep step = our_conv_step(layer, operands, settings);
  const Comparison result = compare({step}, layer, operands, settings);
  std::array<double, 3> fell_back{};
  std::vector<Contender> products;
  products.reserve(fell_back.size());
  for (std::size_t i = 0; i < fell_back.size(); ++i)
    products.push_back({step.plan, [&, i] { fell_back[i] = step.products[i](); }});
  const std::vector<double> ms = interleaved_milliseconds(products, settings.budget_ms / 10);
  return with_numbers(result.row, {time_cell("y_ms", ms[0]), time_cell("dx_ms", ms[1]),
                                   time_cell("dw_ms", ms[2]), time_cell("y_fell", fell_back[0]),
                                   time_cell("dx_fell", fell_back[1]), time_cell("dw_fell", fell_back[2])});
}

/// A padding mode and operations on the input, beside the layer with neither. In f32 the operations also run
/// as a pass of their own.
Row compare_fused(const Layer& layer, const Operands& operands, const Settings& settings) {
  Settings plain = settings;
  plain.input_activation = "none";
  plain.input_affine = false;
  const OurConv second_step = our_conv(layer, operands, plain);
  plain.padding_mode = "zeros";
  std::vector<Contender> contenders{our_conv(layer, operands, settings), our_conv(layer, operands, plain)};
  contenders[0].run();  // refuses a padding that the mode cannot give
  const Expected expected = expected_output(layer, operands, settings);
  const double error = checked_error(contenders[0], expected);

  const bool has_pass = settings.has_input_operations() && !second_step.input.empty();
  if (has_pass) {
    const auto run = [&] {
      input_pass(layer, operands, settings, second_step.input);
      second_step.run();
    };
    checked_error(contenders.emplace_back(Contender{"a separate pass", run, second_step.output}), expected);
  }
  const std::vector<double> ms = interleaved_milliseconds(contenders, settings.budget_ms);
  const double pass_ms = has_pass ? ms[2] : NAN;
  return {time_cell("ours_ms", ms[0]),
          time_cell("plain_ms", ms[1]),
          time_cell("apart_ms", pass_ms),
          ratio_cell("over_plain", ms[0] / ms[1]),
          ratio_cell("over_apart", ms[0] / pass_ms),
          error_cell(error),
          text_cell("plan", contenders[0].plan)};
}

Row compare_pool(const Layer& layer, const Operands& operands, const Settings& settings) {
  if (settings.training) return compare({our_pool(layer, operands, settings)}, layer, operands, settings).row;
  const auto [ms, row] =
      compare({our_pool(layer, operands, settings), stream(layer, settings)}, layer, operands, settings);
  return with_numbers(row, {time_cell("floor_ms", ms[1]), ratio_cell("over_floor", ms[0] / ms[1])});
}

struct Choice {
  std::string name;
  Settings settings;
};

/// The direct path, and every tile that Winograd might have over the last two axes.
std::vector<Choice> forced_choices(const Layer& layer, Settings settings) {
  settings.algorithm = "direct";
  settings.tile = {};
  std::vector<Choice> choices{{"direct", settings}};

  const wp::Index rank = layer.kernel.size();
  const auto sizes = [&](wp::Index axis) {
    return axis >= 0 && layer.kernel[axis] > 1 ? std::vector{2, 3, 4, 5, 6, 7, 8} : std::vector{1};
  };
  settings.algorithm = "winograd";
  for (const int height : sizes(rank - 2)) {
    for (const int width : sizes(rank - 1)) {
      if (settings.square_tiles && height != width && height > 1 && width > 1) continue;
      settings.tile = {1, height, width};
      settings.tile.erase(settings.tile.begin(), settings.tile.end() - rank);
      choices.push_back({to_string(wp::Extents(settings.tile)), settings});
    }
  }
  return choices;
}

Row sweep(const Layer& layer, const Operands& operands, const Settings& settings) {
  std::vector<Contender> contenders{our_conv(layer, operands, settings)};
  std::vector<std::pair<double, std::string>> forced;
  for (const Choice& choice : forced_choices(layer, settings)) {
    try {
      contenders.push_back(our_conv(layer, operands, choice.settings));
      forced.emplace_back(0, choice.name);
    } catch (const wp::Error&) {
      continue;  // the library refuses a choice that does not apply to this layer
    }
  }
  const Expected expected = expected_output(layer, operands, settings);
  for (const Contender& contender : contenders) checked_error(contender, expected);

  const std::vector<double> ms = interleaved_milliseconds(contenders, settings.budget_ms);
  for (std::size_t i = 0; i < forced.size(); ++i) forced[i].first = ms[i + 1];
  std::ranges::sort(forced);
  const double best_ms = forced.front().first;
  std::ostringstream ranking;
  ranking << std::fixed << std::setprecision(2);
  for (const auto& [time, name] : forced)
    ranking << (ranking.tellp() > 0 ? " " : "") << name << '=' << time / best_ms;
  return {time_cell("planner_ms", ms[0]), time_cell("best_ms", best_ms),
          ratio_cell("over_best", ms[0] / best_ms), text_cell("plan", contenders[0].plan),
          text_cell("forced", ranking.str())};
}

Row set_up(const Layer& layer, const Operands& operands, const Settings& settings) {
#ifdef __GLIBC__
  // A fixed threshold stops malloc from recycling large blocks, so every run gets fresh pages.
  mallopt(M_MMAP_THRESHOLD, 128 << 10);
#endif
  const OurConv conv = our_conv(layer, operands, settings);
  checked_error(conv, expected_output(layer, operands, settings));
  const std::vector<double> ms =
      interleaved_milliseconds({{conv.plan, conv.set_up}, fresh_copy(conv.packed_bytes)}, settings.budget_ms);
  return {time_cell("setup_ms", ms[0]), time_cell("memcpy_ms", ms[1]), ratio_cell("over_copy", ms[0] / ms[1]),
          text_cell("packed_bytes", std::to_string(conv.packed_bytes)), text_cell("plan", conv.plan)};
}

Row measure(const Layer& layer, const Settings& settings) try {
  if (settings.training && (settings.is_fused() || settings.mode != "compare"))
    throw std::invalid_argument("--training takes no other --mode, padding mode or operation on the input");
  if (settings.is_fused() && (!layer.is_conv() || settings.mode != "compare"))
    throw std::invalid_argument(
        "padding modes and operations on the input are only for convolution, in --mode compare");
  if (settings.f16_arithmetic && (!layer.is_conv() || settings.dtype != "f16"))
    throw std::invalid_argument("--f16-arithmetic is only for convolution, with --dtype f16");
  const Operands operands = random_operands(layer, settings);
  if (settings.is_fused()) return compare_fused(layer, operands, settings);
  if (settings.training && layer.is_conv()) return compare_conv_step(layer, operands, settings);
  if (settings.mode == "compare")
    return (layer.is_conv() ? compare_conv : compare_pool)(layer, operands, settings);
  if (!layer.is_conv()) throw std::invalid_argument("--mode " + settings.mode + " is only for convolution");
  return (settings.mode == "sweep" ? sweep : set_up)(layer, operands, settings);
} catch (const std::exception& error) {
  throw std::runtime_error(layer.name + ": " + error.what());
}

void run(const Settings& settings) {
  const std::vector<Layer> layers = read_layers(settings);
  Report report(settings, layers);
  const std::string peer = onednn_version();
  const std::string gradient = settings.training ? ", " + settings.gradient + " gradient" : "";
  std::printf("%s %s, %d thread(s), %s input%s. %s.\n\n", settings.dtype.c_str(), settings.layout.c_str(),
              settings.threads, settings.input.c_str(), gradient.c_str(),
              peer.empty() ? "Built without oneDNN, so outputs are not checked"
                           : ("Errors are relative L2, against f32 in " + peer).c_str());
  for (const Layer& layer : layers) report.add(layer, measure(layer, settings));
  report.summarise();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  bench::run(bench::parse_settings(argc, argv));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench: %s\n", error.what());
  return 1;
}
