#include "backends/cpu/conv/winograd.hpp"

#include <algorithm>
#include <cmath>

#include "backends/common/gemm/loops.hpp"
#include "backends/cpu/conv/window.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/planning.hpp"
#include "core/checked.hpp"
#include "kernels/cpu/gemm/microkernel.hpp"

namespace opweave::cpu {
namespace {

/// With fewer channels the transforms cost more than they save, and add more rounding error than is
/// allowed for so short a sum.
constexpr std::int64_t kLeastChannels = 16;

/// How far rounding error may exceed the direct convolution's. The kernel admits a tile whose
/// magnitude is up to this many times that of one of its windows, and computes any other directly.
constexpr double kErrorGrowth = 32;

// Estimates in cycles. They only rank choices, so they need not be exact.
constexpr double kMultiplyAdd = 0.5;
constexpr double kTransformedVector = 4;
constexpr double kWeightFromMemory = 0.3;
constexpr double kWeightToPack = 0.7;

/// Weights transformed for F(side x side, 3x3), for the forward pass or for the gradient of x.
struct Form : WeightsForm {
  Form(int side, bool backward) : side(side), backward(backward) {}

  /// The gradient of x is a convolution by the flipped weights, with their input and output
  /// channels exchanged.
  kernels::WinogradWeights weights(const Shape& shape) const {
    return {side, shape[backward ? 1 : 0], shape[backward ? 0 : 1]};
  }

  void plan_packing(const Problem& problem, Plan& plan) const override;

