#include "bench/network/settings.hpp"

#include <CLI/CLI.hpp>
#include <cstdlib>

namespace bench::network {

Settings parse_settings(int argc, char** argv) {
  Settings settings;
  CLI::App app("Times a whole network, in NHWC f32 at batch 1.");
  app.add_option("table", settings.table, "A file like those in bench/networks")->required();
  app.add_option("--input", settings.input, "A .npy file, channels first. Random if left out");
  app.add_option(
      "--weights", settings.weights,
      "A flat .npy file: each layer's weights in PyTorch's order, then its bias. Random if left out");
  app.add_option("--output", settings.output,
                 "Write the last row's output to this .npy file, channels first");
  app.add_flag("--no-hints", settings.no_hints, "Build every layer without typical_input");
  app.add_flag("--compact", settings.compact,
               "Cap each layer at 1.1 times the packed weights of its direct plan");
  CLI::Option* json = app.add_flag("--json", settings.json, "Print the totals as one line of JSON");
  app.add_flag("--layers", settings.layers, "Print each layer's plan and time")->excludes(json);

  app.option_defaults()->always_capture_default();
  app.add_option("--threads", settings.threads)->check(CLI::Range(1, 1024));
  app.add_option("--repeat", settings.repeat, "Timed runs, after one to warm up")
      ->check(CLI::Range(1, 1000000));

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  }
  return settings;
}

}  // namespace bench::network
