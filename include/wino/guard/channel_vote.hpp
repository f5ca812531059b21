// The guard's second vote, which asks of every filter whether the channels that it reads are quiet enough.
//
// An output can be far smaller than its window: its filter may ignore the large channels, cancel an offset,
// or have a zero over the large pixel. So each channel of a tile is measured twice:
//
//   spread   the least that neighbouring pixels differ by, which no wild pixel can raise
//   noise    the rounding error that its transformed values can cause, over the 1% that is allowed
//
// A tile passes if, for every filter, the sum over channels of |weights|^2 (spread^2 - noise^2) is not
// negative. That is one more row of a GEMM, and a bound that serves all filters usually spares even that.
#pragma once

#include "wino/io/patch.hpp"
#include "wino/plan/accuracy.hpp"
#include "wino/plan/weights.hpp"
#include "wino/winograd/transforms.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// One tile's measurements, by channel.
struct Readings {
  float* spread;  ///< negative if so few samples were uneven that wild pixels may have made them so
  float* level;   ///< |x| where the spread was found, or else the least |x|
  float* swing;   ///< the size of white noise that would give as large a transformed value

  [[nodiscard]] Readings from(Index channel) const {
    return {spread + channel, level + channel, swing + channel};
  }
};

/// Neighbouring tiles that are measured alike, and the steps between their values and their readings.
struct Repeat {
  Index tiles, from_step, to_step;

  /// Calls `body(from, to)` with the offsets of each vector of channels.
  template <class Body>
  [[gnu::always_inline]] void for_each_vector(Index channels, const Body& body) const {
    for (Index tile = 0; tile < tiles; ++tile)
      for (Index c = 0; c < channels; c += lanes) body(tile * from_step + c, tile * to_step + c);
  }
};

/// Disjoint squares or pairs of pixels in a patch, of which every window holds one. Steps are in floats.
struct Samples {
  const float* first;
  Index rows, row_step;
  Index columns, column_step;
  Index across;    ///< to a pair's second pixel
  Index down = 0;  ///< to a square's second pair

  /// Among the given pixels, which leave out the padding: its zeros say nothing of the data.
  Samples(const Patch& patch, Range y, Range x)
      : row_step(patch.row_stride), column_step(patch.pixel_stride), across(patch.pixel_stride) {
    const bool squares = y.size() >= 4 && x.size() >= 4;
    const auto pair_up = [=](Range& range, Index& step) {
      // A tile's first pixel is in one window only, so fewer squares do if they start after it.
      if (squares && range.begin == 0 && range.size() > 4) ++range.begin;
      if (range.size() < 4) return std::max<Index>(range.size() - 1, 0);
      step *= 2;
      return range.size() / 2;
    };
    const bool upright = !squares && y.size() > x.size();
    rows = squares || upright ? pair_up(y, row_step) : y.size();
    columns = upright ? x.size() : pair_up(x, column_step);
    if (squares) down = patch.row_stride;
    if (upright) across = patch.row_stride;
    first = patch.at(y.begin, x.begin);
  }
};

/// Finds the spread and the level. A square's a - b - c + d is blind to a slope, as many filters are. Flat
/// samples are passed over, since a ReLU leaves them in channels that are far from quiet.
template <bool squares>
void read_samples(const Samples samples, const Repeat repeat, Index channels, const Readings to) {
  const Bits enough(static_cast<std::uint32_t>(std::min<Index>(samples.rows * samples.columns, 3)));
  repeat.for_each_vector(channels, [&](Index from, Index c) WINOPOOL_INLINE {
    Bits least(~0U);
    Bits uneven(0);
    Vec level(0);
    Vec lowest(samples.rows * samples.columns > 0 ? std::numeric_limits<float>::max() : 0);
    for (Index y = 0; y < samples.rows; ++y) {
      const float* pixel = samples.first + y * samples.row_step + from;
      for (Index x = 0; x < samples.columns; ++x, pixel += samples.column_step) {
        const Vec corner = load_vec(pixel);
        Vec difference = corner - load_vec(pixel + samples.across);
        if constexpr (squares)
          difference -= load_vec(pixel + samples.down) - load_vec(pixel + samples.down + samples.across);
        const Bits bits = xsimd::bitwise_cast<std::uint32_t>(xsimd::abs(difference));
        const Bits rank = bits - Bits(1);  // 0 wraps round, and so drops out
        least = xsimd::min(least, rank);
        level = xsimd::select(xsimd::batch_bool_cast<float>(least == rank), corner, level);
        lowest = xsimd::min(lowest, xsimd::abs(corner));
        uneven += xsimd::min(bits, Bits(1));
      }
    }
    const Vec spread = xsimd::bitwise_cast<float>(least + Bits(1));
    const auto doubtful = xsimd::batch_bool_cast<float>(uneven < enough);
    store_vec(to.spread + c, xsimd::select(doubtful, -spread, spread));
    store_vec(to.level + c, xsimd::select(doubtful, lowest, xsimd::abs(level)));
  });
}

inline void read_spread(const Samples& samples, const Repeat& repeat, Index channels, const Readings& to) {
  (samples.down != 0 ? read_samples<true> : read_samples<false>)(samples, repeat, channels, to);
}

