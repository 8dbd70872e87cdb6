#include "plan/tuning/tolerance.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/elementwise/program_analysis.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

/// The most runs of the reference on disturbed inputs. One run may happen to move an element only a
/// little, but that all of them do is too unlikely to matter.
constexpr int kMostProbes = 12;

double epsilon_of(DType dtype) {
  if (dtype == DType::bf16) return 0x1p-7;
  if (dtype == DType::f16) return 0x1p-10;
  return dtype == DType::f32 ? 0x1p-23 : 0x1p-52;
}

/// What underflow may lose. Some instructions flush the subnormal numbers of f32 to zero.
double underflow_of(DType dtype) {
  if (dtype == DType::f16) return 0x1p-24;
  return dtype == DType::f64 ? std::numeric_limits<double>::min()
                             : std::numeric_limits<float>::min();
}

/// The rounding error of the arithmetic, relative to an element's scale. The error of a sum grows
/// with the square root of its length. Rounding the operands to tf32 or bf16 for a faster GEMM adds
/// a part that does not.
double relative_error(const Problem& problem, int output, Precision precision) {
  const auto& [dtype, shape] = problem.result(output);
  bool is_f64 = dtype == DType::f64;
  double terms = problem.op->flops ? problem.op->flops(problem) / 2 : 0;
  for (const Problem::Input& input : problem.inputs) {
    if (!input.descriptor) continue;
    const DType given = input.descriptor.dtype();
    is_f64 = is_f64 && (given == DType::f64 || !is_floating(given));
    terms = std::max(terms, static_cast<double>(input.descriptor.size()));
  }
  const double length = terms / std::max(static_cast<double>(shape.product()), 1.0);
  // The constant part covers a few elementwise steps, and each further one rounds once more.
  const double steps = std::max(static_cast<double>(problem.epilogue.steps().size()) - 4, 0.0);
  const double sum =
      epsilon_of(is_f64 ? DType::f64 : DType::f32) * (8 + steps + (2 * std::sqrt(length)));
  // Only GEMM-like operators trade precision for speed, and only those define `flops`.
  if (is_f64 || !problem.op->flops || precision == Precision::f32) return sum;
  return sum + (2 * epsilon_of(precision == Precision::bf16 ? DType::bf16 : DType::f16));
}

/// What rounding to the data's half type on the way adds to that.
double half_rounding_error(const Problem& problem) {
  for (const Problem::Input& input : problem.inputs) {
    if (input.descriptor && is_half(input.descriptor.dtype()))
      return 2 * epsilon_of(input.descriptor.dtype());
  }
  return 0;
}

/// The relative size of the disturbance: large enough not to be rounded away in the dtype of any
/// floating operand.
double disturbance_for(const Problem& problem) {
  double step = 0x1p-10;
  const auto fit = [&](DType dtype) {
    if (is_floating(dtype)) step = std::max(step, 8 * epsilon_of(dtype));
  };
  for (const Problem::Input& input : problem.inputs) {
    if (input.descriptor) fit(input.descriptor.dtype());
  }
  for (const Problem::Result& output : problem.outputs) {
    if (output.spec) fit(output.spec->dtype);
  }
  return step;
}

/// Whether the epilogue has a step with rounding error. A value that is quantized after such a step
/// may land on either neighbouring integer.
bool has_epilogue_that_rounds(const Problem& problem) {
  return problem.op->quantizes && !only_clamps_after(problem, 0);
}

double finite_magnitude(double value) { return std::isfinite(value) ? std::abs(value) : 0; }

/// The least magnitude that rounds to infinity.
double overflow_of(DType dtype) {
  if (dtype == DType::f64) return std::numeric_limits<double>::infinity();
  return (dtype == DType::f16 ? 0x1p16 : 0x1p128) * (1 - (epsilon_of(dtype) / 4));
}

/// What accumulating gives: integers wrap around, bools are or-ed and floats overflow.
double sum_in(DType dtype, double a, double b) {
  const double sum = a + b;
  if (is_floating(dtype) && std::abs(sum) >= overflow_of(dtype))
    return std::copysign(std::numeric_limits<double>::infinity(), sum);
  if (is_floating(dtype)) return sum;
  if (dtype == DType::boolean) return std::min(sum, 1.0);
  const double count = std::ldexp(1.0, static_cast<int>(8 * size_of(dtype)));
  const double lowest = dtype == DType::u8 ? 0 : -count / 2;
  return sum < lowest ? sum + count : sum >= lowest + count ? sum - count : sum;
}

}  // namespace

void Expectation::Scales::summarize() {
  std::vector<double> sorted = own;
  std::erase(sorted, 0.0);
  if (sorted.empty()) return;
  const auto middle = sorted.begin() + ((std::ssize(sorted) - 1) / 2);
  std::ranges::nth_element(sorted, middle);
  typical = *middle;
  largest = *std::max_element(middle, sorted.end());
}

