// The record of which element won each window of a max pooling. Nothing here depends on the device.
//
// Along an axis, input i has the label (i / dilation) mod kernel. The taps of any one window all have
// different labels, so a label places the winner within its window, and yet it belongs to the input alone:
// backward finds the windows that an input won by comparing their records with one number. A pixel's label
// has those of its axes as digits. The record holds one for each output, channels last in either layout.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>

#include "pool/common/geometry.hpp"
#include "winopool/detail/memory.hpp"
#include "winopool/detail/sharing.hpp"
#include "winopool/view.hpp"

namespace winopool {

namespace detail {

inline Index label_count(const PoolAxis& axis) {
  return std::min(axis.kernel, ceil_div(axis.input, axis.dilation));
}

/// The place value of an axis's digit. For axis -1, that is the number of labels.
inline Index label_unit(const PoolAxes& axes, Index axis) {
  Index unit = 1;
  while (++axis < max_rank) unit = capped_product(unit, label_count(axes[axis]));
  return unit;
}

inline Index label_bytes(const PoolAxes& axes) {
  const Index labels = label_unit(axes, -1);
  return labels <= 1 << 8 ? 1 : labels <= 1 << 16 ? 2 : 4;
}

}  // namespace detail

/// Made for one input shape and one set of windows, and good for any element type and layout. Forward fills
/// it, and may fill it again.
class Argmax {
 public:
  Argmax() = default;
  /// Borrows `memory`, which may have any alignment and keeps its contents. Allocates if that is left out.
  Argmax(const PoolOptions& options, const Shape& input, std::span<std::byte> memory = {})
      : input_(input), borrowed_(memory.data()) {
    detail::require(check(options, input, memory));
    size_ = bytes(options, input);
    axes_ = detail::pool_axes(options, input.spatial);
    if (borrowed_ == nullptr) owned_ = detail::Buffer(static_cast<Index>(size_));
  }

  /// Why the constructor would throw, if it would.
  [[nodiscard]] static Refusal check(const PoolOptions& options, const Shape& input,
                                     std::span<const std::byte> memory = {}) {
    if (auto refusal = detail::check_pooling(options, input)) return refusal;
    if (options.kind != PoolKind::max)
      return detail::concat("argmax is for max pooling, but kind is ", options.kind.value);
    if (detail::label_unit(detail::pool_axes(options, input.spatial), -1) > INT32_MAX)
      return "argmax takes windows of fewer than 2^31 elements";
    if (memory.data() == nullptr || memory.size() >= bytes(options, input)) return {};
    return detail::concat("argmax has ", memory.size(), " bytes, but needs ", bytes(options, input));
  }

  /// For each output, one byte if a window has 256 elements at most, two up to 65,536, and otherwise four.
  [[nodiscard]] static std::size_t bytes(const PoolOptions& options, const Shape& input) {
    detail::require(check(options, input));
    return detail::to_size(detail::pooled_shape(options, input).size() *
                           detail::label_bytes(detail::pool_axes(options, input.spatial)));
  }

  /// Why a pooling with these options and this input would refuse the record.
  [[nodiscard]] Refusal check_use(const PoolOptions& options, const Shape& input) const {
    if (data() == nullptr) return "argmax is empty: make it from the options and the input's shape";
    if (auto refusal = check(options, input)) return refusal;
    if (input != input_)
      return detail::concat("argmax was made for an input of ", input_, ", but this one is ", input);
    const detail::PoolAxes axes = detail::pool_axes(options, input.spatial);
    for (Index i = 0; i < max_rank; ++i)
      if (!(axes[i] == axes_[i]) || axes[i].uneven != axes_[i].uneven)
        return detail::concat("argmax was made for ", describe(axes_[i]), " along axis ",
                              i - (max_rank - input.rank()), ", but this pooling has ", describe(axes[i]));
    return {};
  }

  [[nodiscard]] const Shape& input_shape() const { return input_; }
  [[nodiscard]] std::span<std::byte> memory() { return {data(), data() != nullptr ? size_ : 0}; }
  [[nodiscard]] std::span<const std::byte> memory() const { return {data(), data() != nullptr ? size_ : 0}; }

 private:
  [[nodiscard]] std::byte* data() const { return borrowed_ != nullptr ? borrowed_ : owned_.data(); }

  static std::string describe(const detail::PoolAxis& axis) {
    if (axis.uneven) return detail::concat(axis.output, " adaptive windows");
    return detail::concat(axis.output, " windows (kernel ", axis.kernel, ", stride ", axis.stride,
                          ", dilation ", axis.dilation, ", padding ", axis.before, " and ", axis.after, ")");
  }

  Shape input_;
  detail::PoolAxes axes_{};
  std::size_t size_ = 0;
  std::byte* borrowed_ = nullptr;
  detail::Buffer owned_;
};

namespace detail {

/// Writes each winner's flat position within its channel, or -1 for a window with no element.
template <Layout L>
void expand(const PoolAxes& axes, const std::byte* record, const View<std::int64_t, L>& indices) {
  const Grid<std::int64_t> to(indices);
  const Index bytes = label_bytes(axes);
  const Volume counts{label_count(axes[0]), label_count(axes[1]), label_count(axes[2])};
  const Index channels = indices.shape().channels;
  // With more channels than labels, each label's position is found once for a pixel.
  const Index listed = bytes == 1 && label_unit(axes, -1) < channels ? label_unit(axes, -1) : 0;
  Array<std::int64_t, 256> positions{};
  const auto expand_pixel = [&](std::int64_t* pixel, const Array<Reach, max_rank>& window) {
    const bool empty = window[0].count == 0 || window[1].count == 0 || window[2].count == 0;
    Volume first_label;
    for (Index i = 0; i < max_rank; ++i) first_label[i] = window[i].first / axes[i].dilation % counts[i];
    const auto position = [&](Index label) {
      Digits digits(label);
      Index flat = 0;
      for (Index i = max_rank - 1, unit = 1; i >= 0; unit *= axes[i--].input) {
        const Index tap = digits.next(counts[i]) - first_label[i];
        flat += (window[i].first + (tap < 0 ? tap + counts[i] : tap) * axes[i].dilation) * unit;
      }
      return empty ? -1 : flat;
    };
    for (Index label = 0; label < listed; ++label) positions[label] = position(label);
    const std::byte* next = std::exchange(record, record + channels * bytes);
    const Index step = to.channel_stride;
    for (Index c = 0; c < channels && listed > 0; ++c)
      pixel[c * step] = positions[std::to_integer<Index>(next[c])];
    for (Index c = 0; c < channels && listed == 0; ++c) {
      Index label = 0;
      for (Index i = 0; i < bytes; ++i) label |= std::to_integer<Index>(*next++) << (8 * i);
      pixel[c * step] = position(label);
    }
  };
  for (Index image = 0; image < indices.shape().batch; ++image)
    for (Index z = 0; z < axes[0].output; ++z)
      for (Index y = 0; y < axes[1].output; ++y)
        for (Index x = 0; x < axes[2].output; ++x)
          expand_pixel(to.at(image, 0, z, y, x), {axes[0].reach(z), axes[1].reach(y), axes[2].reach(x)});
}

}  // namespace detail
}  // namespace winopool
