#include "backends/common/layouts.hpp"

#include <algorithm>

#include "core/layout/indices.hpp"

namespace opweave {

void require_dtype(const Problem& problem, int input, std::initializer_list<DType> allowed) {
  if (problem.has(input) && std::ranges::count(allowed, problem.input(input).dtype()) == 0) {
    decline(problem.input_name(input), " is ", problem.input(input).dtype(), ", and it takes ",
            join(allowed));
  }
}

Descriptor addressable(const Descriptor& d) {
  return d && d.is_opaque() ? Descriptor(d.dtype(), d.shape()) : d;
}

Descriptor unrounded_like(const Descriptor& model) {
  const DType dtype = is_half(model.dtype()) ? DType::f32 : model.dtype();
  return model.strided_like(dtype, model.shape());
}

Plan elementwise_layouts(const Problem& problem) {
  Plan plan(problem);
  for (Descriptor& input : plan.inputs) input = addressable(input);
  for (int k = 0; k < std::ssize(plan.outputs); ++k) {
    if (!problem.wants(k)) continue;
    Plan::Result& output = plan.outputs[k];
    output.descriptor = addressable(output.descriptor);
    output.accumulates = problem.accumulates(k);
    for (int i = static_cast<int>(plan.inputs.size()) - 1; i >= 0; --i) {
      const Descriptor& input = plan.inputs[i];
      output.may_overwrite.push_back(i);
      if (input && !problem.destination(k) && input.shape() == output.descriptor.shape())
        output.descriptor = result_like(problem, k, input);
    }
  }
  return plan;
}

Descriptor with_unit_axes(const Descriptor& d, const Shape& shape) {
  Dims strides = Dims::filled(shape.size(), 0);
  Block block;
  for (int axis = 0, own = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    while (d.shape()[own] == 1) ++own;
    if (own == d.block().axis) block = {axis, d.block().size};
    strides[axis] = d.strides()[own++];
  }
  return Descriptor::strided(d.dtype(), shape, strides, block);
}

kernels::AxisLines lines_of(const Descriptor& dense, std::int64_t axis) {
  if (dense.size() == 0) return {.outer = 0};
  const int wrapped = wrap_axis(axis, dense.rank());
  const std::int64_t length = dense.shape()[wrapped];
  const std::int64_t inner = dense.strides()[wrapped];
  return {dense.size() / (length * inner), length, inner};
}

Plan plan_along_axis(const Problem& problem, int model) {
  const Descriptor& given = problem.input(model);
  const Descriptor dense = given.strided_like(given.dtype(), given.shape());
  Plan plan(problem);
  plan.outputs[0] = {dense, problem.accumulates(0)};
  for (int i = 0; i < problem.input_count(); ++i) {
    plan.inputs[i] = dense;
    plan.outputs[0].may_overwrite.push_back(i);
  }
  return plan;
}

}  // namespace opweave
