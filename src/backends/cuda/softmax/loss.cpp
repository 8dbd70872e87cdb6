#include "kernels/cuda/softmax/loss.hpp"

#include "backends/common/softmax/ctc.hpp"
#include "backends/common/softmax/losses.hpp"
#include "backends/cuda/elementwise/maps.hpp"
#include "backends/cuda/index/data_check.hpp"
#include "backends/cuda/items.hpp"
#include "backends/cuda/planning.hpp"
#include "kernels/cuda/threads/fold.hpp"

namespace opweave::cuda {
namespace {

using kernels::Element;
using kernels::cuda::ClassScores;
using kernels::cuda::fold_workspace;
using kernels::cuda::LossOutput;

/// The targets and weights of a loss over classes, for scores in a layout of `scores_like`.
class TargetReader {
 public:
  TargetReader(const Problem& problem, Plan& plan, const Descriptor& scores)
      : loss_(class_loss_of(problem)),
        scores_{lines_in(scores), element_of(scores.dtype()), unweighted_targets(loss_)},
        summary_(plan, sizeof(kernels::cuda::TargetSummary)),
        fold_(plan, fold_workspace(std::max(positions(), loss_.classes()))),
        check_(problem, [loss = loss_](const kernels::cuda::OutOfRange& bad_index) {
          loss.reject(bad_index.value, bad_index.place);
        }) {
    plan.inputs[loss_.targets] = targets_like(loss_, scores);
    if (problem.has(loss_.weights))
      plan.inputs[loss_.weights] = Descriptor(DType::f32, {loss_.classes()});
  }

  Reduction reduction() const { return loss_.options.reduction; }
  std::int64_t positions() const { return scores_.positions(); }
  /// Workspace that is free once `read` has returned, and large enough to sum over the positions.
  void* fold_space(const Arguments& a) const { return fold_.in(a); }

  /// Checks the targets, and returns the call's scores and targets as the kernels take them.
  ClassScores read(const Arguments& a, const void* x) const {
    ClassScores scores = scores_;
    scores.targets.targets = a.inputs[loss_.targets];
    scores.targets.weights = a.input<float>(loss_.weights);
    scores.summary = summary_.in<kernels::cuda::TargetSummary>(a);
    scores.x = x;
    check_.run(a, [&](const kernels::cuda::ErrorReport& report) {
      check_targets(scores, report, fold_.in(a), stream_for(a));
    });
    return scores;
  }

 private:
  kernels::AxisLines lines_in(const Descriptor& scores) const {
    const std::int64_t count = scores.size() / loss_.classes();
    if (count == 0 || scores.rank() == 1 || scores.is_channels_last())
      return {count, loss_.classes(), 1};
    return {scores.shape()[0], loss_.classes(), count / scores.shape()[0]};
  }

  ClassLoss loss_;
  ClassScores scores_;
  WorkspacePart summary_;
  WorkspacePart fold_;
  DataCheck check_;
};

Plan plan_class_loss(const Problem& problem) {
  Plan plan(problem);
  plan.inputs[0] = scores_like(problem.input(0));
  const TargetReader reader(problem, plan, plan.inputs[0]);
  const bool accumulates = problem.accumulates(0);
  plan.outputs[0] = {{problem.result().dtype, problem.result().shape}, accumulates};
  const bool reduces = reader.reduction() != Reduction::none;
  const WorkspacePart unreduced(plan, reduces ? reader.positions() * size_of(DType::f32) : 0);
  plan.run = [=, has_logits = problem.op->name == "cross_entropy",
              processors = multiprocessors(problem)](const Arguments& a) {
    const ClassScores scores = reader.read(a, a.inputs[0]);
    const LossOutput out{a.outputs[0], scores.element, accumulates};
    const LossOutput losses = reduces ? LossOutput{unreduced.in(a), Element::f32} : out;
    if (has_logits) {
      kernels::cuda::cross_entropy(scores, losses, processors, stream_for(a));
    } else {
      kernels::cuda::nll_loss(scores, losses, stream_for(a));
    }
    if (!reduces) return;
    sum_losses(scores, unreduced.in<float>(a), reader.reduction() == Reduction::mean, out,
               reader.fold_space(a), stream_for(a));
  };
  return plan;
}

Plan plan_class_loss_backward(const Problem& problem) {
  Plan plan(problem);
  const TargetReader reader(problem, plan, lay_out_class_gradient(problem, plan));
  plan.inputs[0] = Descriptor(problem.input(0).dtype(), problem.input(0).shape());
  plan.run = [reader, has_x = problem.op->name == "cross_entropy_backward",
              accumulates = problem.accumulates(0),
              processors = multiprocessors(problem)](const Arguments& a) {
    const ClassScores scores = reader.read(a, has_x ? a.inputs[1] : nullptr);
    const kernels::cuda::LossGradient grad{a.inputs[0], reader.reduction() != Reduction::none,
                                           reader.reduction() == Reduction::mean};
    class_loss_backward(scores, grad, {a.outputs[0], scores.element, accumulates}, processors,
                        stream_for(a));
  };
  return plan;
}

Plan plan_mse(const Problem& problem) {
  if (problem.options<MseLossOptions>().reduction == Reduction::none)
    return plan_squared_differences(problem, mapper());
  Plan plan(problem);
  const DType dtype = problem.input(0).dtype();
  plan.inputs[0] = plan.inputs[1] = problem.input(0).like(dtype, problem.input(0).shape());
  const bool accumulates = plan.outputs[0].accumulates = problem.accumulates(0);
  // The count includes a blocked layout's padding, which is zero in both inputs.
  const std::int64_t count = plan.inputs[0].extent().size() / size_of(dtype);
  plan.run = [=, divisor = mse_divisor(problem),
              space = WorkspacePart(plan, fold_workspace(count))](const Arguments& a) {
    kernels::cuda::sum_squared_differences(a.inputs[0], a.inputs[1], count, divisor,
                                           {a.outputs[0], element_of(dtype), accumulates},
                                           space.in(a), stream_for(a));
  };
  return plan;
}

}  // namespace

void add_loss_kernels(std::vector<Kernel>& kernels) {
  const auto add = [&](const char* op, Plan (*planner)(const Problem&)) {
    kernels.push_back(own_kernel(op, [planner](const Problem& problem) {
      decline_f64(problem);
      return planner(problem);
    }));
  };
  add("cross_entropy", plan_class_loss);
  add("cross_entropy_backward", plan_class_loss_backward);
  add("nll_loss", plan_class_loss);
  add("nll_loss_backward", plan_class_loss_backward);
  add("mse_loss", plan_mse);
  add("mse_loss_backward", [](const Problem& p) { return plan_mse_backward(p, mapper()); });
  for (const char* op : {"ctc_loss", "ctc_loss_backward"})
    kernels.push_back(own_kernel(op, plan_ctc<Items>));
}

}  // namespace opweave::cuda
