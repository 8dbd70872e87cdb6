#pragma once

#include <initializer_list>

#include "kernels/common/axis_lines.hpp"
#include "kernels/common/element.hpp"
#include "opweave/descriptor.hpp"
#include "opweave/extend/kernel.hpp"

/// What the planning functions of every backend's own kernels share.
namespace opweave {

/// The planning function of a kernel with one variant.
using Planner = std::function<Plan(const Problem&)>;

/// Declines unless the input, if present, has one of these dtypes.
void require_dtype(const Problem& problem, int input, std::initializer_list<DType> allowed);

/// `d`, or row-major in its place if only its backend can read it.
Descriptor addressable(const Descriptor& d);

/// An array for intermediate values, in the type that `model` is computed in and its axis order.
Descriptor unrounded_like(const Descriptor& model);

/// The problem with f32 for each narrow type of its outputs and of its inputs from this one on, or
/// nothing if it has none. The dispatcher converts for a plan of that.
std::optional<Problem> in_f32(Problem problem, int first_input, bool (*is_narrow)(DType) = is_half);

/// A plan whose first output follows the layout of its inputs, may overwrite any of them and
/// accumulates. It has no `run` yet.
Plan elementwise_layouts(const Problem& problem);

inline kernels::Element element_of(DType dtype) {
  static_assert(static_cast<int>(DType::boolean) == static_cast<int>(kernels::Element::boolean));
  return static_cast<kernels::Element>(dtype);
}

/// The same memory under a shape that differs from its own only in axes of size 1.
Descriptor with_unit_axes(const Descriptor& d, const Shape& shape);

/// `dense` is strided and has no gaps. `axis` may count from the end.
kernels::AxisLines lines_of(const Descriptor& dense, std::int64_t axis);

/// A plan whose operands are all dense, in the axis order of input `model`, and whose output
/// accumulates and may overwrite any input. It has no `run` yet.
Plan plan_along_axis(const Problem& problem, int model);

}  // namespace opweave
