#include "bench/geometry.hpp"

#include "wino/plan/parts.hpp"
#include "winopool/window.hpp"

namespace bench {

void Geometry::derive_output(wp::Index channels) {
  wp::detail::require(wp::detail::check_shape("input", input));
  if (groups < 1 || input.channels % groups != 0 || channels % groups != 0)
    throw std::invalid_argument("groups must divide both channels and filters");
  if (kernel.size() != input.rank())
    throw std::invalid_argument("kernel " + to_string(kernel) + " does not have the axes of " +
                                to_string(input));
  output = {input.batch, channels};
  if (transposed) {
    const wp::FilterShape filters = filter_shape();
    const wp::ConvOptions options{.stride = stride,
                                  .padding = padding,
                                  .output_padding = output_padding,
                                  .dilation = dilation,
                                  .groups = groups};
    wp::detail::require(wp::detail::plan_parts(filters, options, wp::nhwc).refusal);
    const wp::detail::Transposition layer(filters, options);
    wp::detail::require(layer.check_input("input", input));
    output = layer.output_shape(input);
  } else {
    const wp::detail::Window window{kernel, stride, padding, dilation};
    wp::detail::require(window.check(input, channels));
    output.spatial = window.output_extents(input.spatial);
  }
  wp::detail::require(wp::detail::check_shape("output", output));
}

}  // namespace bench
