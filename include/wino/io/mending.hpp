// Replaces the sums that 16-bit arithmetic could not make. Only those change, so no result depends on how the
// outputs were cut into boxes.
#pragma once

#include "wino/io/patch.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// A box's sums, in rows `stride` apart.
struct BoxSums {
  Box box;
  Range channels;
  float* data;
  Index stride;
};

/// It takes the box's sums in f32 arithmetic, and stores them where the narrow ones are not finite.
class MendingWriter final : public Writer {
 public:
  MendingWriter(const Writer& writer, const BoxSums& narrow) : writer_(writer), narrow_(narrow) {}

  void write(const Region& region, const Patch& patch) const override {
    const auto& [box, channels, data, stride] = narrow_;
    const Index plane = (region.image - box[0].first) * box[1].count + region.z - box[1].first;
    const Patch own{
        data + plane * box[2].count * box[3].count * stride + (region.channels.begin - channels.begin),
        box[3].count * stride, stride};
    for (Index y = 0; y < region.y.count; ++y)
      for (Index x = 0; x < region.x.count; ++x)
        for_each_vector(region.channels.size(), [&](Index c, Index count) WINOPOOL_INLINE {
          const Vec sums = load_vec(own.at(y, x) + c, count);
          const auto finite = xsimd::abs(sums) < Vec(std::numeric_limits<float>::infinity());
          store_vec(own.at(y, x) + c, xsimd::select(finite, sums, load_vec(patch.at(y, x) + c, count)),
                    count);
        });
    writer_.write(region, own);
  }

  void expect(const Region& region, Lookahead& list) const override { writer_.expect(region, list); }
  [[nodiscard]] std::optional<OutputInPlace> in_place(const Box& /*box*/, Range /*channels*/) const override {
    return {};
  }

 private:
  const Writer& writer_;
  BoxSums narrow_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
