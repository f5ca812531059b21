// Direct convolution of one box in 16-bit arithmetic. Each window is packed into a row, and its sizes checked
// on the way. Sums that could be wrong are marked as NaN, and made again in f32.
#pragma once

#include "wino/direct/box.hpp"
#include "wino/gemm/narrow.hpp"
#include "wino/io/mending.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

struct NarrowScratch {
  DirectScratch wide;
  OffsetList windows;
  OffsetList taps;
  OffsetList rows;
  OffsetList output_rows;
  Index row_words;
  Index* unsafe;    ///< the numbers of such rows
  float* gathered;  ///< two windows that do not lie in one run
  float* packed;
  float* sums;

  NarrowScratch(const Job& job, const Box& box, Index groups, Arena& arena)
      : wide(job, box, groups, arena),
        windows(outputs_in(box), arena),
        taps(job.layer.taps(), arena),
        rows(outputs_in(box), arena),
        output_rows(outputs_in(box), arena),
        row_words(packed_words(job)),
        unsafe(arena.take<Index>(outputs_in(box) + 1)),
        gathered(arena.take<float>(2 * (row_words + lanes))),
        packed(arena.take<float>((outputs_in(box) + 1) * spread(row_words))),
        sums(arena.take<float>((outputs_in(box) + 1) * slice_width + lanes)) {
    if (gathered != nullptr) clear_floats(gathered, 2 * (row_words + lanes));
  }
};

template <class Arithmetic>
class NarrowBox {
 public:
  /// For one group.
  NarrowBox(const Job& job, const Reader& reader, NarrowScratch& scratch, const Box& box, Range group)
      : job_(job), reader_(reader), scratch_(scratch), box_(box), group_(group) {
    const Range channels = job.layer.input_channels(group);
    const auto pairs =
        job.layer.inputs % 2 == 0 && !needs_padding(job.axes, box) ? reader.in_pairs() : std::nullopt;
    if (pairs) {
      pack<true>(inputs_in_place(job.axes, *pairs, box, {channels.begin / 2, channels.end / 2}));
    } else {
      pack<false>(stage_inputs(job.axes, reader, {&box, 1}, box, channels, scratch.wide.pixels));
    }
  }

  /// Some of the group's outputs, starting on a panel.
  void compute(Range outputs, const Writer& writer, Stopwatch& stopwatch, const Lookahead& list) const {
    const Weights& weights = job_.weights;
    const Index count = outputs_in(box_);
    Product product{.weights = reinterpret_cast<const float*>(weights.direct_matrix<Element>(group_.begin)),
                    .panels = {weights.direct_panels.depth / 2, weights.direct_panels.columns},
                    .columns = {},
                    .results = scratch_.sums,
                    .terms = Arithmetic::terms};
    product.left = {scratch_.packed,
                    scratch_.rows.list({1, 1, 1, ceil_div(count, pixels)},
                                       {0, 0, 0, pixels * spread(scratch_.row_words)}),
                    one_run, product.panels.depth};
    if (stopwatch.counts() && outputs.begin == 0) stopwatch.count(&PhaseTimes::narrow_boxes, 1);
    const Index slices = ceil_div(outputs.size(), slice_width);
    std::optional<DirectBox> wide;
    for (Index i = 0; i < slices; ++i) {
      const Range slice{outputs.begin + i * slice_width,
                        std::min(outputs.begin + (i + 1) * slice_width, outputs.end)};
      const BoxSums sums{box_, job_.layer.output_channels(group_, slice), scratch_.sums,
                         round_up(slice.size(), lanes)};
      product.columns = slice;
      product.result_stride = sums.stride;
      product.lookahead = list.part(slices, i);
      if (i + 1 == slices) product.next_weights = product.weights + product.panels.offset(outputs.begin);
      if (stores_from_registers(product, writer, sums.channels)) {
        stopwatch.lap(&PhaseTimes::gemm);
        continue;
      }
      multiply<Arithmetic>(product);
      const bool finite = !is_f16 || scale_rows(sums.data, count, sums.stride, slice.size(),
                                                weights.narrow.scales + sums.channels.begin);
      stopwatch.lap(&PhaseTimes::gemm);
      if (finite && unsafe_ == 0) {
        write_boxes(writer, {&box_, 1}, sums.channels, sums.data, sums.stride);
        stopwatch.lap(&PhaseTimes::output);
        continue;
      }
      for (const Index row : std::span(scratch_.unsafe, to_size(unsafe_)))
        std::fill_n(sums.data + row * sums.stride, slice.size(), std::numeric_limits<float>::quiet_NaN());
      if (!wide) wide.emplace(job_, reader_, scratch_.wide, box_, group_);
      wide->compute(slice, MendingWriter(writer, sums), stopwatch);
    }
  }

