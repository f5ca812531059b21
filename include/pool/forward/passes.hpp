// Pools one tile whose channels lie side by side. A plane of NCHW is such a tile, with one channel.
#pragma once

#include "pool/forward/plan.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// Pixels in a tensor or in scratch, addressed by their positions in the tensor.
template <class Pointer>
struct PlacedPixels {
  Pointer data;
  Volume step;
  Volume origin = {};  ///< the position of `data`

  [[nodiscard]] Pointer at(Index z, Index y, Index x) const {
    return data + ((z - origin[0]) * step[0] + (y - origin[1]) * step[1] + (x - origin[2]) * step[2]);
  }
};

/// Consecutive outputs whose windows are alike.
struct Stretch {
  Index count;
  Index first;  ///< the position of the first tap
  Edge taps;
  float divisor;
};

/// The stretch that starts at `outputs.begin`, on an axis with this step in memory.
[[gnu::noinline]] inline Stretch stretch(const ForwardPlan& plan, Index axis, Range outputs, Index step) {
  const PoolAxis& along = plan.axes[axis];
  const Reach reach = along.reach(outputs.begin);
  return {
      along.interior.contains(outputs.begin) ? std::min(outputs.end, along.interior.end) - outputs.begin : 1,
      reach.first,
      {reach.count, reach.count > 1 ? along.dilation * step : step},
      plan.parts > 1 ? 1 : static_cast<float>(divisor(plan.kind, reach))};
}

/// The loop over a stretch's outputs.
inline Loop loop_over(const Stretch& part, const PoolAxis& axis, Index from_step, Index to_step) {
  return {part.count, part.count > 1 ? axis.stride * from_step : 0, to_step};
}

/// Gives the group its windows, a period apart from output `first` on. If it `divides`, `others` is the other
/// axes' part of the divisor. Returns the position of the first tap.
[[gnu::noinline]] inline Index enrol(Group& group, const ForwardPlan& plan, Index axis, Index first,
                                     bool divides, float others) {
  const PoolAxis& along = plan.axes[axis];
  const Index period = along.period();
  const Index stride = tap_stride(along);
  // Counted in taps from the first window's start, these lie on the input.
  const Range present = inside(along.start(first), along.dilation,
                               (group.outputs.count - 1) * stride + along.kernel, along.input);
  const auto place = [&](Index tap) {
    return std::clamp<Index>(tap - present.begin, 0, present.size()) * group.outputs.from;
  };
  for (Index i = 0; i < group.outputs.count; ++i)
    group.room.members[i] = {
        place(i * stride), place(i * stride + along.kernel),
        divides ? others * static_cast<float>(divisor(plan.kind, along.reach(first + i * period))) : 1};
  return present.size() > 0 ? along.start(first) + present.begin * along.dilation : along.reach(first).first;
}

/// Reduces along one axis, and over `layers` too. The job points at the first output and its first tap, and
/// `step` gives that axis's steps. Height takes the job's loop over rows, and width its loop over pixels.
/// Width comes last, so it alone divides.
[[gnu::noinline]] inline void sweep(const ForwardPlan& plan, Index axis, Range outputs, FoldJob job,
                                    Loop step, Edge layers, Group::Room room) {
  const PoolAxis& along = plan.axes[axis];
  const FoldJob start = job;
  const bool divides = axis == 2;
  const Index origin = along.covered(outputs).begin;
  job.join_pixels();
  const bool grouped = job.run >= job.kernels->width && step.from > 0 && layers.count <= max_taps;
  const Index size = grouped ? group_size(plan.axes, axis) : 1;
  const auto aim = [&](Index output, Index position) {
    job.from = start.from + (position - origin) * step.from;
    job.to = start.to + (output - outputs.begin) * step.to;
  };
  const Index period = along.period();
  for (Index o = outputs.begin; o < outputs.end;) {
    if (size > 1) {
      const Index end = std::min(o + size * period, outputs.end);
      for (Index first = o; first < std::min(o + period, end); ++first) {
        Group group{{ceil_div(end - first, period), along.dilation * step.from, period * step.to},
                    {layers.count, layers.step},
                    room,
                    along.kernel > max_taps / std::max<Index>(layers.count, 1)};
        aim(first, enrol(group, plan, axis, first, divides, start.finish.divisor.count()));
        launch(job.kernels->group, job, &group);
      }
      o = end;
    } else {
      const Stretch part = stretch(plan, axis, {o, outputs.end}, step.from);
      aim(o, part.first);
      (axis == 1 ? job.rows : job.pixels) = loop_over(part, along, step.from, step.to);
      if (divides) job.finish.divisor = start.finish.divisor.count() * part.divisor;
      fold(job, {{Edge{}, layers, part.taps}});
      o += part.count;
    }
  }
}

/// One worker's passes. It remembers what its band is padded for, since most tiles are alike.
class ForwardPasses {
 public:
  /// `ahead` is what the first pass prefetches.
  ForwardPasses(const ForwardPlan& plan, const FoldKernels& kernels, const Buffers& buffers, Taps ahead)
      : plan_(plan),
        kernels_(kernels),
        band_(buffers.band),
        divisors_(buffers.divisors),
        room_(buffers.group),
        ahead_(ahead) {}

