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
      : grid_(Grid<const T>(tensor).squeezed(prologue.job.dropped_axes)), prologue_(prologue) {}

  void read(const Region& region, const Patch& patch, const PixelSizes& sizes) const override {
    const Axes& axes = prologue_.job.axes;
    const PaddingMode mode = prologue_.job.layer.padding_mode;
    const Range rows =
        filled_slots({region.z}, axes[0], mode).size() > 0 ? filled_slots(region.y, axes[1], mode) : Range{};
    const Range columns = filled_slots(region.x, axes[2], mode);
    const bool padded = rows.size() < region.y.count || columns.size() < region.x.count;
    if (padded && patch.is_planar()) clear_planes(region, patch);
    // Where a row's last pixel may spill into the next row, the margins cannot be copied a column at a time.
    const bool row_by_row = mode != PaddingMode::zeros && !patch.is_planar() &&
                            patch.pixel_stride < round_up(region.channels.size(), lanes);
    for_each_stretch(region.y, rows, axes[1], mode, [&](Index top, const Steps& ys) {
      for (Index y = 0; y < ys.count; y += row_by_row ? 1 : ys.count)
        for_each_stretch(region.x, columns, axes[2], mode, [&](Index left, const Steps& xs) {
          copy({region.image, region.channels, source_of(region.z, axes[0], mode),
                row_by_row ? ys.slice({y, y + 1}) : ys, xs},
               patch.from(top + y, left), sizes.at(region.channels.begin, top + y, left));
        });
    });
    if (padded && !patch.is_planar()) clear_margins(region, rows, columns, patch);
  }

  void expect(const Region& region, Lookahead& list) const override { list_memory<L>(grid_, region, list); }

  [[nodiscard]] const Grid<const float>* in_place() const override {
    if constexpr (std::same_as<T, float> && L == nhwc) return prologue_.empty() ? &grid_ : nullptr;
    return nullptr;
  }

  [[nodiscard]] bool is_plain() const override { return prologue_.empty(); }

  [[nodiscard]] std::optional<Grid<const float>> in_pairs() const override {
    if constexpr (sizeof(T) == 2 && L == nhwc) return as_pairs<const float>(grid_);
    return {};
  }

 private:
  static void clear_margins(const Region& region, Range rows, Range columns, const Patch& patch) {
    for (Index y = 0; y < region.y.count; ++y) {
      const Range filled = rows.contains(y) ? columns : Range{};
      for (const Range margin : {Range{0, filled.begin}, Range{filled.end, region.x.count}}) {
        if (!patch.exact) clear_floats(patch.at(y, margin.begin), margin.size() * patch.pixel_stride);
        for (Index x = margin.begin; patch.exact && x < margin.end; ++x)
          clear_floats(patch.at(y, x), region.channels.size());
      }
    }
  }

  static void clear_planes(const Region& region, const Patch& patch) {
    const Index rows = patch.rows_adjoin(region.x.count) ? 1 : region.y.count;
    for (Index c = 0; c < region.channels.size(); ++c)
      for (Index y = 0; y < rows; ++y)
        clear_floats(patch.from(y, 0, c).data, region.y.count / rows * region.x.count);
  }

  /// For a region that lies inside the tensor.
  void copy(const Region& region, const Patch& patch, const PixelSizes& sizes) const {
    const Placed<const T> source(grid_, region);
    Extent3d extent{region.y.count, region.x.count, region.channels.size()};
    if (sizes.data == nullptr && patch.rows_adjoin(extent.columns) && source.rows_adjoin(extent.columns))
      extent.columns *= std::exchange(extent.rows, 1);
    if (patch.is_planar()) {
      if (prologue_.empty()) return copy_planes(source, patch, extent, NoPrologue{});
      copy_planes(source, patch, extent, prologue_.part(region.image, region.channels.begin));
    } else if constexpr (L == nhwc) {
      const bool pixels_adjoin =
          sizes.data == nullptr && source.step[3] == extent.channels && patch.pixel_stride == extent.channels;
      if (pixels_adjoin && prologue_.is_uniform()) extent.channels *= std::exchange(extent.columns, 1);
      if (!prologue_.empty()) return operate(source, patch, extent, region, sizes);
      (sizes.data != nullptr ? copy_pixels<true, T, NoPrologue>
                             : copy_pixels<false, T, NoPrologue>)(source, patch, extent, sizes, {});
    } else {
      const bool short_rows = extent.columns < lanes && extent.rows > 1 &&
                              (extent.columns == 1 || source.rows_adjoin(extent.columns));
      if (short_rows && patch.pixel_stride >= round_up(extent.channels, lanes))
        return copy_short_rows(source, patch, extent, region, sizes);
      for (Index y = 0; y < extent.rows; ++y)
        transpose_row(source.row(y), patch.at(y, 0), patch.pixel_stride, extent.channels, extent.columns,
                      prologue_.empty() ? sizes.at(0, y, 0) : PixelSizes{});
      if (!prologue_.empty())
        operate(Placed<const float>(patch.data, 1, {0, 0, patch.row_stride, patch.pixel_stride}),
                {patch.data, patch.row_stride, patch.pixel_stride, true}, extent, region, sizes);
    }
  }

  /// Rows that would not fill a square are transposed as one, and then put in their places.
  [[gnu::noinline]] void copy_short_rows(const Placed<const T>& source, const Patch& patch,
                                         const Extent3d& extent, Region region, const PixelSizes& sizes) const
    requires(L == nchw)
  {
    constexpr Index side = 64;
    alignas(cache_line) Array<float, side * side> pixels;
    const Index step = source.step[extent.columns == 1 ? 2 : 3];
    for (Index c = 0; c < extent.channels; c += side, region.channels.begin += side) {
      for (Index y = 0, rows = side / extent.columns; y < extent.rows; y += rows) {
        const Extent3d part{std::min(rows, extent.rows - y), extent.columns,
                            std::min(side, extent.channels - c)};
        transpose_row(
            {source.data + (c * source.channel_step + y * source.step[2]), source.channel_step, step},
            pixels.begin(), side, part.channels, part.rows * part.columns, {});
        operate(Placed<const float>(pixels.begin(), 1, {0, 0, part.columns * side, side}),
                patch.from(y, 0, c), part, region, sizes.at(c, y, 0));
      }
    }
  }

  template <Element U>
  void operate(const Placed<const U>& source, const Patch& patch, const Extent3d& extent,
               const Region& region, const PixelSizes& sizes) const {
    const auto function =
        sizes.data != nullptr ? copy_pixels<true, U, Prologue::Part> : copy_pixels<false, U, Prologue::Part>;
    function(source, patch, extent, sizes, prologue_.part(region.image, region.channels.begin));
  }

  [[gnu::noinline]] static void transpose_row(const Planes<const T> from, float* to, Index pitch,
                                              Index channels, Index pixels, const PixelSizes sizes)
    requires(L == nchw)
  {
    const auto size_pixels = [&](const Square& square, const Corner& at) WINOPOOL_INLINE {
      if (sizes.data == nullptr) return;
      Vec size(0);
      unrolled<lanes>([&](Index i) WINOPOOL_INLINE {
        size = larger_size(size, xsimd::abs(square[i] * sizes.channel_weights[at.channel + i]));
      });
      sizes.raise(at.pixel, size);
    };
    planes_to_pixels(from, to, pitch, channels, pixels, size_pixels);
  }

  Grid<const T> grid_;
  Prologue prologue_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
