// Stores a transposed layer's outputs: each part's onto its lattices, and the bias where no tap reaches.
#pragma once

#include "wino/io/patch.hpp"
#include "wino/plan/transposition.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

class PhaseWriter final : public Writer {
 public:
  PhaseWriter(const Writer& writer, const Transposition& layer, const PhaseSet& part, const Volume& extent)
      : writer_(writer), layer_(layer), part_(part), extent_(extent) {}

  void write(const Region& region, const Patch& patch) const override {
    for_each_phase(region, [&](const Region& placed, Index y, Index x, Index channel) {
      writer_.write(placed, patch.from(y, x, channel));
    });
  }

  void expect(const Region& region, Lookahead& list) const override {
    for_each_phase(region, [&](const Region& placed, Index, Index, Index) { writer_.expect(placed, list); });
  }

  [[nodiscard]] std::optional<OutputInPlace> in_place(const Box& box, Range channels) const override {
    const Index outputs = layer_.whole.all_outputs();
    const Index first = channels.begin % outputs;
    const Range phases{channels.begin / outputs, ceil_div(channels.end, outputs)};
    const Box placed = place(box, phases.begin);
    for (const Box& end : {placed, place(box, phases.end - 1)})
      for (Index axis = 0; axis < max_rank; ++axis)
        if (kept(end, axis).size() != box[axis + 1].count) return {};
    const auto result = writer_.in_place(placed, {first, first + channels.size()});
    return phases.size() == 1 || (result && adjoin(phases, box, *result)) ? result : std::nullopt;
  }

 private:
  /// Whether some phases are neighbouring pixels with no gap between them, and so pass for one wide pixel.
  [[nodiscard]] bool adjoin(Range phases, const Box& box, const OutputInPlace& place) const {
    const Index dense = layer_.axes[2].stride * layer_.whole.all_outputs();
    return phases.begin % part_[2].size() + phases.size() <= part_[2].size() && box[3].count > 1 &&
           box[3].step == 1 && place.output.step[3] == dense &&
           (place.residual.data == nullptr || place.residual.step[3] == dense);
  }

  [[nodiscard]] Box place(Box box, Index number) const {
    const Volume phase = phase_at(part_, number);
    for (Index axis = 0; axis < max_rank; ++axis)
      box[axis + 1] = layer_.axes[axis].place(part_[axis], phase[axis], box[axis + 1]);
    return box;
  }

  /// The outputs that the padding does not crop.
  [[nodiscard]] Range kept(const Box& placed, Index axis) const {
    return inside(placed[axis + 1].first, placed[axis + 1].step, placed[axis + 1].count, extent_[axis]);
  }

  /// Calls `function(placed, y, x, channel)` with where each phase's outputs go, and where in the region they
  /// start.
  template <class Function>
  void for_each_phase(const Region& region, const Function& function) const {
    const Index outputs = layer_.whole.all_outputs();
    for (Index channel = region.channels.begin; channel < region.channels.end;) {
      const Index first = channel % outputs;
      const Index count = std::min(outputs - first, region.channels.end - channel);
      const Box box = place({Steps{region.image}, Steps{region.z}, region.y, region.x}, channel / outputs);
      const Range rows = kept(box, 1);
      const Range columns = kept(box, 2);
      if (kept(box, 0).size() > 0 && rows.size() > 0 && columns.size() > 0)
        function(Region{region.image,
                        {first, first + count},
                        box[1].first,
                        box[2].slice(rows),
                        box[3].slice(columns)},
                 rows.begin, columns.begin, channel - region.channels.begin);
      channel += count;
    }
  }

  const Writer& writer_;
  const Transposition& layer_;
  PhaseSet part_;
  Volume extent_;
};

/// Finishes a sum of 0 for the outputs that no tap reaches, in some rows. Rows are numbered by image, z and
/// y.
inline void write_unreached(const Writer& writer, const Transposition& layer, const Volume& extent,
                            Range rows) {
  constexpr Index some_channels = 256;
  Array<float, some_channels + lanes> zeros{};
  const auto& [depth, height, width] = layer.axes.items;
  const Index channels = layer.whole.all_outputs();
  for (Index row = rows.begin; row < rows.end; ++row) {
    Digits digits(row);
    const Index y = digits.next(extent[1]);
    const Index z = digits.next(extent[0]);
    const bool all = !depth.reaches(z) || !height.reaches(y);
    const Index step = all ? 1 : width.stride;
    for (Index x = 0; x < std::min(step, extent[2]); ++x)
      for (Index c = 0; c < channels && (all || !width.reaches(x)); c += some_channels)
        writer.write({digits.rest(),
                      {c, std::min(c + some_channels, channels)},
                      z,
                      {y},
                      {x, ceil_div(extent[2] - x, step), step}},
                     {zeros.begin(), 0, 0});
  }
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
