// The packed weights are ordinary blocked layouts, so the dispatcher and engines pack and keep
// them.

#include "backends/cpu/rnn/recurrent.hpp"

#include <limits>

#include "backends/common/rnn/recurrent.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/planning.hpp"
#include "backends/cpu/rnn/projected.hpp"
#include "kernels/cpu/gemm/microkernel.hpp"
#include "kernels/cpu/rnn/backward.hpp"
#include "kernels/cpu/rnn/forward.hpp"

namespace opweave::cpu {
namespace {

using R = Recurrence;
using Run = std::function<void(const Arguments&)>;

constexpr std::int64_t kLongestSum = std::numeric_limits<std::int32_t>::max();

/// Has the plan read weights with their axes in `order`, in panels along `axis`.
void pack(Plan& plan, int input, const Dims& order, int axis) {
  if (input < 0) return;
  plan.inputs[input] = Descriptor::dense(DType::f32, plan.inputs[input].shape(), order,
                                         {axis, kernels::panel_shape().width});
}

bool has_rows(const Descriptor& d) {
  return d && d.is_strided() && (d.strides()[2] == 1 || d.shape()[2] == 1);
}

kernels::SequenceStrides strides_of(const Descriptor& d) {
  return {d.strides()[0], d.strides()[1]};
}

Run plan_forward(const Problem& problem, const Recurrence& r, Plan& plan) {
  if (std::max(r.input_size, r.directions * r.units) > kLongestSum)
    decline("its sums are too long");
  pack(plan, r.inputs[R::weights], Dims::iota(4), 2);
  pack(plan, r.inputs[R::recurrent_weights], Dims::iota(5), 3);
  pack(plan, r.inputs[R::later_weights], Dims::iota(5), 3);
  Descriptor& x = plan.inputs[R::x];
  if (has_rows(problem.input(R::x))) x = problem.input(R::x);
  Descriptor& result = plan.outputs[0].descriptor;
  if (result && has_rows(problem.destination(0))) {
    result = problem.destination(0);
  } else if (result && r.steps > 1 && r.batch > 1 && x.strides()[1] > x.strides()[0]) {
    result = Descriptor::dense(DType::f32, result.shape(), {1, 0, 2});
  }
  const kernels::RecurrentForward forward(layers_of(r), strides_of(x),
                                          result ? std::optional(strides_of(result)) : std::nullopt,
                                          problem.threads(), problem.has_team());
  plan.workspace = forward.workspace();
  plan.footprint = forward.footprint();
  return [forward, binding = RecurrentBinding(problem)](const Arguments& a) {
    forward.run(binding.forward(a), a.workspace);
  };
}

Run plan_backward(const Problem& problem, const Recurrence& r, Plan& plan) {
  const kernels::RecurrentLayers layers = layers_of(r);
  if (std::max(layers.positions(), layers.slots() * layers.width()) > kLongestSum)
    decline("its sums are too long");
  if (problem.wants(R::x)) pack(plan, r.inputs[R::weights], {3, 0, 1, 2}, 3);
  pack(plan, r.inputs[R::recurrent_weights], {0, 1, 4, 2, 3}, 4);
  pack(plan, r.inputs[R::later_weights], {0, 4, 1, 2, 3}, 4);
  const kernels::RecurrentBackward backward(layers, problem.threads(), problem.has_team());
  plan.workspace = backward.workspace();
  plan.footprint = backward.footprint();
  return [backward, binding = RecurrentBinding(problem)](const Arguments& a) {
    backward.run(binding.backward(a), a.workspace);
  };
}

}  // namespace

Plan plan_recurrent(const Problem& problem) {
  const Recurrence r = recurrence_of(problem);
  require_dtype(problem, r.inputs[R::x], {DType::f32});
  Plan plan = recurrent_layouts(problem);
  Run run = r.steps == 0 || r.batch == 0 ? run_without_steps(problem, plan, mapper())
            : r.has(R::projection)       ? plan_projected(problem, plan)
            : r.is_backward              ? plan_backward(problem, r, plan)
                                         : plan_forward(problem, r, plan);
  plan.run = [r, run = std::move(run), binding = RecurrentBinding(problem)](const Arguments& a) {
    const kernels::SequenceLengths lengths = binding.lengths(a);
    for (std::int64_t n = 0; n < r.batch; ++n) {
      if (!lengths.is_valid(lengths.given(n))) r.reject(lengths.given(n), n);
    }
    run(a);
  };
  return plan;
}

void add_rnn_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"rnn", "gru", "lstm", "rnn_backward", "gru_backward", "lstm_backward",
                         "projected_lstm", "projected_lstm_backward"})
    add_with_halves(kernels, highway_kernel(op, plan_recurrent));
}

}  // namespace opweave::cpu
