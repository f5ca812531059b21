// The drivers of argmax and backward. For each tile of targets:
//
//   stage its sources -> sweep over all axes at once, or over each in turn -> stage the result
//
// Forward takes the width first, so that ties fall in row-major order. Backward retraces its steps.
#pragma once

#include <algorithm>
#include <optional>

#include "pool/training/long_windows.hpp"
#include "pool/training/staging.hpp"
#include "pool/training/sweep.hpp"
#include "winopool/executor.hpp"

namespace winopool::detail::inline WINOPOOL_ISA::pooling {

/// A worker's scratch, and the passes that move a tile between its two buffers.
class TrainingPasses {
 public:
  using RowKernel = void (*)(const TargetRow&);
  /// One for a pass that takes in the width, one for any other, and one in place of the first for long
  /// windows.
  struct RowKernels {
    RowKernel with_width;
    RowKernel without;
    RowKernel long_windows;
  };

  [[gnu::noinline]] TrainingPasses(const TrainingPlan& plan, Arena& arena) : plan_(plan) {
    for (TargetPixels* buffer : {&front_, &back_}) {
      buffer->values = arena.take<float>(plan.buffer_floats() + lanes);
      buffer->labels =
          arena.take<std::int32_t>(plan.kind == PoolKind::max ? plan.buffer_floats() + lanes : 0);
    }
    for (Fans* fans : {&forward_, &backward_})
      for (Index axis = 0; axis < max_rank; ++axis)
        (*fans)[axis] = {arena.take<Link>(plan.extent(axis)), arena.take<Mark>(plan.extent(axis))};
    unmoved_ = {arena.take<Link>(plan.extent(2)), arena.take<Mark>(plan.extent(2))};
    lines_ = arena.take<Tap>(capped_product(plan.extent(0), plan.extent(1)));
    suffixes_ = arena.take<Vec>(plan.scanned() * suffix_vectors);
  }

  [[nodiscard]] const TrainingPlan& plan() const { return plan_; }
  /// The buffer that holds the sources before `run`, and the targets after it.
  [[nodiscard]] const TargetPixels& front() const { return front_; }
  [[nodiscard]] float* spare() const { return back_.values; }
  /// For the next `run`, whose first pass reads a record, or whose last one writes it. Null stands for
  /// scratch.
  void read_labels_from(const std::uint8_t* record) { read_record_ = record; }
  void write_labels_to(std::uint8_t* record) { written_record_ = record; }

  /// Links a tile's targets to their sources, and returns those.
  [[gnu::noinline]] PoolTile aim(Direction direction, const PoolTile& targets) {
    Fans& fans = direction == Direction::forward ? forward_ : backward_;
    for (Index axis = 0; axis < max_rank; ++axis)
      fans[axis].aim(plan_, direction, axis, targets.region[axis]);
    return targets.over({fans[0].sources, fans[1].sources, fans[2].sources});
  }

  /// Divides each output's gradient by its window's whole divisor, into the front buffer. The gradients are
  /// there too, unless they are given.
  [[gnu::noinline]] void share_out(const PoolTile& outputs, const std::optional<SourcePixels>& gradients) {
    const SourcePixels from = gradients.value_or(dense(front_, outputs));
    const Index channels = outputs.channels.size();
    float* to = back_.values;
    Divisor divisor = 1;
    for (Index z = 0; z < outputs.region[0].size(); ++z)
      for (Index y = 0; y < outputs.region[1].size(); ++y)
        for (Index x = 0; x < outputs.region[2].size(); ++x, to += channels) {
          const float* const pixel = from.values + (z * from.step[0] + y * from.step[1] + x * from.step[2]);
          const float count =
              backward_[0].marks[z].divisor * backward_[1].marks[y].divisor * backward_[2].marks[x].divisor;
          if (count != divisor.count()) divisor = count;
          for (Index c = 0; c < channels; c += lanes) {
            Array<Vec, 1> share{load_vec(pixel + c)};
            divisor.divide(share);
            store_vec(to + c, share[0]);
          }
        }
    std::swap(front_, back_);
  }

