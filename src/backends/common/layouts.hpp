#pragma once

#include <initializer_list>

#include "kernels/common/axis_lines.hpp"
#include "kernels/common/element.hpp"
#include "ops/in_f32.hpp"
#include "opweave/descriptor.hpp"
#include "opweave/extend/kernel.hpp"

/// Planning helpers for our own kernels, shared by all backends.
namespace opweave {

/// The planning function of a kernel with one variant.
using Planner = std::function<Plan(const Problem&)>;

/// Declines unless the input, if present, has one of these dtypes.
void require_dtype(const Problem& problem, int input, std::initializer_list<DType> allowed);

/// `d`, or a row-major descriptor if `d` is opaque, so that only its own backend can read it.
Descriptor addressable(const Descriptor& d);

/// A descriptor for intermediate values, with the shape and axis order of `model`. It is f32 if
/// `model` is f16 or bf16, and otherwise of the same dtype.
Descriptor unrounded_like(const Descriptor& model);

/// A plan whose outputs follow the layout of its inputs, may overwrite any of them and
/// accumulate. It has no `run` yet.
Plan elementwise_layouts(const Problem& problem);

inline kernels::Element element_of(DType dtype) {
  static_assert(static_cast<int>(DType::boolean) == static_cast<int>(kernels::Element::boolean));
  return static_cast<kernels::Element>(dtype);
}

/// A view of `d` with `shape`, which differs from its own only in axes of size 1.
Descriptor with_unit_axes(const Descriptor& d, const Shape& shape);

/// Splits `dense`, which is strided and has no gaps, into lines along `axis`. A negative `axis`
/// counts from the end.
kernels::AxisLines lines_of(const Descriptor& dense, std::int64_t axis);

/// A plan whose operands are all dense, in the axis order of input `model`, and whose output
/// accumulates and may overwrite any input. It has no `run` yet.
Plan plan_along_axis(const Problem& problem, int model);

}  // namespace opweave
