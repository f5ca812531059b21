#include "bench/settings.hpp"

#include <CLI/CLI.hpp>
#include <cstdlib>

namespace bench {

Settings parse_settings(int argc, char** argv) {
  Settings settings;
  CLI::App app("Times a CSV of convolution or pooling layers beside oneDNN.");
  app.add_option("layers", settings.layers, "A file like those in bench/layers")->required();
  app.add_option("--csv", settings.csv, "Also write the table to this file");
  app.add_option("--group", settings.groups, "Only these groups")->delimiter(',')->allow_extra_args(false);
  app.add_option("--name", settings.names, "Only these layers. Wildcards work: 'resnet*'")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--tile", settings.tile, "Force a Winograd output tile")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--batch", settings.batch,
                 "Give every layer this batch, and drop any that then repeats another")
      ->check(CLI::Range(1, 1 << 30));
  CLI::Option* training =
      app.add_flag("--training", settings.training, "Time the forward pass plus all gradients");
  app.add_flag("--input-affine", settings.input_affine,
               "Time a scale and shift of each input channel beside a pass of their own");
  app.add_flag("--f16-arithmetic", settings.f16_arithmetic,
               "Let a convolution with --dtype f16 multiply and add in f16, where the processor can")
      ->excludes(training);
  app.add_flag("--alone", settings.alone, "Check against oneDNN, but do not time it");
  app.add_flag("--square-tiles", settings.square_tiles, "Make a sweep quicker by trying only square tiles");

  app.option_defaults()->always_capture_default();
  app.add_option("--mode", settings.mode,
                 "compare: beside oneDNN. sweep: the planner beside every forced algorithm and tile. "
                 "setup: building the operator beside a memcpy of its packed weights")
      ->check(CLI::IsMember({"compare", "sweep", "setup"}));
  app.add_option("--layout", settings.layout)->check(CLI::IsMember({"nchw", "nhwc"}));
  app.add_option("--dtype", settings.dtype)->check(CLI::IsMember({"f32", "f16", "bf16"}));
  app.add_option("--input", settings.input, "The kind of data: docs/tools.md describes each")
      ->check(CLI::IsMember({"normal", "relu", "sparse", "heatmap", "spikes", "dark", "offset", "wild"}));
  app.add_option("--gradient", settings.gradient, "The kind of data in the output's gradient")
      ->check(CLI::IsMember({"normal", "relu", "sparse", "mixed"}))
      ->needs(training);
  app.add_option("--threads", settings.threads)->check(CLI::Range(1, 1024));
  app.add_option("--budget", settings.budget_ms, "Milliseconds of timing per layer")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--algorithm", settings.algorithm, "auto, winograd or direct");
  app.add_option("--padding-mode", settings.padding_mode, "Time reflect, replicate or circular beside zeros");
  app.add_option("--input-activation", settings.input_activation,
                 "Time such as relu, leaky-relu:0.1 or silu beside a pass of its own");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  }
  return settings;
}

}  // namespace bench
