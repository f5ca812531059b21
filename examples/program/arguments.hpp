// From flags and files to the library's arguments.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "examples/program/flags.hpp"
#include "pool/options.hpp"
#include "tools/common/format.hpp"
#include "wino/filters.hpp"
#include "wino/options.hpp"

namespace program {

/// A tensor on its way from or to a file.
struct Activations {
  wp::Shape shape;
  std::vector<float> values;  ///< in the layout's order
  bool is_f16 = false;        ///< in the file
};

Activations read_activations(const std::string& path, std::string_view layout);
/// From `--input`, or random.
Activations read_input(const Flags& flags);

/// The bytes of a .npy file.
std::string serialise(Activations activations, const Flags& flags);
std::string serialise(const wp::Shape& shape, std::span<const std::int64_t> indices, const Flags& flags);

struct ConvArguments {
  wp::FilterShape filter_shape;
  std::vector<float> weights;
  std::vector<float> bias = {};  ///< empty for none
  std::optional<Activations> residual = {};
  wp::ConvOptions options;
};

ConvArguments conv_arguments(const Flags& flags, const wp::Shape& input);
wp::PoolOptions pool_options(const Flags& flags, const wp::Shape& input);

}  // namespace program
