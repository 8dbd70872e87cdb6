#include "backends/cuda/gemm/contraction.hpp"

#include <algorithm>

#include "backends/common/elementwise/mapper.hpp"
#include "backends/cuda/elementwise/maps.hpp"
#include "backends/cuda/gemm/planning.hpp"
#include "core/checked.hpp"

namespace opweave::cuda {
namespace {

using kernels::cuda::Contraction;

struct Launch {
  GemmTask task;
  Contraction contraction;
  bool adds_bias;
};

Dims only_along(int axis, std::int64_t stride = 1) {
  Dims strides = Dims::filled(axis + 1, 0);
  strides[axis] = stride;
  return strides;
}

/// The axes on which the loops go outside an operand, into its padding.
std::vector<int> axes_exceeded(const ContractionPart& part, int role, const Shape& shape) {
  Dims lowest = part.origins[role];
  lowest.append(Dims::filled(shape.size() - lowest.size(), 0));
  Dims highest = lowest;
  for (const auto& [size, moves] : part.loops) {
    if (size == 0) return {};
    const auto [axis, count] = moves[role];
    if (axis >= 0) (count < 0 ? lowest : highest)[axis] += (size - 1) * count;
  }
  std::vector<int> axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (lowest[axis] < 0 || highest[axis] >= shape[axis]) axes.push_back(axis);
  }
  return axes;
}

Launch launch_of(const Problem& problem, const Plan& plan, GemmTask task,
                 const ContractionPart& part, int bias_axis) {
  const auto factor = [&](int i) -> const Descriptor& { return plan.inputs[task.inputs[i]]; };
  const auto window = [&](int i) { return axes_exceeded(part, task.roles[i], factor(i).shape()); };
  // Only the left factor may be read outside its shape, and its layout orders the loops. So the
  // padded factor goes left, or else the larger one.
  if (window(0).empty() && (!window(1).empty() || factor(1).size() > factor(0).size()))
    task = task.commuted();
  const Plan::Result& output = plan.outputs[task.output];
  const bool adds_bias = has_bias(problem);
  const auto [left, right, result] = task.roles;
  std::vector<Walked> arrays = {
      {left, factor(0).strides()},
      {right, factor(1).strides()},
      {result, output.descriptor.strides()},
      {result, adds_bias ? only_along(bias_axis, plan.inputs[2].strides()[0]) : Dims()}};
  for (const int axis : window(0)) arrays.push_back({left, only_along(axis)});

  Contraction c(group_loops(part.loops, arrays), multiprocessors(problem),
                workspace_left(problem, plan), element_of(factor(0).dtype()));
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const auto& [role, strides] = arrays[i];
    const Dims& origin = part.origins[role];
    for (int axis = 0; axis < std::min(origin.size(), strides.size()); ++axis)
      c.origin.of[i] = checked_add(c.origin.of[i], checked_mul(origin[axis], strides[axis]));
  }
  for (const int axis : window(0)) c.window_sizes[c.window_axes++] = factor(0).shape()[axis];
  c.result_element = element_of(output.descriptor.dtype());
  if (adds_bias) c.bias_element = element_of(plan.inputs[2].dtype());
  c.accumulate = output.accumulates;
  return {task, c, adds_bias};
}

ContractionPart whole(const GemmLoops& product) {
  ContractionPart part{product.loops};
  for (int role = 0; role < 3; ++role) {
    for (const std::int64_t before : product.margins[role].before)
      part.origins[role].push_back(-before);
  }
  return part;
}

ContractionPart empty_sums(int role, const Shape& shape) {
  ContractionPart part{{{0, {}}}};
  for (int axis = 0; axis < shape.size(); ++axis) {
    part.loops.push_back({shape[axis], {}});
    part.loops.back().moves[role].axis = axis;
  }
  return part;
}

/// The launches that compute an output from `parts`, each of which writes different elements.
std::vector<Launch> gather(const Problem& problem, const Plan& plan, const GemmTask& task,
                           std::span<const ContractionPart> parts, int bias_axis) {
  std::vector<Launch> launches;
  std::int64_t reached = 0;
  for (const ContractionPart& part : parts) {
    launches.push_back(launch_of(problem, plan, task, part, bias_axis));
    reached += launches.back().contraction.places();
  }
  const Plan::Result& output = plan.outputs[task.output];
  if (reached == output.descriptor.size()) return launches;
  // The parts miss some elements. So every element first gets an empty sum (zero or the bias), and
  // the parts overwrite that or add to it.
  if (output.accumulates) {
    for (Launch& launch : launches) launch.adds_bias = false;
  }
  const ContractionPart all = empty_sums(task.roles[2], output.descriptor.shape());
  launches.insert(launches.begin(), launch_of(problem, plan, task, all, bias_axis));
  return launches;
}

}  // namespace

Plan plan_contraction(const Problem& problem, const GemmLoops& product,
                      std::span<const ContractionPart> gathering) {
  Plan plan = gemm_layouts(problem);
  const BiasGradient bias_gradient(problem, plan, product.bias_axis);
  std::vector<Launch> launches;
  for (const GemmTask& p : gemm_tasks(problem)) {
    Descriptor& output = plan.outputs[p.output].descriptor;
    if (product.images && !problem.destination(p.output)) {
      const Descriptor& model = plan.inputs[first_factor(problem) + p.output];
      output = model.strided_like(output.dtype(), output.shape());
    }
    const bool gathers = !product.margins[p.roles[2]].before.empty();
    const bool adds_twice = gathers && has_bias(problem) && problem.accumulates(p.output);
    settle_output(problem, plan, p.output, 0, adds_twice);
    if (!gathers) {
      launches.push_back(launch_of(problem, plan, p, whole(product), product.bias_axis));
    } else {
      std::ranges::copy(gather(problem, plan, p, gathering, product.bias_axis),
                        std::back_inserter(launches));
    }
  }

  std::int64_t bytes = 0;
  for (const Launch& launch : launches) bytes = std::max(bytes, launch.contraction.workspace());
  const WorkspacePart parts(plan, bytes);
  const EpiloguePass passes(mapper(), problem, plan);
  plan.footprint = static_cast<std::int64_t>(launches.size() * sizeof(Launch));
  if (bytes > 0) plan.detail = "split sums";
  plan.run = [=, launches = std::move(launches)](const Arguments& a) {
    for (const auto& [p, contraction, adds_bias] : launches) {
      launch(contraction,
             {a.inputs[p.inputs[0]], a.inputs[p.inputs[1]], adds_bias ? a.inputs[2] : nullptr,
              a.outputs[p.output], parts.in(a)},
             stream_for(a));
    }
    passes.run(a);
    bias_gradient.run(a);
  };
  return plan;
}

}  // namespace opweave::cuda
