// The first load: from a tensor of any type and layout into an f32 patch.
#pragma once

#include <utility>

#include "wino/io/padding.hpp"
#include "wino/io/prologue.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

template <Element T, Layout L>
class TensorReader final : public Reader {
 public:
  TensorReader(const View<const T, L>& tensor, const Prologue& prologue)
      : grid_(tensor), prologue_(prologue) {}

  void read(const Region& region, const Patch& patch, const PixelSizes& sizes) const override {
    const Axes& axes = prologue_.job.axes;
    const PaddingMode mode = prologue_.job.layer.padding_mode;
    const Range rows =
        filled_slots({region.z}, axes[0], mode).size() > 0 ? filled_slots(region.y, axes[1], mode) : Range{};
    const Range columns = filled_slots(region.x, axes[2], mode);
    // Where a row's last pixel may spill into the next row, the margins cannot be copied a column at a time.
    const bool row_by_row =
        mode != PaddingMode::zeros && patch.pixel_stride < round_up(region.channels.size(), lanes);
    for_each_stretch(region.y, rows, axes[1], mode, [&](Index top, const Steps& ys) {
      for (Index y = 0; y < ys.count; y += row_by_row ? 1 : ys.count)
        for_each_stretch(region.x, columns, axes[2], mode, [&](Index left, const Steps& xs) {
          copy({region.image, region.channels, source_of(region.z, axes[0], mode),
                row_by_row ? ys.slice({y, y + 1}) : ys, xs},
               {patch.at(top + y, left), patch.row_stride, patch.pixel_stride, patch.exact},
               sizes.at(region.channels.begin, top + y, left));
        });
    });
    for (Index y = 0; y < region.y.count; ++y) {
      const Range filled = rows.contains(y) ? columns : Range{};
      for (const Range margin : {Range{0, filled.begin}, Range{filled.end, region.x.count}}) {
        if (!patch.exact) clear_floats(patch.at(y, margin.begin), margin.size() * patch.pixel_stride);
        for (Index x = margin.begin; patch.exact && x < margin.end; ++x)
          clear_floats(patch.at(y, x), region.channels.size());
      }
    }
  }

  void expect(const Region& region, Lookahead& list) const override { list_memory<L>(grid_, region, list); }

  [[nodiscard]] const Grid<const float>* in_place() const override {
    if constexpr (std::same_as<T, float> && L == nhwc) return prologue_.empty() ? &grid_ : nullptr;
    return nullptr;
  }

 private:
  /// For a region that lies inside the tensor.
  void copy(const Region& region, const Patch& patch, const PixelSizes& sizes) const {
    const Placed<const T> source(grid_, region);
    const Index channels = region.channels.size();
    Index rows = region.y.count;
    Index columns = region.x.count;
    if (sizes.data == nullptr && patch.rows_adjoin(columns) && source.rows_adjoin(columns))
      columns *= std::exchange(rows, 1);
    // The lanes of NCHW run down a lone column, and its pixels are sized afterwards.
    const bool upright =
        L == nchw && columns == 1 && rows > 1 && patch.pixel_stride >= round_up(channels, lanes);
    if (upright)
      transpose_row({source.data, source.channel_step, source.step[2]}, patch.data, patch.row_stride,
                    channels, rows, {});
    for (Index y = 0; y < rows; ++y) {
      const PixelSizes own = sizes.at(0, y, 0);
      if (prologue_.empty() && !upright) {
        copy_row(source.row(y), patch.at(y, 0), patch.pixel_stride, channels, columns, own, patch.exact);
      } else if constexpr (L == nhwc) {
        operate(source.row(y), patch.at(y, 0), patch.pixel_stride, region, columns, own, patch.exact);
      } else {
        if (!upright)
          copy_row(source.row(y), patch.at(y, 0), patch.pixel_stride, channels, columns, {}, false);
        operate(Planes<const float>{patch.at(y, 0), 1, patch.pixel_stride}, patch.at(y, 0),
                patch.pixel_stride, region, columns, own, true);
      }
    }
  }

  template <Element U>
  void operate(const Planes<const U>& from, float* to, Index pitch, const Region& region, Index pixels,
               const PixelSizes& sizes, bool exact) const {
    (sizes.data != nullptr
         ? copy_pixels<true, U, Prologue::Part>
         : copy_pixels<false, U, Prologue::Part>)(from, to, pitch, region.channels.size(), pixels, sizes,
                                                  prologue_.part(region.image, region.channels.begin), exact);
  }

  static void copy_row(const Planes<const T>& from, float* to, Index pitch, Index channels, Index pixels,
                       const PixelSizes& sizes, bool exact) {
    if constexpr (L == nchw) {
      transpose_row(from, to, pitch, channels, pixels, sizes);
    } else if (sizes.data != nullptr) {
      copy_pixels<true>(from, to, pitch, channels, pixels, sizes, NoPrologue{}, exact);
    } else {
      if (from.pixel_step == channels && pitch == channels) channels *= std::exchange(pixels, 1);
      copy_pixels<false>(from, to, pitch, channels, pixels, sizes, NoPrologue{}, exact);
    }
  }

  [[gnu::noinline]] static void transpose_row(const Planes<const T> from, float* to, Index pitch,
                                              Index channels, Index pixels, const PixelSizes sizes) {
    if constexpr (L == nchw)
      planes_to_pixels(
          from, to, pitch, channels, pixels, [&](const Square& square, const Corner& at) WINOPOOL_INLINE {
            if (sizes.data == nullptr) return;
            Vec size(0);
            unrolled<lanes>([&](Index i) WINOPOOL_INLINE {
              size = larger_size(size, xsimd::abs(square[i] * sizes.channel_weights[at.channel + i]));
            });
            sizes.raise(at.pixel, size);
          });
  }

  Grid<const T> grid_;
  Prologue prologue_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