  /// `planes` repeats the tile over several channels of NCHW, for the methods that need no band.
  [[gnu::noinline]] void pool(const PlacedPixels<Source>& x, const PlacedPixels<Target>& y, const Area& tile,
                              Index channels, Loop planes = {}) {
    for (Index z = tile[0].begin; z < tile[0].end; ++z) {
      const Stretch depth = stretch(plan_, 0, {z, z + 1}, x.step[0]);
      const FoldJob job{.kernels = &kernels_,
                        .from = x.at(depth.first, x.origin[1], x.origin[2]),
                        .to = y.at(z, tile[1].begin, tile[2].begin),
                        .rows = {tile[1].size(), x.step[1], y.step[1]},
                        .pixels = {tile[2].size(), x.step[2], y.step[2]},
                        .run = channels,
                        .finish = {.divisor = depth.divisor, .root = plan_.takes_root()},
                        .planes = planes,
                        .gapless = x.step[2] == channels,
                        .ahead = ahead_};
      if (plan_.banded()) {
        fill_band(job, x.origin, depth.taps, tile);
        reduce_band(job, tile);
      } else if (plan_.method == Method::rolling) {
        roll(job, x.origin, depth.taps, tile);
      } else {
        direct(job, x.origin, depth.taps, tile);
      }
    }
  }

 private:
  /// Narrows a job along height (1) or width (2), from all of `outputs` to the stretch that starts at `next`,
  /// and moves `next` past it. The job's input points at position `origin`. Returns the stretch's taps.
  Edge narrow(FoldJob& job, Index axis, Index& next, Range outputs, Index origin) const {
    Loop& loop = axis == 1 ? job.rows : job.pixels;
    const Stretch alike = stretch(plan_, axis, {next, outputs.end}, loop.from);
    job.from = job.from + (alike.first - origin) * loop.from;
    job.to = job.to + (next - outputs.begin) * loop.to;
    job.finish.divisor = job.finish.divisor.count() * alike.divisor;
    loop = loop_over(alike, plan_.axes[axis], loop.from, loop.to);
    next += alike.count;
    return alike.taps;
  }

  void direct(const FoldJob& job, const Volume& origin, Edge depth, const Area& tile) const {
    for (Index y = tile[1].begin; y < tile[1].end;) {
      FoldJob rows = job;
      const Edge height = narrow(rows, 1, y, tile[1], origin[1]);
      for (Index x = tile[2].begin; x < tile[2].end;) {
        FoldJob part = rows;
        const Edge width = narrow(part, 2, x, tile[2], origin[2]);
        fold(part, {{depth, height, width}});
      }
    }
  }

  void roll(FoldJob job, const Volume& origin, Edge depth, const Area& tile) const {
    const Range rows = plan_.axes[1].covered(tile[1]);
    const Index top = plan_.axes[1].start(tile[1].begin);
    Descent descent;
    descent.present = {rows.begin - top, rows.end - top};
    job.from = job.from + (rows.begin - origin[1]) * job.rows.from;
    // The last layer is new, and the hardware does not follow a column through it, so ask for the next
    // tile's.
    const Index next_tile = (depth.count - 1) * depth.step + (tile[2].size() + 2) * job.pixels.from;
    if (depth.count > 1 && job.run >= strip) job.ahead = {&next_tile, 1};
    for (Index x = tile[2].begin; x < tile[2].end;) {
      FoldJob part = job;
      const TapList taps(TapBox{{Edge{}, depth, narrow(part, 2, x, tile[2], origin[2])}});
      if (plan_.kind != PoolKind::max)
        write_divisors(descent.divisors.begin(), 1, tile[1], 1, part.finish.divisor.count());
      part.join_pixels();
      const Loop columns = std::exchange(part.pixels, {});
      for (Index i = 0; i < columns.count; ++i) {
        launch(part.run < kernels_.width ? kernels_.rolling_one : kernels_.rolling, part, taps, &descent);
        part.from = part.from + columns.from;
        part.to = part.to + columns.to;
      }
    }
  }

  /// Writes each output's divisor along an axis, times `others`, and `copies` times over.
  template <class Count>
  [[gnu::noinline]] void write_divisors(Count* to, Index axis, Range outputs, Index copies,
                                        float others = 1) const {
    for (Index o = outputs.begin; o < outputs.end;) {
      const Stretch alike = stretch(plan_, axis, {o, outputs.end}, 0);
      to = std::fill_n(to, alike.count * copies, Count(others * alike.divisor));
      o += alike.count;
    }
  }

