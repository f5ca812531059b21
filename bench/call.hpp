// What makes either of winopool's operators a contender.
#pragma once

#include <cmath>
#include <memory>

#include "bench/contender.hpp"
#include "tools/common/threads.hpp"
#include "tools/common/values.hpp"

namespace bench {

/// An operator with everything that a call needs.
template <class Operator, class T, wp::Layout L>
struct Call {
  Call(Operator built, const Layer& layer, const Operands& operands, int threads)
      : op(std::move(built)),
        x(tools::to_tensor<T, L>(operands.input, layer.input)),
        y(layer.output, T(NAN)),
        executor(tools::executor(threads)),
        scratch(static_cast<wp::Index>(op.workspace_bytes(layer.input, threads))),
        workspace(scratch.data(), op.workspace_bytes(layer.input, threads)) {}

  Operator op;
  wp::Tensor<T, L> x, y;
  wp::Executor executor;
  wp::detail::Buffer scratch;
  std::span<std::byte> workspace;
};

template <class Operator, class T, wp::Layout L>
Contender to_contender(const std::shared_ptr<Call<Operator, T, L>>& call,
                       typename Operator::Call arguments = {}) {
  arguments.executor = call->executor;
  arguments.workspace = call->workspace;
  return {.plan = call->op.describe(call->x.shape()),
          .run = [call, arguments] { call->op(call->x, call->y, arguments); },
          .output = [call] { return tools::to_values(call->y); }};
}

}  // namespace bench
