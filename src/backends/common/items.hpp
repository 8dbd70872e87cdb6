#pragma once

#include <functional>

#include "backends/common/layouts.hpp"
#include "backends/common/workspace.hpp"
#include "core/checked.hpp"
#include "core/layout/indices.hpp"
#include "kernels/common/jobs/items.hpp"

/// Planning for the jobs of kernels/common/jobs/items.hpp. A planning function is a template over a
/// backend's `Items`, which runs jobs: see backends/cpu/items.hpp.
namespace opweave {

/// Throws for what a check has found.
using RejectValue = std::function<void(const kernels::BadValue&)>;

/// A plan that reads the operator's own inputs, and writes its outputs, in row-major order.
inline Plan row_major_plan(const Problem& problem) {
  Plan plan(problem);
  const auto make_row_major = [](Descriptor& d) {
    if (d) d = {d.dtype(), d.shape()};
  };
  for (int i = 0; i < problem.input_count(); ++i) make_row_major(plan.inputs[i]);
  for (Plan::Result& output : plan.outputs) make_row_major(output.descriptor);
  return plan;
}

/// The same with f32 in place of the half types, which the dispatcher then converts.
inline Plan row_major_plan_without_halves(const Problem& problem) {
  Plan plan = row_major_plan(problem);
  const auto widen = [](Descriptor& d) {
    if (d && is_half(d.dtype())) d = {DType::f32, d.shape()};
  };
  for (Descriptor& input : plan.inputs) widen(input);
  for (Plan::Result& output : plan.outputs) widen(output.descriptor);
  return plan;
}

/// Calls `plan` with a double if the first input is f64, and otherwise with a float.
template <class Planning>
Plan with_real_type(const Problem& problem, const Planning& plan) {
  return problem.input(0).dtype() == DType::f64 ? plan(0.0) : plan(0.0F);
}

/// The same with an i64 if the first input is not floating.
template <class Planning>
Plan with_number_type(const Problem& problem, const Planning& plan) {
  return is_floating(problem.input(0).dtype()) ? with_real_type(problem, plan)
                                               : plan(std::int64_t());
}

/// A row-major shape as lines along an axis, which may be empty.
inline kernels::AxisLines lines_along(const Shape& shape, std::int64_t axis) {
  const int wrapped = wrap_axis(axis, shape.size());
  return {shape.first(wrapped).product(), shape[wrapped], shape.from(wrapped + 1).product()};
}

/// Finds an input of i32 or i64, which may be absent, among a call's arguments.
class IntegerInput {
 public:
  IntegerInput(const Problem& problem, int input)
      : input_(input),
        element_(element_of(problem.has(input) ? problem.input(input).dtype() : DType::i64)) {}

  kernels::Integers in(const Arguments& a) const { return {a.inputs[input_], element_}; }

 private:
  int input_;
  kernels::Element element_;
};

}  // namespace opweave