  /// Reduces depth and height, for every column that the tile reads.
  void fill_band(FoldJob job, const Volume& origin, Edge depth, const Area& tile) {
    const Range columns = plan_.axes[2].covered(tile[2]);
    job.to = band_ + (plan_.method == Method::rows ? pad_band(tile[2], job.run) : 0);
    if (columns.size() == 0) return;
    const Index row_step = std::exchange(job.rows, {}).from;
    job.from = job.from + ((plan_.axes[1].covered(tile[1]).begin - origin[1]) * row_step +
                           (columns.begin - origin[2]) * job.pixels.from);
    job.pixels = {columns.size(), job.pixels.from, job.run};
    job.finish = {};
    sweep(plan_, 1, tile[1], job, {.from = row_step, .to = plan_.pitch}, depth, room_);
  }

  /// Writes the padding into the band, and each output's divisor beside it. Returns the size of the left
  /// margin.
  [[gnu::noinline]] Index pad_band(Range outputs, Index channels) {
    const Index left =
        std::clamp<Index>(-plan_.axes[2].start(outputs.begin), 0, plan_.axes[2].spanned(outputs).size());
    if (padded_for_ == Array<Index, 2>{outputs.begin, channels}) return left * channels;
    padded_for_ = {outputs.begin, channels};
    fold_taps({.kernels = kernels_.rest, .from = band_, .to = band_, .run = plan_.tile[1] * plan_.pitch}, {});
    if (plan_.kind != PoolKind::max) {
      write_divisors(divisors_, 2, outputs, channels);
      store_vec(divisors_ + outputs.size() * channels, Vec(1));
    }
    return left * channels;
  }

  /// The rows from `rows.begin` on that have one divisor, as a stretch that has only that and its count.
  [[nodiscard]] Stretch divided_alike(Range rows) const {
    if (plan_.kind == PoolKind::max || plan_.kind == PoolKind::l2) return {rows.size(), 0, {}, 1};
    Stretch all = stretch(plan_, 1, rows, 0);
    while (all.count < rows.size()) {
      const Stretch next = stretch(plan_, 1, {rows.begin + all.count, rows.end}, 0);
      if (next.divisor != all.divisor) break;
      all.count += next.count;
    }
    return all;
  }

  /// Reduces width, from the band to the output of `whole`.
  void reduce_band(const FoldJob& whole, const Area& tile) const {
    const Index channels = whole.run;
    const TapList taps =
        plan_.method == Method::rows
            ? build_pyramid(whole.rows.count, plan_.axes[2].spanned(tile[2]).size(), channels)
            : TapList(TapBox{{Edge{0}}});
    for (Index row = 0; row < whole.rows.count;) {
      const Stretch alike = divided_alike({tile[1].begin + row, tile[1].end});
      const FoldJob job{
          .kernels = kernels_.rest,
          .from = band_ + row * plan_.pitch,
          .to = whole.to + row * whole.rows.to,
          .rows = {alike.count, plan_.pitch, whole.rows.to},
          .run = channels,
          .finish = {.divisor = whole.finish.divisor.count() * alike.divisor, .root = whole.finish.root}};
      if (plan_.method == Method::pixels) {
        sweep(plan_, 2, tile[2], job, {.from = channels, .to = whole.pixels.to}, {}, room_);
      } else {
        reduce_rows(job, {tile[2].size(), plan_.axes[2].stride * channels, whole.pixels.to}, taps);
      }
      row += alike.count;
    }
  }

  /// For a band that holds its padding, so that all the pixels of a row take the same taps.
  void reduce_rows(FoldJob job, Loop pixels, Taps taps) const {
    job.finish.divisors = divisors_;
    job.pixels = pixels;
    if (job.run == 1 && pixels.to == 1 && can_halve(pixels.from, pixels.count))
      return launch(job.kernels->halving, as_runs(job), taps, pixels.from, false);
    fold_taps(job, taps);
  }

  /// Level n + 1 merges `radix` taps of level n, so a window is a few taps of each level: the digits of its
  /// width. Returns those taps.
  [[nodiscard]] TapList build_pyramid(Index rows, Index columns, Index channels) const {
    const Index level_size = plan_.tile[1] * plan_.pitch;
    Edge edge{plan_.axes[2].kernel, plan_.axes[2].dilation * channels};
    Index run = columns * channels;
    TapList taps;
    for (Index level = 0; level < plan_.levels; ++level) {
      const Target below = band_ + level * level_size;
      for (Index i = edge.count / radix * radix; i < edge.count; ++i)
        taps.push_back(level * level_size + i * edge.step);
      run -= (radix - 1) * edge.step;
      fold({kernels_.rest, below, below + level_size, {rows, plan_.pitch, plan_.pitch}, {}, run},
           {{Edge{}, Edge{}, {radix, edge.step}}});
      edge = {edge.count / radix, edge.step * radix};
    }
    for (Index i = 0; i < edge.count; ++i) taps.push_back(plan_.levels * level_size + i * edge.step);
    return taps;
  }

  const ForwardPlan& plan_;
  const FoldKernels& kernels_;
  Target band_;
  float* divisors_;
  Group::Room room_;
  Taps ahead_;
  Array<Index, 2> padded_for_ = {};  ///< a tile's first column, and its channels
};

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
