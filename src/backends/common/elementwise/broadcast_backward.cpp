// Each gradient is one pass of a functor. If its operand was broadcast, the pass writes unrounded
// terms to the workspace, which are then summed.

#include <algorithm>
#include <numeric>

#include "backends/common/elementwise/mapper.hpp"
#include "core/checked.hpp"

namespace opweave {
namespace {

constexpr int kGrad = 0;

using Term = ElementwiseDef::Term;

TapePass pass_of(Mapper mapper, const Problem& problem, const Plan& plan, const Term& term,
                 const MapOperand& output) {
  std::vector<MapOperand> operands = {output};
  for (const int i : term.inputs) operands.push_back({plan.inputs[i]});
  LoweredTape lowered = tape_of(term.functor, operands);
  lowered.sources = term.inputs;
  return {mapper, problem, std::move(lowered)};
}

class Gradient {
 public:
  Gradient(Mapper mapper, const Problem& problem, const Plan& plan, int output, const Term& term)
      : output_(output) {
    const MapOperand result = {plan.outputs[output].descriptor, plan.outputs[output].accumulates};
    const Descriptor& grad = plan.inputs[kGrad];

    if (result.descriptor.shape() == grad.shape()) {
      pass_ = pass_of(mapper, problem, plan, term, result);
      return;
    }
    Descriptor terms = grad;
    if (!term.functor.empty()) {
      terms = unrounded_like(grad);
      terms_bytes_ = round_up(terms.extent().size(), kStorageAlignment);
      pass_ = pass_of(mapper, problem, plan, term, {terms});
    }
    sum_ = mapper.sum(problem, terms, result);
  }

  int output() const { return output_; }
  std::int64_t workspace() const { return sum_ ? checked_add(terms_bytes_, sum_->workspace) : 0; }

  void run(const Arguments& arguments) const {
    void* const result = arguments.outputs[output_];
    if (pass_) pass_->run(arguments, {sum_ ? &arguments.workspace : &result, 1});
    if (!sum_) return;
    sum_->run(pass_ ? arguments.workspace : arguments.inputs[kGrad], result,
              static_cast<std::byte*>(arguments.workspace) + terms_bytes_, arguments.queue);
  }

 private:
  int output_;
  std::optional<TapePass> pass_;
  std::optional<SumPass> sum_;
  std::int64_t terms_bytes_ = 0;
};

}  // namespace

Plan plan_broadcast_backward(Mapper mapper, const Problem& problem) {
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
    const Gradient& gradient =
        gradients.emplace_back(mapper, problem, plan, i, problem.op->elementwise->terms[i]);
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

}  // namespace opweave
