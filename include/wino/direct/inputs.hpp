// Makes the inputs of some boxes ready for the kernels: where they lie in the tensor, or as a padded copy.
#pragma once

#include <span>

#include "wino/io/patch.hpp"
#include "wino/plan/boxing.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// The offsets of a box's outputs or of a window's taps. It keeps the list for the next box, which is mostly
/// alike.
class OffsetList {
 public:
  /// The skipping kernel may take the last row twice.
  OffsetList(Index most, Arena& arena) : data_(arena.take<Index>(most + 1)) {}

  std::span<const Index> list(const Array<Index, 4>& count, const Array<Index, 4>& step) {
    if (!holds(count, step)) append(0, count, step);
    return all();
  }

  /// Whether the list was made for these keys. If not, it is emptied for them.
  bool holds(const Array<Index, 4>& key, const Array<Index, 4>& more = {}) {
    if (key == key_ && more == more_) return true;
    key_ = key;
    more_ = more;
    size_ = 0;
    return false;
  }

  void clear() {
    key_ = {};
    size_ = 0;
  }
  void append(Index first, const Array<Index, 4> count, const Array<Index, 4> step) {
    Index* next = data_ + size_;
    for (Index a = 0; a < count[0]; ++a)
      for (Index b = 0; b < count[1]; ++b)
        for (Index c = 0; c < count[2]; ++c)
          for (Index d = 0; d < count[3]; ++d)
            *next++ = first + a * step[0] + b * step[1] + c * step[2] + d * step[3];
    *next = next[-1];
    size_ = next - data_;
  }
  [[nodiscard]] std::span<const Index> all() const { return {data_, to_size(size_)}; }

 private:
  Index* data_;
  Index size_ = 0;
  Array<Index, 4> key_ = {};
  Array<Index, 4> more_ = {};
};

/// Where the windows of a box lie. Steps are in floats.
struct BoxInputs {
  const float* data;
  Index first;  ///< the offset of the first output's first tap
  Array<Index, 4> output_step;
  Volume tap_step;
  bool unpadded = false;  ///< whether taps in the padding are to be left out
};

inline bool needs_padding(const Axes& axes, const Box& box) {
  for (Index i = 0; i < max_rank; ++i) {
    const Steps& outputs = box[i + 1];
    if (axes[i].start(outputs.first) < 0 ||
        axes[i].start(outputs[outputs.count - 1]) + axes[i].span() > axes[i].input)
      return true;
  }
  return false;
}

inline BoxInputs inputs_in_place(const Axes& axes, const Grid<const float>& tensor, const Box& box,
                                 Range channels) {
  BoxInputs inputs{tensor.at(box[0].first, channels.begin, 0, 0, 0),
                   0,
                   {tensor.batch_stride},
                   {},
                   needs_padding(axes, box)};
  for (Index i = 0; i < max_rank; ++i) {
    const Axis& axis = axes[i];
    inputs.output_step[i + 1] = box[i + 1].count > 1 ? box[i + 1].step * axis.stride * tensor.stride[i] : 0;
    inputs.tap_step[i] = axis.kernel > 1 ? axis.dilation * tensor.stride[i] : 0;
    inputs.first += axis.start(box[i + 1].first) * tensor.stride[i];
  }
  return inputs;
}

/// The boxes follow one another as if they were images. None may be larger than `shape`, whose steps they
/// have.
inline BoxInputs stage_inputs(const Axes& axes, const Reader& reader, std::span<const Box> boxes,
                              const Box& shape, Range channels, float* room) {
  const auto coverage = [&](const Box& box, Index axis) {
    return Coverage(axes[axis], {box[axis + 1].first, shape[axis + 1].count, shape[axis + 1].step});
  };
  const Index pixel = spread(channels.size());
  BoxInputs inputs{room, 0, {}, {}};
  for (const Box& box : boxes) {
    const Coverage z = coverage(box, 0);
    const Coverage y = coverage(box, 1);
    const Coverage x = coverage(box, 2);
    const Index row = x.slots() * pixel;
    const Index plane = y.slots() * row;
    inputs.output_step = {z.slots() * plane, z.output_step * plane, y.output_step * row,
                          x.output_step * pixel};
    inputs.tap_step = {z.tap_step * plane, y.tap_step * row, x.tap_step * pixel};
    // A read may spill past its last pixel, so patches are filled in the order of their addresses.
    const Index rows_at_once = x.runs == 1 ? y.run.count : 1;
    for (Index image = 0; image < box[0].count; ++image) {
      for (Index k = 0; k < z.slots(); ++k, room += plane) {
        for (Index j = 0; j < y.slots(); j += rows_at_once) {
          const Steps rows = y[j / y.run.count].slice({j % y.run.count, j % y.run.count + rows_at_once});
          for (Index i = 0; i < x.runs; ++i)
            reader.read({box[0][image], channels, z[k / z.run.count][k % z.run.count], rows, x[i]},
                        {room + j * row + i * x.run.count * pixel, row, pixel}, {});
        }
      }
    }
  }
  return inputs;
}

inline Array<Index, 4> counts_of(const Box& box) {
  return {box[0].count, box[1].count, box[2].count, box[3].count};
}

/// Stores the sums of some boxes, which lie in rows `stride` apart.
inline void write_boxes(const Writer& writer, std::span<const Box> boxes, Range channels, float* sums,
                        Index stride) {
  for (const Box& box : boxes)
    for_each_plane(box, channels, [&](const Region& region) {
      writer.write(region, {sums, box[3].count * stride, stride});
      sums += region.y.count * box[3].count * stride;
    });
}

}  // namespace winopool::detail::inline WINOPOOL_ISA
