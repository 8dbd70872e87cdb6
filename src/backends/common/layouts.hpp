#pragma once

#include <initializer_list>

#include "kernels/common/element.hpp"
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

}  // namespace opweave