/// 1 over the norm of a row of B, by the number of pairs: for points 0 and infinity, and for point -1.
inline constexpr auto probe_weights = [] {
  const auto inverse_root = [](double x) {
    double root = 1;
    for (int i = 0; i < 20; ++i) root = (root + std::max(x, 1.0) / root) / 2;
    return static_cast<float>(1 / root);
  };
  Array<Array<float, 2>, max_pairs + 1> table{};
  for (Index pairs = 0; pairs <= max_pairs; ++pairs)
    table[pairs] = {inverse_root(squared_norm(cook_toom[pairs].all)),
                    inverse_root(2 * squared_norm(cook_toom[pairs].others[0]))};
  return table;
}();

/// Points 0, -1 and infinity of one axis. Between them they see every pixel, and none sees a constant.
struct Probes {
  Array<Index, 3> slots;
  Array<float, 3> weights;

  explicit Probes(const Points& points)
      : slots{0, points.pairs() > 0 ? 2 : 0, points.infinity ? points.infinity_slot : 0},
        weights{probe_weights[points.pairs()][0], probe_weights[points.pairs()][1],
                probe_weights[points.pairs()][0]} {}
};

/// Finds the swing, from a tile's transformed values.
template <Index lines>
void read_swing(const Lines values, const Probes y, const Probes x, const Repeat repeat, Index channels,
                float* to) {
  repeat.for_each_vector(channels, [&](Index from, Index c) WINOPOOL_INLINE {
    Vec swing(0);
    unrolled<lines>([&](Index i) WINOPOOL_INLINE {
      const float* const line = values.data + y.slots[i] * values.line_step + from;
      const auto at = [&](Index j)
                          WINOPOOL_INLINE { return xsimd::abs(load_vec(line + x.slots[j] * values.step)); };
      swing = xsimd::max(
          swing, xsimd::max(xsimd::max(at(0), at(2)) * x.weights[0], at(1) * x.weights[1]) * y.weights[i]);
    });
    store_vec(to + c, swing);
  });
}

/// The noise for each unit of swing and of level.
struct NoiseRates {
  float swing = 0;
  float level = 0;
  float swing_under_zeros = 0;  ///< in channels where some filter has a zero among its taps
  float flat_below = 0;         ///< the share of the level under which a swing is mere rounding

  /// The factors are over the modelled error, and keep the promise over the scenes of the tests. A tile that
  /// reads only each output's own window is troubled by no pixel outside it, and with 3 taps it is about as
  /// good as direct convolution on flat data.
  NoiseRates(const Tile& tile, Index inputs, bool own_windows) {
    constexpr double worst_for_swing = 24;
    const double worst_for_level = own_windows ? 4 : 2;
    constexpr double worst_under_zeros = 100;
    constexpr double allowed = 0.01;
    const double error = modelled_error(tile, inputs) / allowed;
    swing = own_windows ? 0 : static_cast<float>(worst_for_swing * error);
    level = static_cast<float>(worst_for_level * error);
    swing_under_zeros = own_windows ? static_cast<float>(worst_under_zeros * error) : swing;
    flat_below = own_windows && std::max(tile.y.taps, tile.x.taps) <= 3 ? 0x1p-21F : 0;
  }
};

/// Whether a tile is a few pixels on zeros. Then no sample need hold one, and the first vote compares them.
inline bool is_sparse(const Readings& readings, Index depth) {
  for (Index c = 0; c < depth; c += lanes) {
    const Index count = std::min(lanes, depth - c);
    if (xsimd::any(xsimd::max(load_vec(readings.spread + c, count), load_vec(readings.level + c, count)) >
                   Vec(0)))
      return false;
  }
  return true;
}

/// Writes each channel's spread^2 - noise^2, and returns a lower bound on any filter's weighted sum of them.
/// `largest` is the tile's largest size.
inline float find_margins(const Readings& readings, const FilterProfile& filters, Index depth,
                          const NoiseRates& rates, float largest, float* margins) {
  const bool sparse = is_sparse(readings, depth);
  constexpr float top = 1e15F;  // its square can be summed, and leaves the most room for small channels
  const Vec unit(std::min(top / largest, std::numeric_limits<float>::max()));
  Vec bound(0);
  for_each_vector(depth, [&](Index c, Index count) WINOPOOL_INLINE {
    const auto at = [&](const float* array) WINOPOOL_INLINE { return load_vec(array + c, count); };
    const auto has_zeros = at(filters.zero_taps) != Vec(0);
    Vec spread = at(readings.spread);
    Vec noise = at(readings.swing) * xsimd::select(has_zeros, Vec(rates.swing_under_zeros), Vec(rates.swing));
    if (sparse) {
      noise = xsimd::select(has_zeros | (spread != Vec(0)), noise, Vec(0));
      spread = xsimd::select(has_zeros, spread, xsimd::abs(spread));
    }
    const Vec level = at(readings.level);
    const Vec from_level =
        xsimd::select(at(readings.swing) < level * rates.flat_below, Vec(0), level * rates.level);
    noise = xsimd::max(noise, from_level) * at(filters.scales) * unit;
    spread = xsimd::max(spread, Vec(0)) * at(filters.scales) * unit;
    const Vec margin = (spread - noise) * (spread + noise);
    store_vec(margins + c, margin);
    bound = xsimd::fma(
        margin, xsimd::select(margin < Vec(0), at(filters.most_share), at(filters.least_share)), bound);
  });
  return xsimd::reduce_add(bound);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
