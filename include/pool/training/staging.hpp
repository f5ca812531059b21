// Copies tiles between tensors and dense channels-last scratch. In argmax and backward, only this knows the
// element type and the layout. Scratch has a vector to spare at its end.
#pragma once

#include "pool/training/plan.hpp"
#include "winopool/simd/transpose.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// The steps that a tile has in scratch.
inline Volume dense_steps(const PoolTile& tile) {
  const Index row = tile.region[2].size() * tile.channels.size();
  return {tile.region[1].size() * row, row, tile.channels.size()};
}

/// Whether two lists of steps place a tile's pixels alike.
inline bool same_steps(const PoolTile& tile, const Volume& a, const Volume& b) {
  for (Index axis = 0; axis < max_rank; ++axis)
    if (tile.region[axis].size() > 1 && a[axis] != b[axis]) return false;
  return true;
}

inline Volume record_strides(const PoolAxes& axes, Index channels) {
  const Index row = axes[2].output * channels;
  return {axes[1].output * row, row, channels};
}

/// Where a tile's image and channels start in the record, in labels.
inline Index record_offset(const TrainingPlan& plan, const PoolTile& tile) {
  return tile.image * plan.axes[0].output * record_strides(plan.axes, plan.shape.channels)[0] +
         tile.channels.begin;
}

/// Calls `copy(offset, i)` for each element i of a tile's scratch, for a tensor whose channels lie `apart`.
template <class Copy>
[[gnu::always_inline]] inline void for_each_element(const PoolTile& tile, const Volume& stride, Index apart,
                                                    const Copy& copy) {
  const Index channels = tile.channels.size();
  for_each_run(tile.region, stride, stride[2], [&](Index offset, Index pixel, Index count) WINOPOOL_INLINE {
    for (Index i = 0; i < count; ++i)
      for (Index c = 0; c < channels; ++c)
        copy(offset + i * stride[2] + c * apart, (pixel + i) * channels + c);
  });
}

/// Copies to scratch if T is const, and otherwise from it.
template <Layout L, class T>
[[gnu::noinline]] void stage(const Grid<T>& tensor, const PoolTile& tile, float* scratch) {
  const Index channels = tile.channels.size();
  T* const first = tensor.at(tile.image, tile.channels.begin, 0, 0, 0);
  const Index plane_step = tensor.channel_stride;
  // NHWC has such a step where lanes run across images. In NCHW, so few pixels would waste a square.
  if (L == nhwc ? plane_step != 1 : tile.size() <= channels * (lanes / 4))
    return for_each_element(tile, tensor.stride, plane_step, [=](Index offset, Index i) WINOPOOL_INLINE {
      if constexpr (std::is_const_v<T>) {
        scratch[i] = static_cast<float>(first[offset]);
      } else {
        first[offset] = static_cast<T>(scratch[i]);
      }
    });
  const auto copy_run = [=](Index offset, Index pixel, Index count) WINOPOOL_INLINE {
    T* const run = first + offset;
    float* const staged = scratch + pixel * channels;
    if constexpr (L == nhwc) {
      for_each_vector(count * channels, [=](Index i, Index some) WINOPOOL_INLINE {
        if constexpr (std::is_const_v<T>) {
          store_vec(staged + i, load_vec(run + i, some));
        } else {
          store_vec(run + i, load_vec(staged + i), some);
        }
      });
    } else if constexpr (std::is_const_v<T>) {
      planes_to_pixels(Planes<T>{run, plane_step}, staged, channels, channels, count);
    } else {
      pixels_to_planes(staged, channels, Planes<T>{run, plane_step}, channels, count);
    }
  };
  for_each_run(tile.region, tensor.stride, L == nhwc ? channels : 1, copy_run);
}

/// Between types of unsigned integer. Compilers vectorise the blocks, and memcpy allows any alignment.
template <class To, class From>
[[gnu::always_inline]] inline void convert_labels(void* __restrict to, const void* __restrict from,
                                                  Index size) {
  const auto convert = [=](Index i) WINOPOOL_INLINE {
    From wide;
    std::memcpy(&wide, static_cast<const std::byte*>(from) + to_size(i) * sizeof(From), sizeof(From));
    const auto label = static_cast<To>(wide);
    std::memcpy(static_cast<std::byte*>(to) + to_size(i) * sizeof(To), &label, sizeof(To));
  };
  Index done = 0;
  for (; done + strip <= size; done += strip)
    for (Index i = 0; i < strip; ++i) convert(done + i);
  for (; done < size; ++done) convert(done);
}

template <class Label, class Byte>
[[gnu::noinline]] void stage_labels_as(const TrainingPlan& plan, Byte* record, const PoolTile& tile,
                                       std::int32_t* scratch) {
  const Index channels = tile.channels.size();
  const auto convert = [=](Index offset, Index i, Index count) WINOPOOL_INLINE {
    Byte* const stored = record + to_size(offset) * sizeof(Label);
    if constexpr (std::is_const_v<Byte>) {
      convert_labels<std::uint32_t, Label>(scratch + i, stored, count);
    } else {
      convert_labels<Label, std::uint32_t>(stored, scratch + i, count);
    }
  };
  const Volume stride =
      record_strides(plan.axes, plan.across_images ? plan.shape.batch : plan.shape.channels);
  if (plan.across_images) {
    const Index apart = plan.axes[0].output * stride[0];
    const Index first = tile.image + tile.channels.begin * apart;
    return for_each_element(tile, stride, apart,
                            [=](Index offset, Index i) WINOPOOL_INLINE { convert(first + offset, i, 1); });
  }
  const Index first = record_offset(plan, tile);
  for_each_run(tile.region, stride, channels, [=](Index offset, Index pixel, Index count) WINOPOOL_INLINE {
    convert(first + offset, pixel * channels, count * channels);
  });
}

/// Copies part of an argmax record to scratch if it is const, and otherwise from it.
template <class Byte>
void stage_labels(const TrainingPlan& plan, Byte* record, const PoolTile& tile, std::int32_t* scratch) {
  const Index bytes = label_bytes(plan.axes);
  if (bytes == 1) return stage_labels_as<std::uint8_t>(plan, record, tile, scratch);
  if (bytes == 2) return stage_labels_as<std::uint16_t>(plan, record, tile, scratch);
  stage_labels_as<std::uint32_t>(plan, record, tile, scratch);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