Expectation::Expectation(OutputValues values, Reference reference)
    : values_(std::move(values)), reference_(std::move(reference)), scales_(values_.size()) {
  for (std::size_t output = 0; output < values_.size(); ++output) {
    Scales& scales = scales_[output];
    scales.own.resize(values_[output].size());
    std::ranges::transform(values_[output], scales.own.begin(), finite_magnitude);
    scales.summarize();
    scales.largest_value = scales.largest;
    if (!reference_) scales.typical = scales.largest;
  }
}

void Expectation::probe_sensitivity(const Problem& problem) {
  ++probes_;
  const double step = disturbance_for(problem);
  std::uniform_real_distribution<double> factor(1 - step, 1 + step);
  const OutputValues moved = reference_([&](std::span<double> elements) {
    for (double& element : elements) element *= factor(random_);
  });
  for (std::size_t output = 0; output < moved.size(); ++output) {
    Scales& scales = scales_[output];
    for (std::size_t i = 0; i < moved[output].size(); ++i) {
      const double sensitivity = finite_magnitude((moved[output][i] - values_[output][i]) / step);
      scales.own[i] = std::max(scales.own[i], sensitivity);
    }
    scales.summarize();
  }
}

std::optional<std::string> Expectation::compare(const Problem& problem, const Plan& plan,
                                                int output, std::span<const double> actual,
                                                std::span<const double> before) const {
  const DType dtype = problem.result(output).dtype;
  const std::vector<double>& expected = values_[output];
  const Scales& scales = scales_[output];
  const bool allows_a_step = !is_floating(dtype) && has_epilogue_that_rounds(problem);
  // Without a reference the expected values are another plan's, which on a GPU may have rounded.
  const bool rounds = plan.rounds_to_half || (!reference_ && problem.device != Device{});
  const double arithmetic =
      relative_error(problem, output, reference_ ? plan.precision : problem.policy().precision) +
      (rounds ? half_rounding_error(problem) : 0);
  const double least = std::max(scales.typical, problem.op->rounds_near_one ? 1.0 : 0.0);
  // `most` caps the scale. Only GEMM-like operators may lose more to cancellation than their
  // largest result suggests. Norms and reductions, for example, must sum exactly enough for data
  // with a large mean. An epilogue may clip away the largest sums, so then nothing is known of
  // their size.
  const double most = !problem.op->flops         ? std::max(scales.largest_value, 1.0)
                      : problem.epilogue.empty() ? scales.largest
                                                 : std::numeric_limits<double>::infinity();
  // Where a program compares or casts a value that has a rounding error, an element at the very
  // edge may fall either way. A few may therefore be as far off as a probe has moved them.
  std::size_t jumps_left = may_jump(problem.epilogue) ? 1 + (expected.size() / 256) : 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const auto delivered = [&](double value) {
      return before.empty() ? value : sum_in(dtype, value, before[i]);
    };
    if (allows_a_step &&
        (actual[i] == delivered(expected[i] - 1) || actual[i] == delivered(expected[i] + 1)))
      continue;
    const double wanted = delivered(expected[i]);
    const double magnitude = std::abs(expected[i]) + (before.empty() ? 0 : std::abs(wanted));
    const double scale = std::min(plan.error_growth * std::max(scales.own[i], least), most);
    // The values are held as doubles, which round the terms of an i64 sum from 2^53 on.
    const double unknown =
        before.empty() ? 0 : std::floor(0x1p-52 * (std::abs(expected[i]) + std::abs(before[i])));
    const double allowed =
        is_floating(dtype)
            ? (epsilon_of(dtype) * magnitude) + underflow_of(dtype) +
                  (arithmetic * std::max(scale, before.empty() ? 0 : std::abs(before[i])))
            : unknown;
    const bool agrees = std::isfinite(wanted) ? std::abs(actual[i] - wanted) <= allowed
                        : std::isnan(wanted)  ? std::isnan(actual[i])
                                              : actual[i] == wanted;
    if (!agrees && jumps_left > 0 && probes_ > 0 &&
        std::abs(actual[i] - wanted) <=
            allowed + (1.01 * scales.own[i] * disturbance_for(problem))) {
      --jumps_left;
    } else if (!agrees) {
      return text("element ", i, " is ", actual[i], ", expected ", wanted,
                  std::isfinite(wanted) ? text(" within ", allowed) : "");
    }
  }
  return std::nullopt;
}

std::optional<std::string> Expectation::mismatch(const Problem& problem, const Plan& plan,
                                                 int output, std::span<const double> actual,
                                                 std::span<const double> before) {
  std::optional<std::string> wrong = compare(problem, plan, output, actual, before);
  while (wrong && reference_ && probes_ < kMostProbes &&
         (is_floating(problem.result(output).dtype) || may_jump(problem.epilogue))) {
    probe_sensitivity(problem);
    wrong = compare(problem, plan, output, actual, before);
  }
  return wrong;
}

}  // namespace opweave
