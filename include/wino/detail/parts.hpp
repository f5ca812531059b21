// Runs a transposed layer, part by part.
#pragma once

#include "wino/detail/packed.hpp"
#include "wino/detail/schedule.hpp"
#include "wino/io/phase_writer.hpp"
#include "wino/io/reader.hpp"
#include "wino/plan/parts.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// Packs a transposed layer's bias and slopes into `Weights::post_op_bytes`.
inline PostOps pack_post_ops(const Layer& whole, const Values& bias, std::byte* storage) {
  auto* const biases = reinterpret_cast<float*>(storage);
  float* const slopes = biases + Weights::post_op_floats(whole);
  pack_bias(bias, whole.all_outputs(), biases);
  pack_slopes(whole.activation, whole.all_outputs(), slopes);
  for (float* const values : {biases, slopes})
    for (Index i = whole.all_outputs(); i < Weights::post_op_floats(whole); ++i)
      values[i] = values[i - whole.all_outputs()];
  return {biases, slopes, whole.activation};
}

/// Adds a part's way to a list of them, unless it is there.
inline void describe_part(const Job& job, std::string& ways) {
  const std::string way = ", " + describe(job.layer, job.plan);
  if (job.has_outputs() && (ways + ",").find(way + ",") == std::string::npos) ways += way;
}

template <Element T, Layout L>
class PartRunner {
 public:
  PartRunner(const Transposition& layer, const View<const T, L>& input, const View<T, L>& output,
             const PostOps& post_ops, const ConvCall<T, L>& call)
      : layer_(layer), input_(input), output_(output.shape()), call_(call), writer_(output, post_ops, call) {}

  /// The parts take turns in one workspace.
  void run(const PackedLayer& part, const PhaseSet& phases, std::span<std::byte> workspace) const {
    const Job job = part.settled_job(input_.shape(), L);
    Schedule(job, call_.executor.workers())
        .run(TensorReader<T, L>(input_, {job, call_.input_scale, call_.input_shift}),
             PhaseWriter(writer_, layer_, phases, extent()), call_.executor, workspace, call_.times);
  }

  /// Writes the outputs that no part has.
  void finish() const {
    if (layer_.reaches_all()) return;
    const Index rows = output_.batch * extent()[0] * extent()[1];
    const Index workers = useful_workers(real(output_.size()) / lanes, call_.executor.workers());
    call_.executor.run(workers, [&](int worker) {
      write_unreached(writer_, layer_, extent(), share(rows, workers, worker));
    });
  }

 private:
  [[nodiscard]] Volume extent() const { return to_volume(output_.spatial, 1); }

  const Transposition& layer_;
  View<const T, L> input_;
  Shape output_;
  const ConvCall<T, L>& call_;
  TensorWriter<T, L> writer_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
