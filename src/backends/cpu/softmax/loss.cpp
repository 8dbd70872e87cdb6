#include "kernels/cpu/softmax/loss.hpp"

#include <numeric>

#include "backends/common/softmax/ctc.hpp"
#include "backends/common/softmax/losses.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/items.hpp"
#include "backends/cpu/planning.hpp"
#include "backends/cpu/reduce/totals.hpp"
#include "backends/cpu/softmax/line_panels.hpp"
#include "core/checked.hpp"

namespace opweave::cpu {
namespace {

/// A part of a plan's workspace.
class WorkspaceSlice {
 public:
  WorkspaceSlice(Plan& plan, std::int64_t bytes) : offset_(plan.workspace) {
    plan.workspace = checked_add(offset_, round_up(bytes, 64));
  }

  template <class T = float>
  T* in(const Arguments& a) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(a.workspace) + offset_);
  }

 private:
  std::int64_t offset_;
};

/// An input that is converted to f32 and broadcast to a given shape, row-major in the workspace.
class WidenedInput {
 public:
  WidenedInput(const Problem& problem, Plan& plan, int input, const Shape& shape)
      : input_(input),
        slice_(plan, Descriptor(DType::f32, shape).extent().size()),
        copy_(make_map(
            nullptr, shape,
            std::vector<MapOperand>{{Descriptor(DType::f32, shape)},
                                    {plan.inputs[input] = addressable(plan.inputs[input])}},
            1, problem.threads())) {}

  float* load(const Arguments& a) const {
    copy_.run(pointers(slice_.in(a), a.inputs[input_]));
    return slice_.in(a);
  }

 private:
  int input_;
  WorkspaceSlice slice_;
  kernels::Map copy_;
};

/// Holds row-major f32 losses in the workspace, and reduces or copies them to the output.
class Losses {
 public:
  Losses(const Problem& problem, Plan& plan, const Shape& shape, Reduction reduction)
      : descriptor_(DType::f32, shape),
        slice_(plan, descriptor_.extent().size()),
        sum_(reduction == Reduction::none
                 ? std::optional<Totals>()
                 : Totals(kernels::Reducer::sum, descriptor_, Dims::filled(shape.size(), 1),
                          problem.threads())),
        total_(plan, sum_ ? sum_->bytes() : 0),
        store_(make_copy(sum_ ? Descriptor(DType::f64, Shape()) : descriptor_,
                         {addressable(plan.outputs[0].descriptor), problem.accumulates(0)},
                         problem.threads())) {
    plan.outputs[0] = {addressable(plan.outputs[0].descriptor), problem.accumulates(0)};
  }

  float* in(const Arguments& a) const { return slice_.in(a); }

  void deliver(const Arguments& a, double divisor) const {
    if (!sum_) return store_.run(pointers(a.outputs[0], in(a)));
    auto* const total = total_.in<double>(a);
    sum_->run(in(a), total);
    *total /= divisor;
    store_.run(pointers(a.outputs[0], total));
  }

 private:
  Descriptor descriptor_;
  WorkspaceSlice slice_;
  std::optional<Totals> sum_;
  WorkspaceSlice total_;
  kernels::Map store_;
};

/// The targets and weights of a loss over classes.
class TargetReader {
 public:
  TargetReader(const Problem& problem, Plan& plan, const Descriptor& scores)
      : loss_(class_loss_of(problem)), shape_(loss_.positions()) {
    plan.inputs[loss_.targets] = targets_like(loss_, scores);
    if (problem.has(loss_.weights))
      weights_.emplace(problem, plan, loss_.weights, Shape{loss_.classes()});
  }

  const ClassLoss& loss() const { return loss_; }
  const Shape& shape() const { return shape_; }

  /// Adds soft targets to the panels of the scores.
  kernels::LinePanels with_targets(const kernels::LinePanels& panels) const {
    return loss_.is_soft() ? panels.with_second_input(element_of(loss_.targets_dtype)) : panels;
  }

  /// Returns the targets, and what the sum of the losses is divided by. Throws for a bad target.
  std::pair<kernels::ClassTargets, double> read(const Arguments& a) const {
    const std::int64_t classes = loss_.classes();
    kernels::ClassTargets t = unweighted_targets(loss_);
    t.targets = a.inputs[loss_.targets];
    if (weights_) t.weights = weights_->load(a);
    if (weights_ && t.shared > 0)
      t.sum_of_weights = static_cast<float>(std::accumulate(t.weights, t.weights + classes, 0.0));
    const std::int64_t count = shape_.product();
    double total_weight = t.is_soft() ? static_cast<double>(count) : 0;
    for (std::int64_t i = 0; !t.is_soft() && i < count; ++i) {
      if (t.ignores(i)) continue;
      if (t.target(i) < 0 || t.target(i) >= classes) loss_.reject(t.target(i), i);
      total_weight += t.weight(i);
    }
    return {t, loss_.options.reduction == Reduction::mean ? total_weight : 1};
  }

