#include "graph/ir/budget.hpp"

#include <algorithm>
#include <utility>

#include "opweave/extend/text.hpp"

namespace opweave::graph {
namespace {

constinit thread_local Budget* current_budget = nullptr;

}  // namespace

Budget::Budget(const Policy& policy)
    : policy_(policy), outer_(std::exchange(current_budget, this)) {}

Budget::~Budget() { current_budget = outer_; }

Budget::Paid::Paid() : budget_(std::exchange(current_budget, nullptr)) {}

Budget::Paid::~Paid() { current_budget = budget_; }

Budget* Budget::current() { return current_budget; }

void Budget::spend(double operations) {
  operations_ += operations;
  if (operations_ > policy_.operation_limit) {
    fail(ErrorCode::unsupported, "the graph needs ", operations_,
         " operations or more, expected at most the operation_limit of ", policy_.operation_limit);
  }
}

void Budget::charge(const Call& call) {
  Problem problem;
  problem.op = &call.op;
  problem.settings.assign(call.op, call.options);
  for (const Array& input : call.inputs)
    problem.inputs.push_back({input ? input.descriptor() : Descriptor()});
  problem.inputs.resize(std::max(problem.inputs.size(), call.op.inputs.size()));
  for (const std::optional<Spec>& spec : infer(call)) {
    const std::size_t i = problem.outputs.size();
    const Output* const given = i < call.outputs.size() ? &call.outputs[i] : nullptr;
    const bool is_wanted = spec && given != nullptr && given->request != Request::skip;
    problem.outputs.push_back(
        {.request = is_wanted ? Request::write : Request::skip, .spec = spec});
    if (is_wanted && !given->destination)
      eager_bytes_ += static_cast<double>(spec->shape.product()) * size_of(spec->dtype);
  }
  expect_room(eager_bytes_);
  spend(operations_of(problem));
}

void Budget::expect_room(double bytes) const {
  if (held_ + bytes > static_cast<double>(policy_.memory_limit)) {
    fail(ErrorCode::out_of_memory, "the graph needs ", held_ + bytes,
         " bytes or more, expected at most the memory_limit of ", policy_.memory_limit);
  }
}

void Budget::expect_trips(std::int64_t count) const {
  if (count > policy_.trip_limit - trips_) {
    fail(ErrorCode::unsupported, "the graph runs its subgraphs more often than the trip_limit of ",
         policy_.trip_limit);
  }
}

void Budget::take_trip() {
  expect_trips(1);
  ++trips_;
}

double operations_of(const Problem& problem) {
  double elements = 0;
  for (const Problem::Input& input : problem.inputs)
    elements += input.descriptor ? static_cast<double>(input.descriptor.size()) : 0;
  for (const Problem::Result& output : problem.outputs)
    elements += output.spec ? static_cast<double>(output.spec->shape.product()) : 0;
  return problem.op->flops ? std::max(problem.op->flops(problem), elements) : elements;
}

double operations_of(const Function& function, const Node& node) {
  if (node.op == nullptr) return 0;
  Problem problem;
  problem.op = node.op;
  problem.settings = node.options;
  problem.epilogue = node.epilogue;
  for (const ValueId operand : node.operands()) {
    Problem::Input& input = problem.inputs.emplace_back();
    if (operand == kNone) continue;
    const auto [dtype, shape] = function.type(operand).example();
    input.descriptor = {dtype, shape};
  }
  for (const ValueId output : node.outputs) {
    problem.outputs.push_back(output == kNone
                                  ? Problem::Result{.request = Request::skip}
                                  : Problem::Result{.spec = function.type(output).example()});
  }
  return operations_of(problem);
}

}  // namespace opweave::graph
