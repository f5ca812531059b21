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
      const Region within{region.image, region.channels, region.z, region.y.slice(rows),
                          region.x.slice(columns)};
      const Patch interior{patch.at(rows.begin, columns.begin), patch.row_stride, patch.pixel_stride};
      if (sizes.data == nullptr) {
        copy<false>(within, interior, sizes);
      } else {
        copy<true>(within, interior,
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
  /// For a region that lies inside the tensor.
  template <bool sized>
  void copy(const Region& region, const Patch patch, PixelSizes sizes) const {
    const Placed<const T> source(grid_, region);
    Index rows = region.y.count;
    Index columns = region.x.count;
    if (!sized && patch.rows_adjoin(columns) && source.rows_adjoin(columns))
      columns *= std::exchange(rows, 1);
    for (Index y = 0; y < rows; ++y, sizes.data += sized ? PixelSizes::row_stride : 0)
      copy_row<sized>(source.row(y), patch.at(y, 0), patch.pixel_stride, region.channels.size(), columns,
                      sizes);
  }

  template <bool sized>
  [[gnu::always_inline]] static void copy_row(const Planes<const T> from, float* to, Index pitch,
                                              Index channels, Index pixels, const PixelSizes sizes)
    requires(L == nhwc)
  {
    if (!sized && from.pixel_step == channels && pitch == channels) channels *= std::exchange(pixels, 1);
    Square largest;
    for (Index first = 0; first < pixels; first += lanes) {
      const Index some = std::min(pixels - first, lanes);
      for (Index x = first; x < first + some; ++x) {
        Vec size(0);
        cover_with_vectors(channels, true, [&](Index c, Index count) WINOPOOL_INLINE {
          const Vec v = load_vec(from.data + x * from.pixel_step + c, count);
          store_vec(to + x * pitch + c, v);
          if constexpr (sized) size = larger_size(size, xsimd::abs(v * load_vec(sizes.channel_weights + c)));
        });
        largest[x - first] = size;
      }
      if constexpr (sized) {
        for (Index x = some; x < lanes; ++x) largest[x] = Vec(0);
        sizes.raise(first,
                    merge_rows(largest, [](Vec a, Vec b) WINOPOOL_INLINE { return larger_size(a, b); }));
      }
    }
  }

  template <bool sized>
  [[gnu::always_inline]] static void copy_row(const Planes<const T> from, float* to, Index pitch,
                                              Index channels, Index pixels, const PixelSizes sizes)
    requires(L == nchw)
  {
    planes_to_pixels(
        from, to, pitch, channels, pixels, [&](const Square& square, const Corner& at) WINOPOOL_INLINE {
          if constexpr (sized) {
            Vec size(0);
            unrolled<lanes>([&](Index i) WINOPOOL_INLINE {
              size = larger_size(size, xsimd::abs(square[i] * sizes.channel_weights[at.channel + i]));
            });
            sizes.raise(at.pixel, size);
          }
        });
  }

  Grid<const T> grid_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
