#include "plan/agreement.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

double epsilon_of(DType dtype) {
  if (dtype == DType::bf16) return 0x1p-7;
  if (dtype == DType::f16) return 0x1p-10;
  return dtype == DType::f32 ? 0x1p-23 : 0x1p-52;
}

double arithmetic_epsilon(const Problem& problem, DType result) {
  const auto is_narrow = [](const Problem::Input& input) {
    return input.descriptor && is_floating(input.descriptor.dtype()) &&
           input.descriptor.dtype() != DType::f64;
  };
  if (result == DType::f64 && std::ranges::none_of(problem.inputs, is_narrow))
    return epsilon_of(DType::f64);
  // Only products trade precision for speed, and only those have a count of their arithmetic.
  if (!problem.op->flops) return epsilon_of(DType::f32);
  switch (problem.policy().precision) {
    case Precision::bf16: return epsilon_of(DType::bf16) / 8;
    case Precision::tf32: return epsilon_of(DType::f16) / 8;
    default: return epsilon_of(DType::f32);
  }
}

/// What accumulating gives: integers wrap around, bools are or-ed and f16 overflows.
double sum_in(DType dtype, double a, double b) {
  const double sum = a + b;
  if (dtype == DType::f16 && std::abs(sum) >= 65520)
    return std::copysign(std::numeric_limits<double>::infinity(), sum);
  if (is_floating(dtype)) return sum;
  if (dtype == DType::boolean) return std::min(sum, 1.0);
  const double count = std::ldexp(1.0, static_cast<int>(8 * size_of(dtype)));
  const double lowest = dtype == DType::u8 ? 0 : -count / 2;
  return sum < lowest ? sum + count : sum >= lowest + count ? sum - count : sum;
}

}  // namespace

Tolerance tolerance_for(const Problem& problem, int output) {
  const auto& [dtype, shape] = problem.result(output);
  const auto rounds = [](const Problem::Step& step) {
    return step.function != Epilogue::Function::relu && step.function != Epilogue::Function::relu6;
  };
  if (!is_floating(dtype))
    return {.dtype = dtype, .allows_a_step = std::ranges::any_of(problem.epilogue, rounds)};
  double terms = problem.op->flops ? problem.op->flops(problem) / 2 : 0;
  for (const Problem::Input& input : problem.inputs) {
    if (input.descriptor) terms = std::max(terms, static_cast<double>(input.descriptor.size()));
  }
  const double length = terms / std::max(static_cast<double>(shape.product()), 1.0);
  return {epsilon_of(dtype), arithmetic_epsilon(problem, dtype) * (8 + (2 * std::sqrt(length))),
          dtype};
}

Tolerance for_mixed_neighbours(Tolerance tolerance, std::span<const double> sums) {
  for (const double sum : sums) {
    if (std::isfinite(sum)) tolerance.least_scale = std::max(tolerance.least_scale, std::abs(sum));
    tolerance.allows_more_nan = tolerance.allows_more_nan || !std::isfinite(sum);
  }
  return tolerance;
}

std::optional<std::string> disagreement(std::span<const double> actual,
                                        std::span<const double> expected, Tolerance tolerance,
                                        std::span<const double> before) {
  double scale = tolerance.least_scale;
  for (const double value : expected) {
    if (std::isfinite(value)) scale = std::max(scale, std::abs(value));
  }
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const auto delivered = [&](double value) {
      return before.empty() ? value : sum_in(tolerance.dtype, value, before[i]);
    };
    if (tolerance.allows_a_step &&
        (actual[i] == delivered(expected[i] - 1) || actual[i] == delivered(expected[i] + 1)))
      continue;
    const double wanted = delivered(expected[i]);
    const double magnitude = std::abs(expected[i]) + (before.empty() ? 0 : std::abs(wanted));
    const double allowed = (tolerance.rounding * magnitude) + (tolerance.arithmetic * scale);
    const bool agrees = std::isfinite(wanted) ? std::abs(actual[i] - wanted) <= allowed
                        : std::isnan(wanted)  ? std::isnan(actual[i])
                                              : actual[i] == wanted;
    if (!agrees && !(tolerance.allows_more_nan && std::isnan(actual[i]))) {
      return text("element ", i, " is ", actual[i], ", expected ", wanted,
                  std::isfinite(wanted) ? text(" within ", allowed) : "");
    }
  }
  return std::nullopt;
}

}  // namespace opweave
