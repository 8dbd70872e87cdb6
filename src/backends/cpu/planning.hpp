#pragma once

#include <initializer_list>

#include "backends/cpu/backend.hpp"
#include "kernels/common/element.hpp"

/// What the CPU kernels' planning functions share.
namespace opweave::cpu {

/// The planning function of a kernel with one variant.
using Planner = std::function<Plan(const Problem&)>;

/// The kernel "highway.<op>".
Kernel highway_kernel(const std::string& op, Planner planner);

/// Adds `kernel` and, after it, "<name>_in_f32", which serves the half types by running `kernel` in
/// f32. The dispatcher does and counts the conversions.
void add_with_halves(std::vector<Kernel>& kernels, const Kernel& kernel);

/// Declines unless the input, if present, has one of these dtypes.
void require_dtype(const Problem& problem, int input, std::initializer_list<DType> allowed);

/// `d`, or row-major in its place if only its backend can read it.
Descriptor addressable(const Descriptor& d);

inline kernels::Element element_of(DType dtype) {
  static_assert(static_cast<int>(DType::boolean) == static_cast<int>(kernels::Element::boolean));
  return static_cast<kernels::Element>(dtype);
}

}  // namespace opweave::cpu
