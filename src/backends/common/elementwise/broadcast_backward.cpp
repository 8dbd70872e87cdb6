// Each gradient is one pass of a functor. If its operand was broadcast, the pass writes unrounded
// terms to the workspace, which are then summed.

#include <algorithm>
#include <numeric>

#include "backends/common/elementwise/functor_plans.hpp"
#include "core/checked.hpp"

namespace opweave {
namespace {

constexpr int kGrad = 0;

/// A gradient before it is summed: a functor of these inputs, or `grad` itself.
struct Term {
  std::string_view functor = {};
  std::vector<int> inputs = {kGrad};
};

struct Rule {
  std::string op;
  std::array<Term, 2> terms;
};

class Gradient {
 public:
  Gradient(Mapper mapper, const Problem& problem, const Plan& plan, int output, const Term& term)
      : output_(output) {
    const MapOperand result = {plan.outputs[output].descriptor, plan.outputs[output].accumulates};
    const Descriptor& grad = plan.inputs[kGrad];

    if (result.descriptor.shape() == grad.shape()) {
      pass_.emplace(mapper, problem, plan, term.functor, result, term.inputs);
      return;
    }
    Descriptor terms = grad;
    if (!term.functor.empty()) {
      terms = unrounded_like(grad);
      terms_bytes_ = round_up(terms.extent().size(), kStorageAlignment);
      pass_.emplace(mapper, problem, plan, term.functor, MapOperand{terms}, term.inputs);
    }
    sum_ = mapper.sum(problem, terms, result);
  }

  int output() const { return output_; }
  std::int64_t workspace() const { return sum_ ? checked_add(terms_bytes_, sum_->workspace) : 0; }

  void run(const Arguments& arguments) const {
    void* const result = arguments.outputs[output_];
    if (pass_) pass_->run(arguments, sum_ ? arguments.workspace : result);
    if (!sum_) return;
    sum_->run(pass_ ? arguments.workspace : arguments.inputs[kGrad], result,
              static_cast<std::byte*>(arguments.workspace) + terms_bytes_, arguments.queue);
  }

 private:
  int output_;
  std::optional<FunctorPass> pass_;
  std::optional<SumPass> sum_;
  std::int64_t terms_bytes_ = 0;
};

Plan plan_backward(Mapper mapper, const Rule& rule, const Problem& problem) {
  Plan plan(problem);
  for (Descriptor& input : plan.inputs) input = addressable(input);
  const Descriptor& grad = plan.inputs[kGrad];

  // Only the gradient that is computed last may go over an input, so that is the larger one.
  const bool b_is_larger = problem.result(1).shape.product() > problem.result(0).shape.product();
  std::vector<Gradient> gradients;
  for (const int i : b_is_larger ? std::array{0, 1} : std::array{1, 0}) {
    if (!problem.wants(i)) continue;
    Plan::Result& output = plan.outputs[i];
    const bool follows_grad = !problem.destination(i) && output.descriptor.rank() == grad.rank();
    output.descriptor =
        follows_grad ? result_like(problem, i, grad) : addressable(output.descriptor);
    output.accumulates = problem.accumulates(i);
    const Gradient& gradient = gradients.emplace_back(mapper, problem, plan, i, rule.terms[i]);
    plan.workspace = std::max(plan.workspace, gradient.workspace());
  }
  std::vector<int>& overwritten = plan.outputs[gradients.back().output()].may_overwrite;
  overwritten.resize(plan.inputs.size());
  std::iota(overwritten.begin(), overwritten.end(), 0);

  plan.run = [gradients = std::move(gradients)](const Arguments& arguments) {
    for (const Gradient& gradient : gradients) gradient.run(arguments);
  };
  return plan;
}

}  // namespace

void add_broadcast_backward_planners(Planners& planners, Mapper mapper) {
  const std::vector<int> all = {0, 1, 2};
  const std::vector<int> swapped = {0, 2, 1};
  const Rule rules[] = {
      {"add_backward", {Term{}, {}}},
      {"sub_backward", {Term{}, {"neg"}}},
      {"mul_backward", {Term{"mul", {0, 2}}, {"mul", {0, 1}}}},
      {"div_backward", {Term{"div", {0, 2}}, {"div_grad_b", all}}},
      {"fmod_backward", {Term{}, {"fmod_grad_b", all}}},
      {"remainder_backward", {Term{}, {"remainder_grad_b", all}}},
      {"pow_backward", {Term{"pow_grad_a", all}, {"pow_grad_b", all}}},
      {"minimum_backward", {Term{"maximum_grad_a", swapped}, {"maximum_grad_a", all}}},
      {"maximum_backward", {Term{"maximum_grad_a", all}, {"maximum_grad_a", swapped}}},
      {"prelu_backward", {Term{"prelu_grad_x", all}, {"prelu_grad_weights", {0, 1}}}},
      {"where_backward", {Term{"where_grad_a", {0, 1}}, {"where_grad_b", {0, 1}}}},
  };
  for (const Rule& rule : rules)
    planners.emplace_back(rule.op, std::bind_front(plan_backward, mapper, rule));
}

}  // namespace opweave