 private:
  using Element = typename Arithmetic::Element;
  static constexpr Index pixels = Arithmetic::pixels;
  static constexpr bool is_f16 = std::same_as<Element, f16>;

  /// Short sums need never leave f16. Returns whether it stored them, and they were all finite.
  bool stores_from_registers(Product product, const Writer& writer, Range channels) const {
    if (!is_f16 || !packets_are_vectors || unsafe_ > 0 || product.panels.depth > product.terms ||
        channels.size() % (2 * lanes) != 0)
      return false;
    const auto place = place_in_pairs(writer, job_.weights.narrow, box_, channels);
    if (!place) return false;
    Vec probe(0);
    const Destination destination{place->epilogue,
                                  place->bias,
                                  place->slopes,
                                  place->output.data,
                                  scratch_.output_rows.list(counts_of(box_), place->output.step).data(),
                                  nullptr,
                                  nullptr,
                                  &probe};
    product.destination = &destination;
    multiply<Arithmetic>(product);
    return found_nothing(probe);
  }

  /// The inputs are words of two channels, or else f32.
  template <bool in_pairs>
  void pack(const BoxInputs& inputs) {
    const std::span<const Index> windows = scratch_.windows.list(counts_of(box_), inputs.output_step);
    // A kernel row whose taps adjoin is one run.
    const Index inner =
        inputs.tap_step[2] * (in_pairs ? 2 : 1) == job_.layer.inputs ? job_.axes[2].kernel : 1;
    const std::span<const Index> taps =
        scratch_.taps.list({1, job_.axes[0].kernel, job_.axes[1].kernel, job_.axes[2].kernel / inner},
                           {0, inputs.tap_step[0], inputs.tap_step[1], inputs.tap_step[2]});
    const Index channels = inner * job_.layer.inputs;
    const Index words = scratch_.row_words;
    const bool one_whole_run = in_pairs && taps.size() == 1 && channels == 2 * words;
    const NarrowWeights limits = job_.weights.narrow;
    float* to = scratch_.packed;
    for (Index first = 0; first < std::ssize(windows); first += pixels, to += pixels * spread(words)) {
      Array<const float*, pixels> from;
      unrolled<pixels>([&](Index i) WINOPOOL_INLINE {
        from[i] = inputs.data + inputs.first + windows.data()[first + i];  // the list repeats its last
        if (!one_whole_run)
          from[i] = gather<in_pairs>(from[i], taps, channels, scratch_.gathered + i * (words + lanes));
      });
      const Array<RowSizes, pixels> sizes = pack_rows(from, words, to);
      unrolled<pixels>([&](Index i) WINOPOOL_INLINE {
        if (!Arithmetic::is_safe(sizes[i], limits)) scratch_.unsafe[unsafe_++] = first + i;
      });
    }
  }

  template <bool in_pairs>
  [[gnu::always_inline]] static const float* gather(const float* window, std::span<const Index> taps,
                                                    Index channels, float* to) {
    auto* const elements = reinterpret_cast<Element*>(to);
    Index done = 0;
    for (const Index tap : taps) {
      if constexpr (in_pairs) {
        cover_with_vectors(channels / 2, true, [&](Index c, Index count) WINOPOOL_INLINE {
          store_vec(to + done / 2 + c, load_vec(window + tap + c, count), count);
        });
      } else {  // a copy has room for whole vectors to overrun
        for (Index c = 0; c < channels; c += lanes)
          store_vec<Known::exact>(elements + done + c, load_vec(window + tap + c));
      }
      done += channels;
    }
    if constexpr (!in_pairs) store_vec<Known::exact>(elements + done, Vec(0));
    return to;
  }

  /// Two rows take turns, by four terms.
  [[gnu::always_inline]] static Array<RowSizes, pixels> pack_rows(const Array<const float*, pixels>& from,
                                                                  Index words, float* to) {
    Array<RowSizes, pixels> sizes;
#pragma GCC unroll 2
    for (Index i = 0; i < words; i += lanes, to += pixels * lanes) {
      Array<xsimd::batch<std::uint64_t, Architecture>, pixels> fours;
      unrolled<pixels>([&](Index j) WINOPOOL_INLINE {
        std::memcpy(&fours[j].data, from[j] + i, sizeof(Vec));
        sizes[j].see(xsimd::bitwise_cast<std::uint16_t>(fours[j]));
      });
      if constexpr (pixels == 2)
        fours = {xsimd::zip_lo(fours[0], fours[1]), xsimd::zip_hi(fours[0], fours[1])};
      unrolled<pixels>(
          [&](Index j) WINOPOOL_INLINE { store_vec(to + j * lanes, xsimd::bitwise_cast<float>(fours[j])); });
    }
    return sizes;
  }

  const Job& job_;
  const Reader& reader_;
  NarrowScratch& scratch_;
  const Box& box_;
  Range group_;
  Index unsafe_ = 0;  ///< rows
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
