// Which inputs each output of a pooling covers. Nothing here depends on the device.
#pragma once

#include <algorithm>
#include <numeric>

#include "pool/options.hpp"

namespace winopool::detail {

/// One window along one axis, without its taps that lie in the padding.
struct Reach {
  Index first;   ///< the position of the first tap on the input
  Index count;   ///< taps on the input
  Index padded;  ///< taps on the input or its padding, which leaves out only ceil mode's overhang
};

/// An axis of sliding or adaptive windows. Adaptive ones that divide the input evenly are sliding ones.
struct PoolAxis : Axis {
  bool uneven = false;  ///< if so, `kernel` and `stride` are only upper bounds
  Range interior = {};  ///< outputs whose windows are whole, and each a stride on from the last

  static PoolAxis sliding(const Axis& axis) {
    return {axis, false,
            inside(-axis.before, axis.stride, axis.output, std::max<Index>(axis.input - axis.span() + 1, 0))};
  }

  static PoolAxis adaptive(Index input, Index output) {
    const Index step = ceil_div(input, output);
    if (input % output == 0) return sliding({input, output, step, step});
    return {{input, output, step + 1, step}, true};
  }

  [[nodiscard]] Reach reach(Index o) const {
    if (interior.contains(o)) return {start(o), kernel, kernel};
    if (uneven) {
      // [floor(o * input / output), ceil((o + 1) * input / output)), in parts that cannot overflow.
      const Index first = o * (input / output) + o * (input % output) / output;
      const Index end = (o + 1) * (input / output) + ceil_div((o + 1) * (input % output), output);
      return {first, end - first, end - first};
    }
    const Range taps = inside(start(o), dilation, kernel, input);
    return {std::clamp<Index>(start(o) + (taps.size() > 0 ? taps.begin * dilation : 0), 0, input),
            taps.size(), inside(o * stride, dilation, kernel, before + input + after).size()};
  }

  /// Outputs this far apart have their taps on one lattice, and so can share them.
  [[nodiscard]] Index period() const { return dilation / std::gcd(stride, dilation); }

  /// The positions that some outputs' windows span, padding included.
  [[nodiscard]] Range spanned(Range outputs) const {
    if (!uneven) return {start(outputs.begin), start(outputs.end - 1) + span()};
    const Reach last = reach(outputs.end - 1);
    return {reach(outputs.begin).first, last.first + last.count};
  }

  /// The part of `spanned` that lies on the input.
  [[nodiscard]] Range covered(Range outputs) const {
    const Range all = spanned(outputs);
    return {std::clamp<Index>(all.begin, 0, input), std::clamp<Index>(all.end, 0, input)};
  }
};

/// Depth, height and width.
using PoolAxes = Array<PoolAxis, max_rank>;

/// A window's divisor is the product of this over its axes.
constexpr Index divisor(PoolKind kind, const Reach& reach) {
  if (kind == PoolKind::avg_include_pad) return std::max<Index>(reach.padded, 1);
  return kind == PoolKind::avg_exclude_pad ? std::max<Index>(reach.count, 1) : 1;
}

inline Window window_of(const PoolOptions& options) {
  return {options.kernel, options.stride.empty() ? options.kernel : options.stride, options.padding,
          options.dilation, options.ceil_mode};
}

/// A rank of 0 stands for one that is not known yet.
inline Refusal check_pooling(const PoolOptions& options, Index rank) {
  if (to_string(options.kind.value).empty())
    return concat("kind is ", static_cast<int>(options.kind.value), ", which is not a PoolKind");
  if (options.adaptive.empty()) return window_of(options).check(rank);
  const auto all_are = [](const Extents& option, Index value) {
    return std::count(option.begin(), option.end(), value) == option.size();
  };
  const Padding& padding = options.padding;
  if (!options.kernel.empty() || !options.stride.empty() || !all_are(options.dilation, 1) ||
      options.ceil_mode || padding.mode != Padding::Mode::given || !all_are(padding.before, 0) ||
      !all_are(padding.after, 0))
    return concat("adaptive ", options.adaptive,
                  " sets the windows, so it takes no kernel, stride, padding, dilation or ceil_mode");
  return check_option("adaptive", options.adaptive, rank, 1);
}

/// For options that have passed `check_pooling` at this rank.
[[gnu::noinline]] inline PoolAxes pool_axes(const PoolOptions& options, const Extents& input) {
  const Axes axes = options.adaptive.empty() ? window_of(options).over(input) : Axes{};
  const Volume extent = to_volume(input, 1);
  PoolAxes result;
  for (Index i = 0; i < max_rank; ++i)
    result[i] = options.adaptive.empty()
                    ? PoolAxis::sliding(axes[i])
                    : PoolAxis::adaptive(extent[i], option_at(options.adaptive, input.size(), i, 1));
  return result;
}

inline Shape pooled_shape(const PoolOptions& options, const Shape& input) {
  const PoolAxes axes = pool_axes(options, input.spatial);
  return {input.batch, input.channels,
          to_extents({axes[0].output, axes[1].output, axes[2].output}, input.rank())};
}

inline Refusal check_pooling(const PoolOptions& options, const Shape& input) {
  if (auto refusal = check_shape("input", input)) return refusal;
  if (options.adaptive.empty()) return window_of(options).check(input, input.channels);
  if (auto refusal = check_pooling(options, input.rank())) return refusal;
  return check_shape("output", pooled_shape(options, input));
}

}  // namespace winopool::detail
