// Every indexing operator and backward checks its indices, and is then a gather, a scatter or both,
// after a copy or a fill.

#include "backends/common/index/scatter_reduce.hpp"
#include "backends/cuda/elementwise/maps.hpp"
#include "backends/cuda/index/indexer.hpp"
#include "backends/cuda/items.hpp"
#include "kernels/cuda/movement/move.hpp"

namespace opweave::cuda {
namespace {

using Step = std::function<void(const Arguments&)>;

/// Runs the steps once the indices are checked.
Step checked(const IndexReader& reader, std::vector<Step> steps) {
  return [reader, steps = std::move(steps)](const Arguments& a) {
    reader.check(a);
    for (const Step& step : steps) step(a);
  };
}

/// Gathers from the first input into an output.
Step gather_step(const Problem& problem, Plan& plan, const IndexReader& reader, int output) {
  plan.inputs[0] = as_strided(plan.inputs[0]);
  const Gather gather(reader, plan.inputs[0], strided_output(problem, plan, output));
  return [gather, output](const Arguments& a) { gather.run(a, a.inputs[0], a.outputs[output]); };
}

/// Scatters an input into the first output, whose layout must already be chosen.
Step scatter_step(Plan& plan, const IndexReader& reader, int input) {
  plan.inputs[input] = as_strided(plan.inputs[input]);
  const Scatter scatter(plan, reader, plan.outputs[0].descriptor, plan.inputs[input]);
  return [scatter, input](const Arguments& a) { scatter.run(a, a.outputs[0], a.inputs[input]); };
}

/// Makes the first output a copy of the first input, unless both are the same memory.
Step copy_step(const Problem& problem, Plan& plan) {
  plan.inputs[0] = addressable(plan.inputs[0]);
  plan.outputs[0].may_overwrite = {0};
  const Descriptor& out = strided_output(problem, plan, 0);
  const std::vector<MapOperand> operands = {{out}, {plan.inputs[0]}};
  return [copy = mapper().map(problem, {}, out.shape(), operands)](const Arguments& a) {
    if (a.outputs[0] != a.inputs[0]) copy(pointers(a.outputs[0], a.inputs[0]), {}, a.queue);
  };
}

/// Zeroes the first output, which is strided.
Step clear_step(const Descriptor& out) {
  const MapOperand operands[] = {{out}};
  return [boxes = simple_boxes(out.shape(), operands),
          size = size_of(out.dtype())](const Arguments& a) {
    for (const kernels::Box& box : boxes)
      kernels::cuda::fill(box.loops, size, a.output<std::byte>(), 0, stream_for(a));
  };
}

Plan plan_read(const Problem& problem) {
  Plan plan(problem);
  const IndexReader reader(problem, plan, selection_of(problem), false);
  plan.run = checked(reader, {gather_step(problem, plan, reader, 0)});
  return plan;
}

Plan plan_read_backward(const Problem& problem) {
  Plan plan(problem);
  const IndexReader reader(problem, plan, selection_of(problem), true);
  const Descriptor& table = strided_output(problem, plan, 0);
  plan.outputs[0].accumulates = problem.accumulates(0);
  std::vector<Step> steps;
  if (!problem.accumulates(0)) steps.push_back(clear_step(table));
  steps.push_back(scatter_step(plan, reader, 0));
  plan.run = checked(reader, std::move(steps));
  return plan;
}

Plan plan_write(const Problem& problem) {
  const Selection selection = selection_of(problem);
  Plan plan(problem);
  const IndexReader reader(problem, plan, selection, true);
  plan.run =
      checked(reader, {copy_step(problem, plan), scatter_step(plan, reader, selection.source)});
  return plan;
}

Plan plan_write_backward(const Problem& problem) {
  const Selection selection = selection_of(problem);
  Plan plan(problem);
  // The gradient of x is that of the result, with zero wherever x was replaced.
  const bool zeroes = problem.wants(0) && !selection.adds;
  const IndexReader reader(problem, plan, selection, zeroes);
  // The gather comes first, because the gradient of x may overwrite that of the result.
  std::vector<Step> steps;
  if (problem.wants(1)) steps.push_back(gather_step(problem, plan, reader, 1));
  if (problem.wants(0)) steps.push_back(copy_step(problem, plan));
  if (zeroes) {
    const Descriptor& grad_x = plan.outputs[0].descriptor;
    const Scatter zeros(plan, reader, grad_x, {grad_x.dtype(), Shape()});
    steps.emplace_back([zeros](const Arguments& a) { zeros.run(a, a.outputs[0], nullptr); });
  }
  plan.run = checked(reader, std::move(steps));
  return plan;
}

}  // namespace

void add_index_kernels(std::vector<Kernel>& kernels) {
  const auto add = [&](const Planner& planner, std::initializer_list<const char*> ops) {
    for (const char* op : ops) kernels.push_back(own_kernel(op, planner));
  };
  add(plan_read, {"embedding", "gather", "index_select", "index"});
  add(plan_read_backward, {"embedding_backward", "gather_backward", "index_select_backward"});
  add(plan_write, {"scatter", "index_copy", "index_add", "index_put"});
  add(plan_write_backward, {"scatter_backward", "index_copy_backward", "index_add_backward"});
  kernels.push_back(own_kernel("scatter_reduce", plan_scatter_reduce<Items>));
  kernels.push_back(own_kernel("scatter_reduce_backward", plan_scatter_reduce_backward<Items>));
}

}  // namespace opweave::cuda