  /// From a tile's sources to its targets. Each of those is in the front buffer, unless it is given.
  [[gnu::noinline]] void run(Direction direction, RowKernels kernels, PoolTile tile,
                             std::optional<SourcePixels> from, const std::optional<TargetPixels>& to) {
    const bool forward = direction == Direction::forward;
    const Fans& fans = forward ? forward_ : backward_;
    Array<Range, max_rank> order{};
    Index count = 0;
    for (Index axis = 0; axis < plan_.own_passes; ++axis)
      if (plan_.has_pass(axis)) order[count++] = {axis, axis + 1};
    order[count++] = {plan_.own_passes, max_rank};
    if (forward) std::reverse(order.begin(), order.begin() + count);
    const RowKernel with_width = plan_.long_windows ? kernels.long_windows : kernels.with_width;
    for (Index i = 0; i < count; ++i)
      pass(order[i].contains(2) ? with_width : kernels.without, fans, order[i], tile,
           std::exchange(from, std::nullopt), i == count - 1 ? to : std::nullopt,
           i == count - 1 ? written_record_ : nullptr);
  }

 private:
  using Fans = Array<Fan, max_rank>;

  static TargetPixels dense(const TargetPixels& buffer, const PoolTile& tile) {
    return {buffer.values, buffer.labels, dense_steps(tile)};
  }

  /// For a pass without the width. A row without gaps is like one pixel.
  void keep_columns(TargetRow& row, Index columns) {
    if (row.from.step[2] == row.channels && row.to.step[2] == row.channels)
      row.channels *= std::exchange(columns, 1);
    for (Index& x = unmoved_.targets.end; x < columns; ++x) {
      unmoved_.links[x] = {x, 1};
      unmoved_.marks[x] = {};
    }
    row.width = {.links = unmoved_.links, .marks = unmoved_.marks, .targets = {0, columns}};
  }

  /// Reduces some axes, and moves `tile` from their sources to their targets.
  [[gnu::noinline]] void pass(RowKernel kernel, const Fans& fans, Range axes, PoolTile& tile,
                              const std::optional<SourcePixels>& from, const std::optional<TargetPixels>& to,
                              std::uint8_t* record) {
    TargetRow row{.from = from.value_or(dense(front_, tile)),
                  .width = fans[2],
                  .channels = tile.channels.size(),
                  .plan = &plan_,
                  .suffixes = suffixes_};
    for (Index axis = axes.begin; axis < axes.end; ++axis) tile.region[axis] = fans[axis].targets;
    const TargetPixels target = to.value_or(dense(back_, tile));
    row.to = target;
    if (!axes.contains(2)) keep_columns(row, tile.region[2].size());
    row.from.labels = front_.labels;
    row.from.record = std::exchange(read_record_, nullptr);
    const TapList ahead =
        from && plan_.prefetches() ? taps_ahead(plan_.axes, max_rank, from->step, sizeof(float)) : TapList();
    row.ahead = ahead;
    const bool labelled = plan_.kind == PoolKind::max && (plan_.direction == Direction::forward || !to);
    row.claim.count = static_cast<std::int32_t>(label_unit(plan_.axes, axes.end - 1));
    const auto link = [&](Index axis, Index i) {
      return axes.contains(axis) ? fans[axis].links[i] : Link{i, 1};
    };
    const auto mark = [&](Index axis, Index i) { return axes.contains(axis) ? fans[axis].marks[i] : Mark{}; };
    for (Index z = 0; z < tile.region[0].size(); ++z)
      for (Index y = 0; y < tile.region[1].size(); ++y) {
        const Link depth = link(0, z);
        const Link height = link(1, y);
        Tap* end = lines_;
        for (Index i = 0, plane = depth.first; i < depth.count; ++i, plane += fans[0].step)
          for (Index j = 0, line = height.first; j < height.count; ++j, line += fans[1].step)
            *end++ = {plane * row.from.step[0] + line * row.from.step[1], mark(0, plane).with(mark(1, line))};
        const Index offset = z * target.step[0] + y * target.step[1];
        row.to.values = target.values + offset;
        if (record != nullptr) {
          row.to.record = record + offset;
        } else if (labelled) {
          row.to.labels = back_.labels + offset;
        }
        row.lines = {lines_, end};
        row.claim.first = depth.label + height.label;
        kernel(row);
      }
    std::swap(front_, back_);
  }

