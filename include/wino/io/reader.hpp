// The first load: from a tensor of any type and layout into an f32 patch.
#pragma once

#include <algorithm>
#include <utility>

#include "wino/io/patch.hpp"
#include "winopool/simd/transpose.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

template <Element T, Layout L>
class TensorReader final : public Reader {
 public:
  explicit TensorReader(const View<const T, L>& tensor) : grid_(tensor) {}

  void read(const Region& region, const Patch& patch, const PixelSizes& sizes) const override {
    const Range rows = region.rows_inside(grid_);
    const Range columns = region.columns_inside(grid_);
    if (rows.size() > 0 && columns.size() > 0) {
      const Source source{.data = grid_.at(region.image, region.channels.begin, region.z,
                                           region.y[rows.begin], region.x[columns.begin]),
                          .rows = rows.size(),
                          .row_stride = region.y.step * grid_.stride[1],
                          .columns = columns.size(),
                          .column_stride = region.x.step * grid_.stride[2],
                          .channels = region.channels.size(),
                          .channel_stride = grid_.channel_stride};
      const Patch interior{patch.at(rows.begin, columns.begin), patch.row_stride, patch.pixel_stride};
      if (sizes.data == nullptr) {
        copy<false>(source, interior, sizes);
      } else {
        copy<true>(source, interior,
                   {sizes.channel_weights + region.channels.begin,
                    sizes.data + rows.begin * PixelSizes::row_stride + columns.begin});
      }
    }
    for (Index y = 0; y < region.y.count; ++y) {
      const Range filled = rows.contains(y) ? columns : Range{};
      clear_floats(patch.at(y, 0), filled.begin * patch.pixel_stride);
      clear_floats(patch.at(y, filled.end), (region.x.count - filled.end) * patch.pixel_stride);
    }
  }

  void expect(const Region& region, Lookahead& list) const override { list_memory<L>(grid_, region, list); }

  [[nodiscard]] const Grid<const float>* in_place() const override {
    if constexpr (std::same_as<T, float> && L == nhwc) return &grid_;
    return nullptr;
  }

 private:
  /// The part of a region that lies inside the tensor. Strides are in elements.
  struct Source {
    const T* data;
    Index rows, row_stride;
    Index columns, column_stride;
    Index channels, channel_stride;
  };

  template <bool sized>
  static void copy(Source source, Patch patch, PixelSizes sizes)
    requires(L == nhwc)
  {
    if (!sized && source.column_stride == source.channels && patch.pixel_stride == source.channels)
      source.channels *= std::exchange(source.columns, 1);  // each row is one run
    Square pixels{};
    for (Index y = 0; y < source.rows; ++y) {
      for (Index first = 0; first < source.columns; first += lanes) {
        const Index columns = std::min(source.columns - first, lanes);
        for (Index x = first; x < first + columns; ++x) {
          const T* const from = source.data + y * source.row_stride + x * source.column_stride;
          float* const to = patch.at(y, x);
          Vec size(0);
          cover_with_vectors(source.channels, true, [&](Index c, Index count) WINOPOOL_INLINE {
            const Vec v = load_vec(from + c, count);
            store_vec(to + c, v);
            if constexpr (sized)
              size = larger_size(size, xsimd::abs(v * load_vec(sizes.channel_weights + c)));
          });
          pixels[x - first] = size;
        }
        if constexpr (sized) {
          auto* const row = reinterpret_cast<float*>(sizes.data + y * PixelSizes::row_stride + first);
          const Vec fresh =
              merge_rows(pixels, [](Vec a, Vec b) WINOPOOL_INLINE { return larger_size(a, b); });
          const auto filled =
              xsimd::batch_bool_cast<float>(lane_numbers() < IntVec(static_cast<std::int32_t>(columns)));
          store_vec(row, larger_size(load_vec(row), xsimd::select(filled, fresh, Vec(0))));
        }
      }
    }
  }

  /// Transposes squares of channels by pixels. The last channels go first, as their zeros may spill into
  /// the next pixel.
  template <bool sized>
  static void copy(Source source, const Patch patch, const PixelSizes sizes)
    requires(L == nchw)
  {
    if (!sized && patch.rows_adjoin(source.columns) &&
        source.row_stride == source.columns * source.column_stride)
      source.columns *= std::exchange(source.rows, 1);
    const Index width = std::min(source.columns, lanes);
    for (Index c = (source.channels - 1) / lanes * lanes; c >= 0; c -= lanes) {
      const Index channels = std::min(source.channels - c, lanes);
      Square weights{};
      WINOPOOL_UNROLL
      for (Index i = 0; sized && i < lanes; ++i) weights[i] = Vec(sizes.channel_weights[c + i]);
      for (Index y = 0; y < source.rows; ++y) {
        const T* const from = source.data + c * source.channel_stride + y * source.row_stride;
        float* const to = patch.at(y, 0) + c;
        for (Index next = 0; next < source.columns; next += lanes) {
          const Index x = std::min(next, source.columns - width);  // the last square overlaps the one before
          Square square = load_square(from + x * source.column_stride, source.channel_stride, channels,
                                      source.column_stride, width);
          if constexpr (sized) {
            std::int32_t* const pixels = sizes.data + y * PixelSizes::row_stride + x;
            IntVec size = IntVec::load_unaligned(pixels);
            WINOPOOL_UNROLL
            for (Index i = 0; i < lanes; ++i) size = xsimd::max(size, magnitude_bits(square[i] * weights[i]));
            size.store_unaligned(pixels);
          }
          transpose(square);
          store_square(to + x * patch.pixel_stride, patch.pixel_stride, width, 1, lanes, square);
        }
      }
    }
  }

  Grid<const T> grid_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
