#include "backends/common/softmax/losses.hpp"

namespace opweave {

Descriptor scores_like(const Descriptor& model) {
  const bool last = model.strided_like(model.dtype(), model.shape()).is_channels_last();
  return {model.dtype(), model.shape(), last ? "channels_last" : "row_major"};
}

Descriptor lay_out_class_gradient(const Problem& problem, Plan& plan) {
  const bool has_x = problem.op->name == "cross_entropy_backward";
  Descriptor scores = scores_like(has_x ? problem.input(1) : plan.outputs[0].descriptor);
  plan.outputs[0] = {scores, problem.accumulates(0)};
  if (has_x) {
    plan.inputs[1] = scores;
    plan.outputs[0].may_overwrite = {1};
  }
  return scores;
}

Descriptor targets_like(const ClassLoss& loss, const Descriptor& scores) {
  return loss.is_soft() ? scores.like(loss.targets_dtype, scores.shape())
                        : Descriptor(loss.targets_dtype, loss.positions());
}

kernels::ClassTargets unweighted_targets(const ClassLoss& loss) {
  const double smoothing = loss.options.label_smoothing;
  return {.element = element_of(loss.targets_dtype),
          .ignore_index = loss.options.ignore_index,
          .sum_of_weights = static_cast<float>(loss.classes()),
          .kept = static_cast<float>(1 - smoothing),
          .shared = static_cast<float>(smoothing / loss.classes())};
}

double mse_divisor(const Problem& problem) {
  const bool mean = problem.options<MseLossOptions>().reduction == Reduction::mean;
  return mean ? static_cast<double>(problem.input(1).size()) : 1;
}

Plan plan_squared_differences(const Problem& problem, Mapper mapper) {
  Plan plan = elementwise_layouts(problem);
  const std::vector<MapOperand> operands = {
      {plan.outputs[0].descriptor, problem.accumulates(0)}, {plan.inputs[0]}, {plan.inputs[1]}};
  plan.run = [map = mapper.map(problem, "squared_difference", problem.result().shape, operands)](
                 const Arguments& a) {
    map(pointers(a.outputs[0], a.inputs[0], a.inputs[1]), {}, a.queue);
  };
  return plan;
}

Plan plan_mse_backward(const Problem& problem, Mapper mapper) {
  Plan plan(problem);
  for (Descriptor& input : plan.inputs) input = addressable(input);
  std::vector<std::pair<int, MapPass>> maps;
  for (const int i : {0, 1}) {
    if (!problem.wants(i)) continue;
    const Descriptor out = problem.destination(i) ? addressable(problem.destination(i))
                                                  : result_like(problem, i, plan.inputs[1 + i]);
    plan.outputs[i] = {out, problem.accumulates(i)};
    const std::vector<MapOperand> operands = {
        {out, problem.accumulates(i)}, {plan.inputs[0]}, {plan.inputs[1]}, {plan.inputs[2]}};
    maps.emplace_back(i, mapper.map(problem, "scaled_difference", out.shape(), operands));
  }
  // The inputs are needed until the last gradient is made.
  plan.outputs[maps.back().first].may_overwrite = {0, 1, 2};
  plan.run = [maps, scale = 2 / mse_divisor(problem)](const Arguments& a) {
    for (const auto& [i, map] : maps) {
      map(pointers(a.outputs[i], a.inputs[0], a.inputs[1], a.inputs[2]), {i == 0 ? scale : -scale},
          a.queue);
    }
  };
  return plan;
}

}  // namespace opweave
