// Every indexing operator and backward is a gather, a scatter or both, after a copy or a fill.

#include "backends/common/index/scatter_reduce.hpp"
#include "backends/cpu/index/indexer.hpp"
#include "backends/cpu/items.hpp"
#include "backends/cpu/movement/fill.hpp"
#include "backends/cpu/planning.hpp"

namespace opweave::cpu {
namespace {

using kernels::Transfer;

/// A step of a plan. It checks the indices before it writes.
using Step = std::function<void(const Arguments&)>;

/// Gathers from the first input into an output.
Step gather_step(const Problem& problem, Plan& plan, const Selection& selection, int output) {
  plan.inputs[0] = as_strided(plan.inputs[0]);
  const Indexer indexer(problem, plan, selection, Transfer::gather, plan.inputs[0],
                        strided_output(problem, plan, output));
  return [indexer, output](const Arguments& a) {
    indexer.run(a, indexer.read_indices(a), a.inputs[0], a.outputs[output]);
  };
}

/// Copies the first input to the first output, unless the call runs in place.
Step copy_step(const Problem& problem, Plan& plan) {
  plan.inputs[0] = addressable(plan.inputs[0]);
  plan.outputs[0].may_overwrite = {0};
  const Descriptor& out = strided_output(problem, plan, 0);
  return [copy = make_copy(plan.inputs[0], {out}, problem.threads())](const Arguments& a) {
    if (a.outputs[0] != a.inputs[0]) copy.run(pointers(a.outputs[0], a.inputs[0]));
  };
}

Plan plan_read(const Problem& problem) {
  Plan plan(problem);
  plan.run = gather_step(problem, plan, selection_of(problem), 0);
  plan.takes_misaligned = is_aligned_but_for(problem, {0});
  return plan;
}

Plan plan_read_backward(const Problem& problem) {
  Plan plan(problem);
  plan.inputs[0] = as_strided(plan.inputs[0]);
  const Descriptor& table = strided_output(problem, plan, 0);
  const bool accumulates = plan.outputs[0].accumulates = problem.accumulates(0);
  const Indexer indexer(problem, plan, selection_of(problem), Transfer::add, table, plan.inputs[0]);
  plan.run = [indexer, accumulates,
              clear = make_fill(table.shape(), {table}, problem.threads())](const Arguments& a) {
    const void* const indices = indexer.read_indices(a);
    if (!accumulates) kernels::run(clear, {}, a.outputs[0]);
    indexer.run(a, indices, a.outputs[0], a.inputs[0]);
  };
  return plan;
}

Plan plan_write(const Problem& problem) {
  const Selection selection = selection_of(problem);
  Plan plan(problem);
  const Step copy = copy_step(problem, plan);
  const int source = selection.source;
  plan.inputs[source] = as_strided(plan.inputs[source]);
  const Indexer indexer(problem, plan, selection, selection.adds ? Transfer::add : Transfer::put,
                        plan.outputs[0].descriptor, plan.inputs[source]);
  plan.run = [indexer, copy, source](const Arguments& a) {
    const void* const indices = indexer.read_indices(a);
    copy(a);
    indexer.run(a, indices, a.outputs[0], a.inputs[source]);
  };
  return plan;
}

/// The gradient of `x`: that of the result, with zero wherever `x` was replaced.
Step grad_x_step(const Problem& problem, Plan& plan, const Selection& selection) {
  const Step copy = copy_step(problem, plan);
  const Descriptor& grad_x = plan.outputs[0].descriptor;
  const Indexer indexer(problem, plan, selection, Transfer::put, grad_x, {grad_x.dtype(), {}});
  return [indexer, copy, replaces = !selection.adds](const Arguments& a) {
    static constexpr std::uint64_t kZero = 0;
    const void* const indices = indexer.read_indices(a);
    copy(a);
    if (replaces) indexer.run(a, indices, a.outputs[0], &kZero);
  };
}

Plan plan_write_backward(const Problem& problem) {
  const Selection selection = selection_of(problem);
  Plan plan(problem);
  // The gather comes first, because the gradient of x may overwrite that of the result.
  std::vector<Step> steps;
  if (problem.wants(1)) steps.push_back(gather_step(problem, plan, selection, 1));
  if (problem.wants(0)) steps.push_back(grad_x_step(problem, plan, selection));
  plan.run = [steps = std::move(steps)](const Arguments& arguments) {
    for (const Step& step : steps) step(arguments);
  };
  return plan;
}

}  // namespace

void add_index_kernels(std::vector<Kernel>& kernels) {
  const auto add = [&](const Planner& planner, std::initializer_list<const char*> ops) {
    for (const char* op : ops) kernels.push_back(highway_kernel(op, planner));
  };
  add(plan_read, {"embedding", "gather", "index_select", "index"});
  add(plan_read_backward, {"embedding_backward", "gather_backward", "index_select_backward"});
  add(plan_write, {"scatter", "index_copy", "index_add", "index_put"});
  add(plan_write_backward, {"scatter_backward", "index_copy_backward", "index_add_backward"});
  kernels.push_back(highway_kernel("scatter_reduce", plan_scatter_reduce<Items>));
  kernels.push_back(highway_kernel("scatter_reduce_backward", plan_scatter_reduce_backward<Items>));
}

}  // namespace opweave::cpu
