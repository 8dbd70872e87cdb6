#include "backends/cuda/gemm/planning.hpp"

#include <algorithm>
#include <limits>

#include "backends/common/elementwise/mapper.hpp"
#include "backends/cuda/elementwise/maps.hpp"
#include "backends/cuda/reduce/sum_to_shape.hpp"
#include "core/checked.hpp"

namespace opweave::cuda {

LoopGroups group_loops(std::span<const GemmLoops::Loop> loops, std::span<const Walked> arrays) {
  LoopGroups groups;
  for (const auto& [size, moves] : loops) {
    if (size == 1) continue;
    kernels::Loop loop{size};
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      const auto [axis, count] = moves[arrays[i].role];
      if (axis >= 0 && axis < arrays[i].strides.size())
        loop.strides[i] = checked_mul(count, arrays[i].strides[axis]);
    }
    const auto moved = [&](int i) { return moves[arrays[i].role].axis >= 0; };
    auto& group = !moved(2)              ? groups.terms
                  : moved(0) == moved(1) ? groups.batch
                  : moved(0)             ? groups.rows
                                         : groups.columns;
    group.push_back(loop);
  }
  for (auto* group : {&groups.batch, &groups.rows, &groups.columns, &groups.terms})
    group->resize(kernels::simplify(*group).size());
  return groups;
}

Plan gemm_layouts(const Problem& problem) {
  decline_f64(problem);
  return strided_layouts(problem);
}

void settle_output(const Problem& problem, Plan& plan, int output, std::size_t fused_steps,
                   bool needs_f32) {
  const Problem::Result& given = problem.outputs[output];
  Plan::Result& written = plan.outputs[output];
  const DType dtype = written.descriptor.dtype();
  written.accumulates = is_finished_after(problem, fused_steps) &&
                        may_accumulate(problem, plan, output) && !given.compact &&
                        given.alignment >= size_of(dtype) && !(needs_f32 && is_half(dtype));
  const bool is_added_later = problem.accumulates(output) && !written.accumulates;
  if (is_half(dtype) && (needs_f32 || is_added_later))
    written.descriptor = unrounded_like(written.descriptor);
  plan.rounds_to_half |=
      is_half(written.descriptor.dtype()) && !only_clamps_after(problem, fused_steps);
}

std::int64_t workspace_left(const Problem& problem, const Plan& plan) {
  const std::int64_t limit =
      problem.policy().workspace_limit.value_or(std::numeric_limits<std::int64_t>::max());
  return std::max<std::int64_t>(limit - plan.workspace - WorkspacePart::kAlignment, 0);
}

FinishingPass::FinishingPass(const Problem& problem, Plan& plan, const Descriptor& bias,
                             std::size_t fused_steps) {
  if (!bias && is_finished_after(problem, fused_steps)) return;
  constexpr int kBias = 2;
  const MapOperand output{plan.outputs[0].descriptor};
  TapeBuilder builder;
  TapeBuilder::Value value = builder.load(LoweredTape::kOutput, output);
  if (bias)
    value = builder.apply("add", kernels::Domain::f32, {value, builder.load(kBias, {bias})});
  if (!is_finished_after(problem, fused_steps))
    value = builder.add_program(problem, plan, value, fused_steps)[0];
  builder.store(value, output);
  pass_.emplace(mapper(), problem, std::move(builder).finish());
  plan.rounds_to_half |=
      is_half(output.descriptor.dtype()) && (bias || !only_clamps_after(problem, fused_steps));
}

BiasGradient::BiasGradient(const Problem& problem, Plan& plan, int bias_axis) {
  if (problem.outputs.size() < 3 || !problem.wants(2)) return;
  settle_output(problem, plan, 2);
  Plan::Result& output = plan.outputs[2];
  const Descriptor& grad = plan.inputs[0];
  const Descriptor target = along_channels(output.descriptor, grad.rank() - 1 - bias_axis);
  sum_ = sum_to_shape(problem, grad, {target, output.accumulates});
  workspace_ = WorkspacePart(plan, sum_.workspace);
}

void BiasGradient::run(const Arguments& a) const {
  if (sum_.run) sum_.run(a.inputs[0], a.outputs[2], workspace_.in(a), a.queue);
}

}  // namespace opweave::cuda
