#include "examples/program/flags.hpp"

#include <CLI/CLI.hpp>
#include <cfloat>
#include <cstdlib>

namespace program {
namespace {

constexpr int most = 1 << 30;

void add_shared_flags(CLI::App& command, Flags& flags) {
  CLI::App& source = *command.add_option_group("Input");
  source.require_option(1);
  source.add_option("--input", flags.input, "A .npy file, with axes in the order of --layout")
      ->type_name("FILE");
  source.add_option("--shape", flags.shape, "Seeded random data of this shape, in either layout")
      ->type_name("N,C,SPATIAL...");

  command.add_option("--output", flags.output, "The .npy file to write. bf16 is saved as f32")
      ->type_name("FILE");
  command.add_option("--layout", flags.layout, "Default: nchw")->check(CLI::IsMember({"nchw", "nhwc"}));
  command.add_option("--dtype", flags.dtype, "Default: f16 for an f16 file, and otherwise f32")
      ->check(CLI::IsMember({"f32", "f16", "bf16"}));
  command.add_option("--stride", flags.stride, "Default: 1 for conv, and the kernel for pool")
      ->type_name("LIST");
  command.add_option("--dilation", flags.dilation, "Default: 1, which is dense")->type_name("LIST");
  command
      .add_option("--padding", flags.padding,
                  "One value, one per axis, all starts then all ends, same-upper or same-lower")
      ->type_name("LIST");
  command.add_option("--threads", flags.threads, "Default: 1")->check(CLI::Range(1, 1024));
  command.add_option("--repeat", flags.repeat, "Report the median time of this many runs")
      ->check(CLI::Range(1, most));
  command.add_flag("--json", flags.json, "Report as one line of JSON");
}

/// Returns `--grad-output`.
CLI::Option* add_gradient_flags(CLI::App& command, Flags& flags) {
  CLI::Option* dy =
      command.add_option("--grad-output", flags.grad_output, "A .npy file with the output's gradient")
          ->type_name("FILE");
  command.add_option("--grad-input", flags.grad_input, "The .npy file for the input's gradient")
      ->type_name("FILE")
      ->needs(dy);
  return dy;
}

void add_input_operation_flags(CLI::App& command, ConvFlags& conv) {
  command
      .add_option("--input-scale", conv.input_scale,
                  "A .npy file of shape C, or N by C, to multiply the input by")
      ->type_name("FILE");
  command.add_option("--input-shift", conv.input_shift, "The same, to add after that")->type_name("FILE");
  command.add_option("--input-activation", conv.input_activation,
                     "Any of --activation, after those two and before padding");
}

void add_conv_flags(CLI::App& command, Flags& flags) {
  ConvFlags& conv = flags.conv;
  CLI::App& source = *command.add_option_group("Weights");
  source.require_option(1);
  source
      .add_option("--weights", conv.weights,
                  "A .npy file in OIHW order, or IOHW if transposed, in either layout")
      ->type_name("FILE");
  CLI::Option* filters = source.add_option("--filters", conv.filters, "This many seeded random filters")
                             ->check(CLI::Range(1, most));
  filters->needs(command.add_option("--kernel", flags.kernel, "The size of random filters")
                     ->type_name("LIST")
                     ->needs(filters));

  command.add_option("--bias", conv.bias, "A .npy file with one value per filter")->type_name("FILE");
  command.add_option("--groups", conv.groups, "Default: 1")->check(CLI::Range(1, most));
  CLI::Option* transposed = command.add_flag("--transposed", conv.transposed, "Transposed convolution");
  command.add_option("--output-padding", conv.output_padding, "More outputs at the end of each axis")
      ->type_name("LIST")
      ->needs(transposed);
  command.add_option("--padding-mode", conv.padding_mode,
                     "zeros (the default), reflect, replicate or circular");
  CLI::Option* residual =
      command.add_option("--residual", conv.residual, "A .npy file to add to the output")->type_name("FILE");
  command.add_option("--residual-scale", conv.residual_scale, "Default: 1")
      ->check(CLI::Range(-FLT_MAX, FLT_MAX).description(""))
      ->needs(residual);
  command.add_flag("--residual-after-activation", conv.residual_after_activation, "Default: before it")
      ->needs(residual);
  command.add_option(
      "--activation", conv.activation,
      "relu, leaky-relu:SLOPE, prelu:SLOPES.npy, clamp:LOW:HIGH, sigmoid, tanh, silu, hard-swish or gelu");
  command.add_option("--algorithm", conv.algorithm, "auto (the default), winograd or direct");
  command.add_option("--tile", conv.tile, "Force a Winograd output tile")->type_name("LIST");
  command.add_option("--max-packed-bytes", conv.max_packed_bytes, "Cap the size of the packed weights")
      ->check(CLI::NonNegativeNumber);
  command.add_flag("--f16-arithmetic", conv.f16_arithmetic,
                   "Let f16 tensors be multiplied and added in f16, where the processor can");
}

void check_conv_training(const Flags& flags) {
  const ConvFlags& conv = flags.conv;
  if (flags.grad_output.empty()) throw CLI::ValidationError("--grad-output needs the name of a file");
  if (flags.grad_input.empty() && conv.grad_weights.empty() && conv.grad_bias.empty())
    throw CLI::RequiresError("--grad-output", "--grad-input, --grad-weights or --grad-bias");
  const std::pair<const char*, bool> inference_only[] = {
      {"--activation", conv.activation != "none"},
      {"--input-activation", conv.input_activation != "none"},
      {"--input-scale", !conv.input_scale.empty()},
      {"--input-shift", !conv.input_shift.empty()},
      {"--residual", !conv.residual.empty()},
      {"--f16-arithmetic", conv.f16_arithmetic},
      {"--padding-mode other than zeros", conv.padding_mode != "zeros"}};
  for (const auto& [flag, is_given] : inference_only)
    if (is_given) throw CLI::ExcludesError("--grad-output", flag);
}

void add_conv_training_flags(CLI::App& command, Flags& flags) {
  CLI::Option* dy = add_gradient_flags(command, flags);
  command.add_option("--grad-weights", flags.conv.grad_weights, "The same for the weights' gradient, in f32")
      ->type_name("FILE")
      ->needs(dy);
  command.add_option("--grad-bias", flags.conv.grad_bias, "The same for the bias's gradient, in f32")
      ->type_name("FILE")
      ->needs(dy);
  command.callback([&flags, dy] {
    if (*dy) check_conv_training(flags);
  });
}

void add_pool_flags(CLI::App& command, Flags& flags) {
  PoolFlags& pool = flags.pool;
  command.add_option("--kind", pool.kind, "max, avg-include-pad, avg-exclude-pad or l2")->required();
  command.add_option("--device", pool.device, "Default: cpu. opencl runs forward on a GPU, if there is one")
      ->check(CLI::IsMember({"cpu", "opencl"}));
  command.add_flag("--ceil", pool.ceil, "Keep a last window that overhangs the padded input");
  command
      .add_option("--indices", pool.indices,
                  "For max: the .npy file for each winner's flat position in its channel")
      ->type_name("FILE");
  add_gradient_flags(command, flags)->needs(command.get_option("--grad-input"));

  CLI::App& window = *command.add_option_group("Window");
  window.require_option(1);
  window.add_option("--kernel", flags.kernel, "Windows of this size")->type_name("LIST");
  for (CLI::Option* adaptive :
       {window.add_flag("--global", pool.global, "One window over each channel"),
        window.add_option("--adaptive", pool.adaptive, "Windows that give this output size")
            ->type_name("LIST")})
    for (const char* name : {"--stride", "--dilation", "--padding", "--ceil"})
      adaptive->excludes(command.get_option(name));
}

}  // namespace

Flags parse_flags(int argc, char** argv) {
  Flags flags;
  CLI::App app("Runs one layer on .npy files or on random data, and times it.", "winopool");
  app.footer("A LIST is one number for every spatial axis, or one for each, separated by commas.");
  app.require_subcommand(1);
  CLI::App& conv = *app.add_subcommand("conv", "Convolution");
  add_shared_flags(conv, flags);
  add_conv_flags(conv, flags);
  add_input_operation_flags(conv, flags.conv);
  add_conv_training_flags(conv, flags);
  CLI::App& pool = *app.add_subcommand("pool", "Pooling");
  add_shared_flags(pool, flags);
  add_pool_flags(pool, flags);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  }
  flags.is_conv = conv.parsed();
  return flags;
}

}  // namespace program
