// How the OpenCL source is specialised to a window, and how a call is spread over work-items. Nothing here
// calls OpenCL. The constants follow from how GPUs are built, and have not been tuned on one.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include "pool/common/geometry.hpp"
#include "pool/opencl/source.hpp"
#include "winopool/view.hpp"

namespace winopool::detail::gpu {

inline constexpr Index max_group = 256;
/// A work-item's widest load, a memory transaction, and the work-items that issue one together.
inline constexpr Index vector_bytes = 16;
inline constexpr Index line_bytes = 128;
inline constexpr Index warp = 32;
/// About as many work-items as the largest GPUs hold at once.
inline constexpr Index resident_items = Index{1} << 18;
inline constexpr Index strip_rows = 4;
inline constexpr Index max_unrolled_taps = 32;
/// Strips sum without compensation, so this bounds their error.
inline constexpr Index max_strip_taps = 256;
/// Enough to pay for a team member's set-up.
inline constexpr Index min_member_taps = 4;

/// For n below 2^31, n / base is (the high half of n * magic, plus n) >> shift.
struct Radix {
  Radix() = default;
  explicit Radix(Index divisor) : base(divisor), shift(std::countr_zero(std::bit_ceil(to_size(divisor)))) {
    if (shift < 32) magic = (((std::int64_t{1} << shift) - base) << 32) / base + 1;
  }

  std::int64_t base = 1, magic = 0, shift = 0;
};

/// The kernels' argument, as `shared_source` declares it.
struct Work {
  struct WorkAxis {
    std::int64_t input, output, before, after, x_stride, y_stride, team_bits;
    Radix items;
  };
  struct Origin {
    std::int64_t offset, batch_stride, channel_stride;
  };

  Array<WorkAxis, max_rank> axes;
  Radix channels;
  Origin x, y;
  std::int64_t items;
};

/// The copies of `variant_source` in a program. All of them find an image and a channel in 64 bits, and only
/// `wide` uses 64 bits from there on.
enum class Variant { scalar, wide, vector };

/// One side of a call.
struct Operand {
  Index offset;
  Strides strides;
  bool aligned;  ///< whether its first element is at a multiple of `vector_bytes`
};

struct Launch {
  Variant variant;
  bool teams;
  Work job;

  [[nodiscard]] Index team() const {
    return Index{1} << (job.axes[0].team_bits + job.axes[1].team_bits + job.axes[2].team_bits);
  }
};

/// Everything that a program is specialised to.
struct DevicePlan {
  PoolOptions options;
  Index rank;
  Layout layout;
  std::string_view element;
  Index element_bytes;

  [[nodiscard]] Index variants() const { return layout == nhwc ? 3 : 2; }
  [[nodiscard]] Index lanes(Variant variant) const {
    return variant == Variant::vector ? vector_bytes / element_bytes : 1;
  }
  /// The outputs of one strip, or 0 if the program has only teams.
  [[nodiscard]] Index rows() const {
    if (!options.adaptive.empty() || taps() > max_strip_taps) return 0;
    return rank > 1 ? strip_rows : 1;
  }

  [[nodiscard]] std::string source() const;
  /// For arguments that have passed every check, and work-groups of `group` items, a power of two.
  [[nodiscard]] Launch launch(const Shape& input, const Operand& x, const Operand& y, Index group) const;

