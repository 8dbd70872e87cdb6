#include "opweave/ops/reduce.hpp"

#include "backends/common/layouts.hpp"
#include "backends/common/reduce/cumprod.hpp"
#include "backends/cuda/elementwise/maps.hpp"
#include "backends/cuda/items.hpp"
#include "backends/cuda/reduce/reduction_walk.hpp"
#include "core/checked.hpp"
#include "kernels/cuda/movement/move.hpp"
#include "kernels/cuda/reduce/cumsum.hpp"
#include "ops/reduce/reduced_axes.hpp"

namespace opweave::cuda {
namespace {

namespace reductions = kernels::cuda::reductions;
using reductions::Reducer;

Plan plan_reduction(const Problem& problem, Reducer reducer, bool averages) {
  if (reducer != Reducer::sum) decline_f64(problem);
  const ReducedAxes axes = reduced_axes_of(problem);
  Plan plan(problem);
  const Descriptor& x = plan.inputs[0] = strided(plan.inputs[0]);
  const Descriptor out =
      problem.destination()
          ? strided(problem.destination())
          : result_like(problem, 0, with_unit_axes(x.like(x.dtype(), axes.kept), axes.result));
  plan.outputs[0] = {out, problem.accumulates(0), {0}};

  const Descriptor operands[] = {x, with_unit_axes(out, axes.kept)};
  const bool counts_positions = reducer == Reducer::argmin || reducer == Reducer::argmax;
  const reductions::Reduction reduction = {
      .reducer = reducer,
      .input = element_of(x.dtype()),
      .output = element_of(out.dtype()),
      .accumulate = problem.accumulates(0),
      .divisor = averages ? axes.degrees_of_freedom : 1,
      .walk = reduction_walk(problem, operands, counts_positions)};
  plan.workspace = reduction.walk.workspace();
  plan.run = [reduction](const Arguments& a) {
    launch(reduction, {a.inputs[0], a.outputs[0], a.workspace}, stream_for(a));
  };
  return plan;
}

/// The gradient of a sum or a mean: `grad`, broadcast and perhaps divided.
Plan plan_spread(const Problem& problem, bool divides) {
  const ReducedAxes axes = reduced_axes_of(problem);
  Plan plan = elementwise_layouts(problem);
  std::vector<MapOperand> operands = {{plan.outputs[0].descriptor, problem.accumulates(0)},
                                      {with_unit_axes(plan.inputs[0], axes.kept)}};
  // An elementwise map reads all its operands from device memory, so the factor 1 / count is
  // written to the workspace.
  const DType dtype = problem.input(0).dtype() == DType::f64 ? DType::f64 : DType::f32;
  if (divides) {
    operands.push_back({Descriptor(dtype, Shape())});
    plan.workspace = size_of(dtype);
  }
  const MapPass map = mapper().map(problem, divides ? "mul" : "", axes.input, operands);
  const std::uint64_t share =
      kernels::cuda::bits_of(element_of(dtype), 1 / static_cast<double>(axes.count));
  plan.run = [map, share, size = plan.workspace](const Arguments& a) {
    if (size > 0)
      kernels::cuda::fill({}, size, static_cast<std::byte*>(a.workspace), share, stream_for(a));
    map(pointers(a.outputs[0], a.inputs[0], a.workspace), {}, a.queue);
  };
  return plan;
}

Plan plan_gradient(const Problem& problem, Reducer reducer) {
  decline_f64(problem);
  const ReducedAxes axes = reduced_axes_of(problem);
  Plan plan(problem);
  const Descriptor& grad = plan.inputs[0] = strided(plan.inputs[0]);
  const Descriptor& x = plan.inputs[1] = strided(plan.inputs[1]);
  const Descriptor grad_x =
      problem.destination() ? strided(problem.destination()) : result_like(problem, 0, x);
  plan.outputs[0] = {grad_x, problem.accumulates(0), {0, 1}};

  const reductions::CoefficientArrays arrays = reductions::coefficients_of(reducer);
  const DType dtype = arrays.element == kernels::Element::f64 ? DType::f64 : DType::f32;
  const Descriptor coefficient = x.like(dtype, axes.kept);
  const Descriptor to_prepare[] = {x, coefficient, with_unit_axes(grad, axes.kept)};
  const reductions::Reduction prepare = {
      .reducer = reducer,
      .input = element_of(x.dtype()),
      .divisor = axes.degrees_of_freedom,
      .plane = round_up(coefficient.size(), kernels::cuda::teams::kChunkSize),
      .walk = reduction_walk(problem, to_prepare)};
  const WorkspacePart totals(plan, prepare.walk.workspace());
  const WorkspacePart coefficients(plan, checked_mul(prepare.plane, arrays.count * size_of(dtype)));

  const Descriptor to_apply[] = {x, grad_x, coefficient};
  std::vector<kernels::Loop> loops = loops_over(to_apply);
  if (x.size() == 0) loops = {{.size = 0}};
  const reductions::ChunkNest nest(kernels::simplify(loops), {}, true);
  plan.run = [=, accumulate = problem.accumulates(0)](const Arguments& a) {
    launch(prepare, {a.inputs[1], coefficients.in(a), totals.in(a), a.inputs[0]}, stream_for(a));
    apply_gradient(prepare, nest, a.inputs[1], coefficients.in(a), a.outputs[0], accumulate,
                   stream_for(a));
  };
  return plan;
}

Plan plan_cumsum(const Problem& problem, bool mirrored) {
  decline_f64(problem);
  const auto& options = problem.options<CumsumOptions>();
  Plan plan = plan_along_axis(problem, 0);
  const kernels::cuda::Cumsum cumsum = {
      {lines_of(plan.inputs[0], options.axis), {}, multiprocessors(problem)},
      element_of(problem.input(0).dtype()),
      {.exclusive = options.exclusive,
       .reverse = options.reverse != mirrored,
       .accumulate = problem.accumulates(0)}};
  plan.workspace = cumsum.lines.workspace();
  plan.run = [cumsum](const Arguments& a) {
    cumsum.run(a.inputs[0], a.outputs[0], a.workspace, stream_for(a));
  };
  return plan;
}

}  // namespace

void add_reduce_kernels(std::vector<Kernel>& kernels) {
  const auto add = [&](const char* op, auto planner, auto... settings) {
    kernels.push_back(
        own_kernel(op, [=](const Problem& problem) { return planner(problem, settings...); }));
  };
  add("sum", plan_reduction, Reducer::sum, false);
  add("prod", plan_reduction, Reducer::product, false);
  add("mean", plan_reduction, Reducer::sum, true);
  add("variance", plan_reduction, Reducer::variance, true);
  add("min", plan_reduction, Reducer::min, false);
  add("max", plan_reduction, Reducer::max, false);
  add("argmin", plan_reduction, Reducer::argmin, false);
  add("argmax", plan_reduction, Reducer::argmax, false);
  add("all", plan_reduction, Reducer::all, false);
  add("any", plan_reduction, Reducer::any, false);
  add("cumsum", plan_cumsum, false);
  add("sum_backward", plan_spread, false);
  add("mean_backward", plan_spread, true);
  add("prod_backward", plan_gradient, Reducer::product_gradient);
  add("variance_backward", plan_gradient, Reducer::variance_gradient);
  add("min_backward", plan_gradient, Reducer::min_gradient);
  add("max_backward", plan_gradient, Reducer::max_gradient);
  add("cumsum_backward", plan_cumsum, true);
  for (const char* op : {"cumprod", "cumprod_backward"})
    kernels.push_back(own_kernel(op, plan_cumprod<Items>));
}

}  // namespace opweave::cuda
