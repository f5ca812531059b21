// The three products of a layer in training, with their workspaces. Each call packs its weights into its own.
#pragma once

#include "wino/detail/parts.hpp"
#include "wino/gradient/driver.hpp"
#include "wino/plan/training.hpp"

namespace winopool::detail::inline WINOPOOL_ISA {

/// A layer's sizes, as if its weights were ordinary ones.
inline PackedLayer unpacked(const PlannedLayer& planned) {
  PackedLayer sizes(planned);
  sizes.has_usable_group = true;
  return sizes;
}

/// For the packed weights and the scratch. Weights that are huge or not finite change the plan, so it is the
/// most that any take.
inline std::size_t bytes_with_weights(const PlannedLayer& planned, const Shape& input, Layout layout,
                                      Index threads) {
  PackedLayer sizes = unpacked(planned);
  const auto scratch = [&] { return Schedule(sizes.settled_job(input, layout), threads).workspace_bytes(); };
  std::size_t most = scratch();
  sizes.has_usable_group = false;
  if (planned.plan.tile) most = std::max(most, scratch());
  sizes.weights.finite = false;
  return planned.packed_bytes() + std::max(most, scratch());
}

inline std::size_t up_head_bytes(const TrainingPlan& plan) {
  return Weights::post_op_bytes(plan.up.whole) + cache_line;
}

/// Of the way down, or up, for a layer with this input.
inline std::size_t convolution_bytes(const TrainingPlan& plan, bool up, const Shape& input, Layout layout,
                                     Index threads) {
  if (!up) return bytes_with_weights(plan.down, plan.wide(input), layout, threads);
  const Transposition layer = plan.fitted(plan.wide(input));
  std::size_t most = 0;
  for (std::size_t i = 0; i < plan.parts.layers.size(); ++i)
    most = std::max(most, bytes_with_weights(plan.part(layer, i), plan.narrow(input), layout, threads));
  return up_head_bytes(plan) + most;
}

inline std::string describe_convolution(const TrainingPlan& plan, bool up, const Shape& input,
                                        Layout layout) {
  if (!up) return describe(plan.down.layer, unpacked(plan.down).settled_job(plan.wide(input), layout).plan);
  const Transposition layer = plan.fitted(plan.wide(input));
  std::string ways;
  for (std::size_t i = 0; i < plan.parts.layers.size(); ++i)
    describe_part(unpacked(plan.part(layer, i)).settled_job(plan.narrow(input), layout), ways);
  return ways.empty() ? "nothing" : ways.substr(2);
}

template <Element T, Layout L>
void convolve(const TrainingPlan& plan, bool up, const AnyFilters& filters, const Values& bias,
              const View<const T, L>& from, const View<T, L>& to, const TrainingCall& training,
              const Workspace& workspace) {
  const ConvCall<T, L> call{
      .accumulate = training.accumulate, .executor = training.executor, .times = training.times};
  if (!up) {
    const FilterMap map(filter_shape(plan.down.layer, filters.shape.order), plan.down.layer.groups);
    const PackedLayer packed(plan.down, {filters.values, map}, bias, workspace.from(0).data(), call.executor);
    const Schedule schedule(packed.settled_job(from.shape(), L), call.executor.workers());
    return schedule.run(TensorReader<T, L>(from, {schedule.job()}),
                        TensorWriter<T, L>(to, packed.post_ops(), call, schedule.job().dropped_axes),
                        call.executor, workspace.from(plan.down.packed_bytes()), call.times);
  }
  const Transposition layer = plan.fitted(to.shape());
  const PartRunner<T, L> runner(layer, from, to,
                                pack_post_ops(layer.whole, bias, align_up(workspace.from(0).data())), call);
  const std::span<std::byte> rest = workspace.from(up_head_bytes(plan));
  for (std::size_t i = 0; i < plan.parts.layers.size(); ++i) {
    const PhaseSet& phases = plan.parts.phases[i];
    const PackedLayer part(plan.part(layer, i),
                           {filters.values, layer.filters_of(phases, filters.shape.order)}, {}, rest.data(),
                           call.executor);
    runner.run(part, phases, rest.subspan(part.planned.packed_bytes()));
  }
  runner.finish();
}

/// The gradients of the weights and of the bias, for one input shape.
class ParameterGradients {
 public:
  ParameterGradients(const TrainingPlan& plan, const Shape& input, Layout layout, Index threads)
      : plan_(plan),
        bias_layer_(bias_shape(plan), {.groups = plan.output_channels()}),
        job_(cheapest_gradient({plan.down.layer, {}, sizes_, plan.wide(input), layout}, plan.gradient_plans)),
        bias_job_(Job(bias_layer_, {}, sizes_, plan.output_shape(input), layout).squeezed()),
        weights_(job_, threads),
        bias_(bias_job_, threads) {}

  [[nodiscard]] std::size_t workspace_bytes() const {
    return std::max(weights_.workspace_bytes(), bias_.workspace_bytes());
  }
  [[nodiscard]] std::string describe() const { return detail::describe(job_.layer, job_.plan); }

  template <Element T, Layout L>
  void run(const View<const T, L>& x, const View<const T, L>& dy, std::span<float> weights,
           std::span<float> bias, const TrainingCall& call, const Workspace& workspace) const {
    // The narrow tensor of an ordinary layer is dy, so the weights' pass can sum the bias's gradient too.
    const bool together = !plan_.transposed && !weights.empty() && !bias.empty();
    if (!weights.empty()) {
      Job outputs = job_;  // as a pointwise layer would read them
      for (Axis& axis : outputs.axes) axis = {axis.output, axis.output};
      const TensorReader<T, L> wide(plan_.transposed ? dy : x, {job_});
      weights_.run({&wide, TensorReader<T, L>(plan_.transposed ? x : dy, {outputs})},
                   {weights.data(), together ? bias.data() : nullptr,
                    filter_shape(job_.layer, plan_.filters.order), call.accumulate},
                   call.executor, workspace.from(0), call.times);
    }
    if (!bias.empty() && !together)
      bias_.run({nullptr, TensorReader<T, L>(dy, {bias_job_})},
                {nullptr, bias.data(), bias_shape(plan_), call.accumulate}, call.executor, workspace.from(0),
                nullptr);
  }

 private:
  static FilterShape bias_shape(const TrainingPlan& plan) {
    return {plan.output_channels(), 1, to_extents({1, 1, 1}, plan.down.layer.rank())};
  }

  /// So that no tap is left out for meeting only padding.
  static Weights not_finite(const Layer& layer) {
    Weights sizes(layer, {});
    sizes.finite = false;
    return sizes;
  }

  const TrainingPlan& plan_;
  Weights sizes_ = not_finite(plan_.down.layer);
  Layer bias_layer_;
  Job job_;
  Job bias_job_;
  GradientDriver weights_;
  GradientDriver bias_;
};

}  // namespace winopool::detail::inline WINOPOOL_ISA
