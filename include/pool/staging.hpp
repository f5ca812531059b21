// Copies tiles between tensors and dense channels-last scratch. In argmax and backward, only this knows the
// element type and the layout. Scratch has a vector to spare at its end.
#pragma once

#include "pool/training_plan.hpp"
#include "winopool/simd/transpose.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::training {

inline Index offset_of(const Region& region, const Volume& stride) {
  return region[0].begin * stride[0] + region[1].begin * stride[1] + region[2].begin * stride[2];
}

/// Whether a tile of a channels-last tensor has the steps that it would have in scratch.
inline bool is_dense(const Tile& tile, const Volume& stride) {
  Index step = tile.channels.size();
  for (Index axis = max_rank - 1; axis >= 0; step *= tile.region[axis--].size())
    if (tile.region[axis].size() > 1 && stride[axis] != step) return false;
  return true;
}

inline Volume record_strides(const Plan& plan) {
  const Index row = plan.axes[2].output * plan.shape.channels;
  return {plan.axes[1].output * row, row, plan.shape.channels};
}

/// Where a tile's image and channels start in the record, in labels.
inline Index record_offset(const Plan& plan, const Tile& tile) {
  return tile.image * plan.axes[0].output * record_strides(plan)[0] + tile.channels.begin;
}

/// Calls `body(offset, pixel, count)` for each run of a region's pixels that lie `unit` apart in a tensor.
/// `offset` is in the tensor, and `pixel` counts from the start of the region.
template <class Body>
[[gnu::always_inline]] inline void for_each_run(const Region& region, const Volume& stride, Index unit,
                                                const Body& body) {
  Volume runs{region[0].size(), region[1].size(), region[2].size()};
  Index count = 1;
  for (Index axis = max_rank - 1; axis >= 0 && stride[axis] == count * unit; --axis)
    count *= std::exchange(runs[axis], 1);
  if (count == 0) return;
  const Index origin = offset_of(region, stride);
  Index pixel = 0;
  for (Index z = 0; z < runs[0]; ++z)
    for (Index y = 0; y < runs[1]; ++y)
      for (Index x = 0; x < runs[2]; ++x, pixel += count)
        body(origin + z * stride[0] + y * stride[1] + x * stride[2], pixel, count);
}

/// Copies `count` pixels of up to `lanes` planes.
template <class T>
[[gnu::always_inline]] inline void transpose_square(T* planes, Index plane_step, Index channels,
                                                    float* pixels, Index pixel_step, Index count) {
  constexpr bool in = std::is_const_v<T>;
  Square square = in ? load_square<std::remove_const_t<T>>(planes, plane_step, channels, 1, count)
                     : load_square(pixels, pixel_step, count, 1, lanes);
  transpose(square);
  if constexpr (in) {
    store_square(pixels, pixel_step, count, 1, lanes, square);
  } else {
    store_square(planes, plane_step, channels, 1, count, square);
  }
}

/// Copies to scratch if T is const, and otherwise from it.
template <Layout L, class T>
[[gnu::noinline]] void stage(const Grid<T>& tensor, const Tile& tile, float* scratch) {
  const Index channels = tile.channels.size();
  T* const first = tensor.at(tile.image, tile.channels.begin, 0, 0, 0);
  if constexpr (L == nhwc) {
    for_each_run(tile.region, tensor.stride, channels,
                 [=](Index offset, Index pixel, Index count) WINOPOOL_INLINE {
                   float* const staged = scratch + pixel * channels;
                   for_each_vector(count * channels, [=](Index i, Index some) WINOPOOL_INLINE {
                     if constexpr (std::is_const_v<T>) {
                       store_vec(staged + i, load_vec(first + offset + i, some));
                     } else {
                       store_vec(first + offset + i, load_vec(staged + i), some);
                     }
                   });
                 });
  } else {
    const Index plane_step = tensor.channel_stride;
    // The last channels go first, since a partial vector of them spills into the next pixel.
    for (Index c = (channels - 1) / lanes * lanes; c >= 0; c -= lanes)
      for_each_run(
          tile.region, tensor.stride, 1, [=](Index offset, Index pixel, Index count) WINOPOOL_INLINE {
            cover_with_vectors(count, true, [=](Index i, Index some) WINOPOOL_INLINE {
              transpose_square(first + c * plane_step + offset + i, plane_step, std::min(lanes, channels - c),
                               scratch + (pixel + i) * channels + c, channels, some);
            });
          });
  }
}

/// Whether a vector of one-byte labels is as quick to load as one that has been staged.
inline constexpr bool reads_record = isa.name == "AVX2" || isa.name == "AVX-512";

[[gnu::always_inline]] inline IntVec widen_labels(const std::uint8_t* from) {
#if defined(WINOPOOL_AVX512)
  return _mm512_maskz_cvtepu8_epi32(first_lanes(lanes),
                                    _mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#elif defined(WINOPOOL_AVX2)
  return _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)));
#else
  Array<std::int32_t, lanes> wide;
  std::copy_n(from, lanes, wide.begin());
  return IntVec::load_unaligned(wide.begin());
#endif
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
[[gnu::noinline]] void stage_labels_as(const Plan& plan, Byte* record, const Tile& tile,
                                       std::int32_t* scratch) {
  const Index channels = tile.channels.size();
  const Index first = record_offset(plan, tile);
  for_each_run(tile.region, record_strides(plan), channels,
               [=](Index offset, Index pixel, Index count) WINOPOOL_INLINE {
                 Byte* const stored = record + to_size(first + offset) * sizeof(Label);
                 if constexpr (std::is_const_v<Byte>) {
                   convert_labels<std::uint32_t, Label>(scratch + pixel * channels, stored, count * channels);
                 } else {
                   convert_labels<Label, std::uint32_t>(stored, scratch + pixel * channels, count * channels);
                 }
               });
}

/// Copies part of an argmax record to scratch if it is const, and otherwise from it.
template <class Byte>
void stage_labels(const Plan& plan, Byte* record, const Tile& tile, std::int32_t* scratch) {
  const Index bytes = label_bytes(plan.axes);
  if (bytes == 1) return stage_labels_as<std::uint8_t>(plan, record, tile, scratch);
  if (bytes == 2) return stage_labels_as<std::uint16_t>(plan, record, tile, scratch);
  stage_labels_as<std::uint32_t>(plan, record, tile, scratch);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::training
