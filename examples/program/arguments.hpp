// From flags and files to the library's arguments.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "examples/program/flags.hpp"
#include "examples/program/source.hpp"
#include "pool/options.hpp"
#include "wino/filters.hpp"
#include "wino/options.hpp"

namespace program {

/// From `--input`, or random.
Source open_input(const Flags& flags);
/// The file that `flag` names, which must have the output's shape.
Source open_like_output(const std::string& flag, const std::string& path, const wp::Shape& output,
                        const Flags& flags);

struct ConvArguments {
  wp::FilterShape filter_shape;
  Source weights;
  std::vector<float> bias = {};  ///< empty for none, as are the next two
  std::vector<float> input_scale = {};
  std::vector<float> input_shift = {};
  std::optional<Source> residual = {};
  std::optional<Source> gradient = {};  ///< of the output, in training
  wp::ConvOptions options;
  wp::Shape output;
};

/// Both refuse whatever the operator would, and allocate nothing large.
ConvArguments conv_arguments(const Flags& flags, const Source& input);
wp::PoolOptions pool_arguments(const Flags& flags, const Source& input);

wp::ConvKind conv_kind(const ConvFlags& flags);
bool records_argmax(const Flags& flags);

}  // namespace program