 private:
  [[nodiscard]] Index at(const Extents& option, Index axis) const {
    return options.adaptive.empty() ? option_at(option, rank, axis, 1) : 1;
  }
  [[nodiscard]] Index taps() const {
    return Extents(at(options.kernel, 0), at(options.kernel, 1), at(options.kernel, 2)).volume();
  }
  [[nodiscard]] bool needs_teams(const PoolAxes& axes) const;
  [[nodiscard]] bool fits_vectors(Index channels, const Operand& operand) const;
  void form_teams(Launch& launch, const PoolAxes& axes, Index group) const;
};

inline std::string DevicePlan::source() const {
  std::string text;
  const auto define = [&](const auto&... parts) { text += concat("#define ", parts..., "\n"); };
  const auto define_axes = [&](std::string_view name, const Extents& option) {
    define(name, "(a) PICK(a, ", at(option, 0), ", ", at(option, 1), ", ", at(option, 2), ")");
  };
  define_axes("KERNEL", options.kernel);
  define_axes("STRIDE", window_of(options).stride);
  define_axes("DILATION", options.dilation);
  define("ADAPTIVE ", !options.adaptive.empty());
  define("IS_MAX ", options.kind == PoolKind::max);
  define("IS_L2 ", options.kind == PoolKind::l2);
  define("COUNTS_PADDING ", options.kind == PoolKind::avg_include_pad);
  define("RANK ", rank);
  define("CHANNELS_LAST ", layout == nhwc);
  define("F16 ", element == "f16");
  define("BF16 ", element == "bf16");
  define("ROWS ", rows());
  define("UNROLLED ", taps() <= max_unrolled_taps);
  define("MAX_GROUP ", max_group);
  text += shared_source;
  for (Index i = 0; i < variants(); ++i) {
    const auto variant = static_cast<Variant>(i);
    define("Index ", variant == Variant::wide ? "long" : "int");
    define("LANES ", lanes(variant));
    define("VECTOR(name) name", variant == Variant::vector ? concat("##", lanes(variant)) : "");
    define("OWN(name) name##", i);
    text += variant_source;
  }
  return text;
}

/// Whether every number that the kernels form from a job's items and positions fits an int.
inline bool fits_32_bits(const Work& job, const PoolAxes& axes) {
  Index most = job.items;
  Index x_reach = 0;
  Index y_reach = 0;
  for (Index i = 0; i < max_rank; ++i) {
    const PoolAxis& axis = axes[i];
    most = std::max({most, axis.uneven ? capped_product(axis.output + 1, axis.output) : 0,
                     capped_product(axis.output + strip_rows, axis.stride) + axis.span() + axis.dilation +
                         axis.before + axis.input + axis.after});
    x_reach += (axis.input - 1) * job.axes[i].x_stride;
    y_reach += (axis.output - 1) * job.axes[i].y_stride;
  }
  return std::max({most, x_reach, y_reach}) <= std::numeric_limits<std::int32_t>::max() - max_group;
}

inline bool DevicePlan::needs_teams(const PoolAxes& axes) const {
  if (rows() == 0 || axes[0].output * axes[1].output * axes[2].output == 1) return true;
  // In NCHW, neighbouring strips read this far apart. Teams read along a window's rows instead.
  const Index gap = axes[2].output > 1 ? axes[2].stride : axes[2].input;
  return layout == nchw && std::min(gap, axes[2].kernel) > min_member_taps;
}

inline bool DevicePlan::fits_vectors(Index channels, const Operand& operand) const {
  Index all = channels | operand.strides.batch;
  for (const Index stride : operand.strides.spatial) all |= stride;
  return layout == nhwc && operand.aligned && all % lanes(Variant::vector) == 0;
}

/// Doubles a team, innermost axis first, until reads are coalesced and the device is full.
inline void DevicePlan::form_teams(Launch& launch, const PoolAxes& axes, Index group) const {
  Work& job = launch.job;
  const Index line = line_bytes / (lanes(launch.variant) * element_bytes);
  const Index neighbours = layout == nhwc ? std::min<Index>(Index{1} << job.channels.shift, line) : 1;
  const Index window = Extents(axes[0].kernel, axes[1].kernel, axes[2].kernel).volume();
  const Index wanted = std::max<Index>(layout == nchw ? warp : 1, resident_items / job.items);
  const Index most = std::min({wanted, group / neighbours, window / min_member_taps});
  for (Index i = max_rank - 1; i >= 0; --i)
    while (Index{1} << job.axes[i].team_bits < axes[i].kernel && 2 * launch.team() <= most)
      ++job.axes[i].team_bits;
}

inline Launch DevicePlan::launch(const Shape& input, const Operand& x, const Operand& y, Index group) const {
  const PoolAxes axes = pool_axes(options, input.spatial);
  const Volume x_stride = to_volume(x.strides.spatial, 0);
  const Volume y_stride = to_volume(y.strides.spatial, 0);
  Launch launch{Variant::scalar, needs_teams(axes), {}};
  Work& job = launch.job;
  job.x = {x.offset, x.strides.batch, x.strides.channel};
  job.y = {y.offset, y.strides.batch, y.strides.channel};
  job.items = input.batch * input.channels;
  for (Index i = 0; i < max_rank; ++i) {
    const PoolAxis& axis = axes[i];
    const Index items = i == 1 && !launch.teams ? ceil_div(axis.output, rows()) : axis.output;
    job.axes[i] = {axis.input,  axis.output, axis.before, axis.after,
                   x_stride[i], y_stride[i], 0,           Radix(items)};
    job.items *= items;
  }
  if (!fits_32_bits(job, axes))
    launch.variant = Variant::wide;
  else if (fits_vectors(input.channels, x) && fits_vectors(input.channels, y))
    launch.variant = Variant::vector;
  job.channels = Radix(input.channels / lanes(launch.variant));
  job.items /= lanes(launch.variant);
  if (launch.teams && job.items > 0) form_teams(launch, axes, group);
  return launch;
}

}  // namespace winopool::detail::gpu