  const TrainingPlan& plan_;
  TargetPixels front_{};
  TargetPixels back_{};
  Fans forward_;
  Fans backward_;
  Fan unmoved_;  ///< links each column to itself
  Tap* lines_;
  Vec* suffixes_;
  const std::uint8_t* read_record_ = nullptr;
  std::uint8_t* written_record_ = nullptr;
};

/// A plan's tiles, shared among threads.
class TrainingSchedule {
 public:
  TrainingSchedule(const TrainingPlan& plan, Index threads)
      : plan_(plan), workers_(std::min(useful_workers(plan.cycles, threads), plan.tiles())) {
    Arena arena;
    const TrainingPasses sized(plan_, arena);
    worker_bytes_ = workers_ > 0 ? arena.used() : 0;
  }

  [[nodiscard]] std::size_t workspace_bytes() const { return Scratch::bytes(worker_bytes_, workers_); }
  [[nodiscard]] Refusal check(std::span<const std::byte> workspace) const {
    if (auto refusal = Scratch::check(workspace, workspace_bytes()))
      return concat(*refusal, ": see training_workspace_bytes");
    return {};
  }

  template <class T, Layout L>
  [[nodiscard]] Grid<T> grid(const View<T, L>& view) const {
    return as_planned(Grid<T>(view), plan_.across_images);
  }

  /// Calls `body(passes, tile)` for each tile.
  template <class Body>
  void run(const Executor& executor, std::span<std::byte> workspace, const Body& body) const {
    const Scratch scratch(workspace, worker_bytes_, workers_);
    executor.run(workers_, [&](int worker) {
      Arena arena(scratch[worker]);
      TrainingPasses passes(plan_, arena);
      const Range tiles = share(plan_.tiles(), workers_, worker);
      for (Index number = tiles.begin; number < tiles.end; ++number) body(passes, plan_.tile_at(number));
    });
  }

