// Lets a driver that starts at channel 0 read a block of later channels.
#pragma once

#include "wino/io/patch.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// A tensor without its first channels.
class ReaderFrom final : public Reader {
 public:
  ReaderFrom(const Reader& reader, Index channel) : reader_(reader), channel_(channel) {}

  void read(const Region& region, const Patch& patch, const PixelSizes& sizes) const override {
    reader_.read(moved(region), patch, sizes);
  }
  void expect(const Region& region, Lookahead& list) const override { reader_.expect(moved(region), list); }
  [[nodiscard]] const Grid<const float>* in_place() const override { return nullptr; }

 private:
  [[nodiscard]] Region moved(Region region) const {
    region.channels = {region.channels.begin + channel_, region.channels.end + channel_};
    return region;
  }

  const Reader& reader_;
  Index channel_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
