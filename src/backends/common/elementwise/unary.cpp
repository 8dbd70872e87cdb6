#include "opweave/ops/unary.hpp"

#include <limits>

#include "backends/common/elementwise/functor_plans.hpp"
#include "ops/define.hpp"

namespace opweave {
namespace {

using kernels::Scalars;
using Limits = std::numeric_limits<double>;

/// Narrow integers are computed in 64 bits, where a bound outside their range would wrap around.
double saturated(double bound, DType dtype) {
  if (dtype == DType::s8) return kernels::convert<std::int8_t>(bound);
  if (dtype == DType::u8) return kernels::convert<std::uint8_t>(bound);
  return dtype == DType::i32 ? kernels::convert<std::int32_t>(bound) : bound;
}

Scalars bounds(OptionsView options, DType dtype) {
  const auto& [min, max] = options.as<ClampOptions>();
  return {saturated(min.value_or(-Limits::infinity()), dtype),
          saturated(max.value_or(Limits::infinity()), dtype)};
}

/// An infinite x would reach an infinite bound, and lose its gradient.
Scalars bounds_or_nan(OptionsView options, DType /*dtype*/) {
  const auto& [min, max] = options.as<ClampOptions>();
  return {min.value_or(Limits::quiet_NaN()), max.value_or(Limits::quiet_NaN())};
}

template <class T, double T::*... kMembers>
Scalars members(OptionsView options, DType /*dtype*/) {
  return {(options.as<T>().*kMembers)...};
}

ScalarsOf scalars_of(std::string_view op) {
  using Elu = EluOptions;
  using Softplus = SoftplusOptions;
  if (op == "clamp") return bounds;
  if (op == "clamp_backward") return bounds_or_nan;
  if (op.starts_with("leaky_relu")) return members<LeakyReluOptions, &LeakyReluOptions::slope>;
  if (op.starts_with("elu")) return members<Elu, &Elu::alpha, &Elu::scale, &Elu::input_scale>;
  if (op.starts_with("softplus")) return members<Softplus, &Softplus::beta, &Softplus::threshold>;
  return nullptr;
}

std::string_view functor_of(const Problem& problem) {
  const std::string& op = problem.op->name;
  if (op == "bitwise_not" && problem.result().dtype == DType::boolean) return "logical_not";
  if (op.starts_with("gelu") &&
      problem.options<GeluOptions>().approximate == GeluApproximation::tanh) {
    return op == "gelu" ? "gelu_tanh" : "gelu_tanh_backward";
  }
  return op;
}

}  // namespace

void add_unary_planners(Planners& planners, Mapper mapper) {
  for (const OpDef& op : unary_operators()) {
    planners.emplace_back(op.name, [mapper](const Problem& problem) {
      return plan_functor(mapper, problem, functor_of(problem), scalars_of(problem.op->name));
    });
  }
}

}  // namespace opweave