 private:
  ClassLoss loss_;
  Shape shape_;
  std::optional<WidenedInput> weights_;
};

Plan plan_class_loss(const Problem& problem) {
  Plan plan(problem);
  plan.inputs[0] = scores_like(problem.input(0));
  const TargetReader reader(problem, plan, plan.inputs[0]);
  const kernels::AxisLines lines = lines_of(plan.inputs[0], reader.loss().class_axis());
  const kernels::Element element = element_of(problem.input(0).dtype());
  const Losses losses(problem, plan, reader.shape(), reader.loss().options.reduction);
  const int threads = problem.threads();
  if (problem.op->name == "nll_loss") {
    plan.run = [=](const Arguments& a) {
      const auto [targets, divisor] = reader.read(a);
      kernels::nll_loss(lines, element, a.inputs[0], targets, losses.in(a), threads);
      losses.deliver(a, divisor);
    };
    return plan;
  }
  const kernels::LinePanels panels =
      reader.with_targets({lines, element, 1, kernels::LinePanels::Result::none, threads});
  plan.run = [=, buffers = WorkspaceSlice(plan, panels.workspace())](const Arguments& a) {
    const auto [targets, divisor] = reader.read(a);
    panels.run({a.inputs[0], targets.targets}, nullptr, buffers.in(a),
               [&](const kernels::LinePanel& panel) {
                 kernels::cross_entropy(panel, targets, losses.in(a));
               });
    losses.deliver(a, divisor);
  };
  return plan;
}

Plan plan_class_loss_backward(const Problem& problem) {
  const bool has_x = problem.op->name == "cross_entropy_backward";
  Plan plan(problem);
  const Descriptor scores = lay_out_class_gradient(problem, plan);
  const TargetReader reader(problem, plan, scores);
  const kernels::LinePanels panels =
      reader.with_targets(panels_of(scores, reader.loss().class_axis(), has_x ? 1 : 0, problem));
  const WidenedInput grad(problem, plan, 0, reader.shape());
  const auto kernel = has_x ? kernels::cross_entropy_backward : kernels::nll_loss_backward;
  plan.run = [=, buffers = WorkspaceSlice(plan, panels.workspace())](const Arguments& a) {
    const auto [targets, divisor] = reader.read(a);
    float* const grads = grad.load(a);
    // Only a mean has a divisor, and then all its losses have one gradient.
    if (divisor != 1)
      std::fill_n(grads, reader.shape().product(), static_cast<float>(grads[0] / divisor));
    panels.run({a.inputs[1], targets.targets}, a.outputs[0], buffers.in(a),
               [&](const kernels::LinePanel& panel) { kernel(panel, targets, grads); });
  };
  return plan;
}

Plan plan_mse(const Problem& problem) {
  const Reduction reduction = problem.options<MseLossOptions>().reduction;
  if (reduction == Reduction::none) return plan_squared_differences(problem, mapper());
  Plan plan(problem);
  const DType dtype = problem.input(0).dtype();
  plan.inputs[0] = plan.inputs[1] = problem.input(0).like(dtype, problem.input(0).shape());
  // The count includes a blocked layout's padding, which is zero in both inputs.
  const std::int64_t count = plan.inputs[0].extent().size() / size_of(dtype);
  const Losses sums(problem, plan, {ceil_div(count, kernels::kSquaresPerSum)}, reduction);
  plan.run = [=, divisor = mse_divisor(problem), threads = problem.threads()](const Arguments& a) {
    kernels::sum_squared_differences(element_of(dtype), a.inputs[0], a.inputs[1], count, sums.in(a),
                                     threads);
    sums.deliver(a, divisor);
  };
  return plan;
}

}  // namespace

void add_loss_kernels(std::vector<Kernel>& kernels) {
  const auto add = [&](const char* op, Plan (*planner)(const Problem&)) {
    kernels.push_back(highway_kernel(op, [planner](const Problem& problem) {
      require_dtype(problem, 0, {DType::f32, DType::bf16, DType::f16});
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
    kernels.push_back(highway_kernel(op, plan_ctc<Items>));
}

}  // namespace opweave::cpu