 private:
  TrainingPlan plan_;
  Index workers_;
  Index worker_bytes_;
};

/// A tile where it lies in its tensor, if the kernel can work on it there.
template <Layout L, class T, class Float = std::conditional_t<std::is_const_v<T>, const float, float>>
std::optional<LabelledPixels<Float>> in_place(const Grid<T>& tensor, const PoolTile& tile) {
  if constexpr (L == nhwc && std::same_as<T, Float>) {
    if (tensor.channel_stride == 1 && tile.channels.size() % lanes == 0 && tile.size() > 0)
      return {{tensor.at(tile.image, tile.channels.begin, 0, 0, 0) + offset_of(tile.region, tensor.stride),
               nullptr, tensor.stride}};
  }
  return {};
}

/// A tile's labels where they lie in the record, if the kernel can work on them there. Labels need the steps
/// of their values, so `values` lose their place if they have neither the record's nor those of scratch.
template <class Pixels, class Byte>
typename Pixels::Byte* labels_in_place(const TrainingPlan& plan, const PoolTile& tile,
                                       std::optional<Pixels>& values, Byte* record) {
  const Volume stride = record_strides(plan.axes, plan.shape.channels);
  const bool usable = isa.widens_bytes && label_bytes(plan.axes) == 1 && !plan.long_windows &&
                      !plan.across_images && tile.channels.size() % lanes == 0 && tile.size() > 0;
  const auto fits = [&](const Volume& step) { return usable && same_steps(tile, step, stride); };
  if (values && !fits(values->step) && !same_steps(tile, values->step, dense_steps(tile))) values.reset();
  if (!fits(values ? values->step : dense_steps(tile))) return nullptr;
  return reinterpret_cast<typename Pixels::Byte*>(record) + record_offset(plan, tile) +
         offset_of(tile.region, stride);
}

/// Reduces each of a tile's windows, into the front buffer unless a place is given.
template <template <bool> class R, Layout L, class T>
void reduce_windows(TrainingPasses& passes, const Grid<const T>& x, const PoolTile& outputs,
                    const std::optional<TargetPixels>& to) {
  const PoolTile inputs = passes.aim(Direction::forward, outputs);
  const std::optional<SourcePixels> from = in_place<L>(x, inputs);
  if (!from) stage<L>(x, inputs, passes.front().values);
  passes.run(Direction::forward, {sweep_row<R<true>>, sweep_row<R<false>>, scan_kernel<R<true>>}, inputs,
             from, to);
}

/// Replaces each vector in the front buffer by `combine` of it and the same part of a tensor.
template <Layout L, class T, class Combine>
void combine_with(const TrainingPasses& passes, const Grid<const T>& tensor, const PoolTile& tile,
                  const Combine& combine) {
  float* const values = passes.front().values;
  float* const others = passes.spare();
  stage<L>(tensor, tile, others);
  for (Index i = 0, size = tile.size(); i < size; i += lanes)
    store_vec(values + i, combine(load_vec(values + i), load_vec(others + i)));
}

template <Layout L, class T>
void forward_with_argmax(TrainingPasses& passes, const PoolTile& outputs, const Grid<const T>& x,
                         const Grid<T>& y, std::byte* record) {
  std::optional<TargetPixels> to = in_place<L>(y, outputs);
  std::uint8_t* const labels = labels_in_place(passes.plan(), outputs, to, record);
  passes.write_labels_to(labels);
  reduce_windows<Winner, L>(passes, x, outputs, to);
  if (!to) stage<L>(y, outputs, passes.front().values);
  if (labels == nullptr) stage_labels(passes.plan(), record, outputs, passes.front().labels);
}

/// What backward reads and writes. Max uses `record`, and L2 uses `x`.
template <class T>
struct Gradients {
  Grid<const T> dy;
  Grid<T> dx;
  Grid<const T> old_dx;
  Grid<const T> x;
  const std::byte* record;
  bool accumulate;
};

/// Fetches the labels of some outputs, and returns the kernels that route gradients by them.
template <class Byte>  // a template, so that its kernels are compiled only on use
TrainingPasses::RowKernels fetch_labels(TrainingPasses& passes, Byte* record, const PoolTile& outputs,
                                        std::optional<SourcePixels>& from) {
  const std::uint8_t* const labels = labels_in_place(passes.plan(), outputs, from, record);
  passes.read_labels_from(labels);
  if (labels == nullptr) stage_labels(passes.plan(), record, outputs, passes.front().labels);
  return {route_row<Winnings>, route_row<SharedWinnings>, scatter_row};
}

/// L2's gradient is x times the sum of dy / y over the windows of x, with y found again in f32.
template <Layout L, class T>
void backward(TrainingPasses& passes, const PoolTile& inputs, const Gradients<T>& call) {
  const Grid<const T>& dy = call.dy;
  const Grid<T>& dx = call.dx;
  const bool is_max = passes.plan().kind == PoolKind::max;
  const bool is_l2 = passes.plan().kind == PoolKind::l2;
  const PoolTile outputs = passes.aim(Direction::backward, inputs);
  std::optional<SourcePixels> from = is_l2 ? std::nullopt : in_place<L>(dy, outputs);
  const TrainingPasses::RowKernels kernels =
      is_max ? fetch_labels(passes, call.record, outputs, from)
             : TrainingPasses::RowKernels{sweep_row<Shares>, sweep_row<Shares>, scan_kernel<Shares>};
  const std::optional<TargetPixels> to = is_l2 || call.accumulate ? std::nullopt : in_place<L>(dx, inputs);
  if (is_l2) {
    reduce_windows<Squares, L>(passes, call.x, outputs, {});
    combine_with<L>(passes, dy, outputs, [](Vec squares, Vec gradient) {
      return xsimd::select(squares == Vec(0), Vec(0), quotient(gradient, square_root(squares)));
    });
  } else if (!from) {
    stage<L>(dy, outputs, passes.front().values);
  }
  if (!is_max && !is_l2) passes.share_out(outputs, std::exchange(from, std::nullopt));
  passes.run(Direction::backward, kernels, outputs, from, to);
  if (is_l2)  // an input that no window covers has no gradient, even if it is not finite
    combine_with<L>(passes, call.x, inputs,
                    [](Vec sum, Vec value) { return xsimd::select(sum == Vec(0), sum, sum * value); });
  if (call.accumulate)
    combine_with<L>(passes, call.old_dx, inputs, [](Vec sum, Vec old) { return sum + old; });
  if (!to) stage<L>(dx, inputs, passes.front().values);
}

}  // namespace winopool::detail::inline WINOPOOL_ISA::pooling
