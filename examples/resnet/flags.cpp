#include "examples/resnet/flags.hpp"

#include <CLI/CLI.hpp>
#include <cstdlib>

namespace resnet {

Flags parse_flags(int argc, char** argv) {
  Flags flags;
  CLI::App app("Classifies an image with ResNet-18 or ResNet-50, running every layer through winopool.",
               "resnet");
  const auto add_file = [&](const char* name, std::string& path, const char* help) {
    return app.add_option(name, path, help)->type_name("FILE");
  };
  add_file("model", flags.model, "model.safetensors of timm/resnet18.a1_in1k or timm/resnet50.a1_in1k")
      ->required();
  add_file("image", flags.image, "A JPEG, a PNG, or a preprocessed .npy of shape (1, 3, H, W)")->required();
  add_file("--labels", flags.labels, "The classes' names, one on each line");
  add_file("--save-input", flags.save_input, "Write the preprocessed image as .npy");
  add_file("--save-logits", flags.save_logits, "Write the logits as .npy");
  app.option_defaults()->always_capture_default();
  app.add_option("--dtype", flags.dtype, "The activations' type")
      ->check(CLI::IsMember({"f32", "f16", "bf16"}));
  app.add_option("--threads", flags.threads)->check(CLI::Range(1, 1024));
  app.add_option("--repeat", flags.repeat, "Report the median times of this many runs")
      ->check(CLI::Range(1, 1'000'000));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  }
  return flags;
}

}  // namespace resnet
