#pragma once

#include "kernels/common/lowbit.hpp"
#include "ops/lowbit/lowbit.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave {

/// The problem's matrix, as the kernels take it.
inline kernels::LowBitFormat lowbit_format(const Problem& problem) {
  const auto [bits, is_signed, rows, depth, row_bytes, shift, groups, block] =
      lowbit_matrix(problem);
  return {bits, is_signed, rows, depth, row_bytes, shift, groups, block};
}

/// A plan that reads the operator's own inputs, and writes its outputs, in row-major order.
inline Plan row_major_plan(const Problem& problem) {
  Plan plan(problem);
  const auto make_row_major = [](Descriptor& d) {
    if (d) d = {d.dtype(), d.shape()};
  };
  for (int i = 0; i < problem.input_count(); ++i) make_row_major(plan.inputs[i]);
  for (Plan::Result& output : plan.outputs) make_row_major(output.descriptor);
  return plan;
}

}  // namespace opweave