  int side;
  bool backward;
};

Descriptor transformed(const Shape& shape, const Form& form) {
  const std::string name = text("winograd", form.side, form.backward ? "_backward" : "");
  const std::int64_t bytes = checked_mul(form.weights(shape).size(), size_of(DType::f32));
  return describe_form({DType::f32, shape}, name, bytes, std::make_unique<Form>(form));
}

bool is_backward(const Problem& problem) { return first_factor(problem) > 0; }

/// The problem's convolution. Declines unless it and the policy allow Winograd with this tile side.
Convolution checked(const Problem& problem, int side) {
  Convolution c = plain_convolution(problem);
  const kernels::WinogradWeights weights = Form(side, is_backward(problem)).weights(c.weights);
  check_winograd(problem, c, weights.channels,
                 checked_mul(weights.transformed_size(), size_of(DType::f32)));
  return c;
}

/// The estimated cycles with this tile side, where 0 stands for the direct convolution.
double estimate(const Problem& problem, const Convolution& c, int side) {
  const Shape& result = is_backward(problem) ? c.source : c.target;
  const std::int64_t lanes = kernels::panel_shape().lanes;
  const auto vectors = [&](std::int64_t count) {
    return static_cast<double>(ceil_div(count, lanes));
  };
  const std::int64_t channels = c.weights[is_backward(problem) ? 0 : 1];
  const std::int64_t step = std::max(side, 1);
  const auto tiles =
      static_cast<double>(result[0] * ceil_div(result[2], step) * ceil_div(result[3], step));
  const double points = side == 0 ? 9 : (side + 2) * (side + 2);
  const double arithmetic =
      kMultiplyAdd * tiles * points * static_cast<double>(channels) * vectors(result[1]);
  const double transforms =
      side == 0 ? 0
                : kTransformedVector * tiles * points * (vectors(channels) + vectors(result[1]));
  const double weights = points * static_cast<double>(channels * result[1]);
  const bool is_kept = problem.inputs[first_factor(problem) + 1].frozen;
  const double threads = problem.threads();
  const double memory = kWeightFromMemory * weights;
  // Arithmetic and loading the weights overlap, so the longer of the two hides most of the other.
  return std::sqrt(std::hypot(std::pow(arithmetic / threads, 2), memory * memory)) +
         (transforms / threads) + (is_kept ? 0 : kWeightToPack * weights);
}

void Form::plan_packing(const Problem& problem, Plan& plan) const {
  const Descriptor& given = problem.input(0);
  std::optional<kernels::Map> copy;
  Descriptor from = given;
  if (!given.is_strided() || given.dtype() != DType::f32 ||
      problem.inputs[0].alignment < size_of(DType::f32)) {
    from = {DType::f32, given.shape()};
    copy = make_copy(given, {from}, problem.threads());
    plan.workspace = round_up(from.extent().size(), kStorageAlignment);
  }
  const Dims& s = from.strides();
  kernels::WinogradWeights weights = this->weights(from.shape());
  weights.strides = {s[0], s[1], s[2], s[3]};
  if (backward) weights.strides = {s[1], s[0], -s[2], -s[3]};
  const std::int64_t copy_size = plan.workspace;
  plan.workspace += weights.workspace();
  plan.run = [=, first = backward ? 2 * (s[2] + s[3]) : 0,
              threads = problem.threads()](const Arguments& a) {
    if (copy) copy->run(pointers(a.workspace, a.inputs[0]));
    weights.transform(static_cast<const float*>(copy ? a.workspace : a.inputs[0]) + first,
                      a.output<float>(), static_cast<std::byte*>(a.workspace) + copy_size, threads);
  };
}

}  // namespace

void check_winograd(const Problem& problem, const Convolution& c, std::int64_t channels,
                    std::int64_t bytes) {
  const Window& w = c.window;
  const Dims ones = {1, 1};
  if (c.transposed || c.groups > 1 || w.kernel != Dims{3, 3} || w.stride != ones ||
      w.dilation != ones)
    decline("it is not a plain 3x3 convolution");
  if (channels < kLeastChannels) decline("it has too few channels");
  const Policy& policy = problem.policy();
  if (!policy.winograd || bytes > policy.winograd_limit.value_or(bytes))
    decline("the policy excludes it");
}

std::vector<int> winograd_sides(const Problem& problem) {
  // Most convolutions are of another size, and declining by an exception would double their
  // planning.
  const Shape& filters = problem.input(is_backward(problem) ? 2 : 1).shape();
  if (filters.back() != 3) return {0};
  std::vector<std::pair<double, int>> timed;
  for (const int side : {4, 2}) {
    try {
      const Convolution c = checked(problem, side);
      if (timed.empty()) timed.emplace_back(estimate(problem, c, 0), 0);
      timed.emplace_back(estimate(problem, c, side), side);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
    }
  }
  std::ranges::sort(timed);
  std::vector<int> sides(std::max<std::size_t>(timed.size(), 1));
  std::ranges::transform(timed, sides.begin(), &std::pair<double, int>::second);
  return sides;
}

Plan plan_winograd(const Problem& problem, int side) {
  const Convolution c = checked(problem, side);
  const Form form(side, false);
  Plan plan(problem);
  plan.inputs[0] = with_adjacent_channels(plan.inputs[0]);
  plan.inputs[1] = transformed(c.weights, form);
  const kernels::Winograd winograd(sliding_over(plan.inputs[0], c.window), form.weights(c.weights),
                                   problem.threads());
  const GemmEpilogue result(problem, plan, 1);
  plan.workspace = winograd.workspace();
  plan.error_growth = kErrorGrowth;
  plan.run = [winograd, result](const Arguments& a) {
    winograd.run(a.input<float>(0), a.input<float>(1), result.bind(a), a.workspace);
  };
  return plan;
}

std::function<void(const Arguments&)> winograd_data_gradient(const Problem& problem, Plan& plan,
                                                             int side) {
  const Convolution c = checked(problem, side);
  const Form form(side, true);
  Window back = c.window;
  std::swap(back.input, back.output);
  for (std::int64_t& padding : back.padding) padding = 2 - padding;
  plan.inputs[2] = transformed(c.weights, form);
  plan.outputs[0].descriptor = {DType::f32, c.source, "channels_last"};
  const kernels::Winograd winograd(sliding_over(plan.inputs[0], back), form.weights(c.weights),
                                   problem.threads());
  plan.workspace = std::max(plan.workspace, winograd.workspace());
  plan.error_growth = kErrorGrowth;
  return [winograd](const Arguments& a) {
    winograd.run(a.input<float>(0), a.input<float>(2), {{a.output<float>(), winograd.filters}},
                 a.workspace);
  };
}

}  // namespace opweave::cpu
