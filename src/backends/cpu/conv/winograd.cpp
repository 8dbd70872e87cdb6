#include "backends/cpu/conv/winograd.hpp"

#include <algorithm>
#include <cmath>

#include "backends/common/gemm/loops.hpp"
#include "backends/cpu/conv/window.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/gemm.hpp"
#include "backends/cpu/gemm/planning.hpp"
#include "core/checked.hpp"
#include "kernels/cpu/conv/winograd_1d.hpp"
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

/// Plans a `copy` from a form, whose plain weights lie in panels from this float on.
void plan_copy_of_plain(const Problem& problem, Plan& plan, std::int64_t start) {
  const Shape& shape = problem.input(0).shape();
  Dims order = taps_then(shape, {1});
  order.insert(0, 0);
  const kernels::Map copy =
      make_copy(in_panels(shape, order), {plan.outputs[0].descriptor}, problem.threads());
  plan.run = [=](const Arguments& a) {
    copy.run(pointers(a.outputs[0], a.input<float>(0) + start));
  };
}

/// Weights transformed for F(side x side, 3x3), for the forward pass or for the gradient of x.
struct Form : WeightsForm {
  Form(int side, bool backward) : side(side), backward(backward) {}

  /// The gradient of x is a convolution by the flipped weights, with their input and output
  /// channels exchanged.
  kernels::WinogradWeights weights(const Shape& shape) const {
    return {side, shape[backward ? 1 : 0], shape[backward ? 0 : 1]};
  }

  void plan_packing(const Problem& problem, Plan& plan) const override;
  void plan_unpacking(const Problem& problem, Plan& plan) const override {
    if (backward) return WeightsForm::plan_unpacking(problem, plan);
    plan_copy_of_plain(problem, plan, weights(problem.input(0).shape()).transformed_size());
  }

  int side;
  bool backward;
};

Descriptor transformed(const Shape& shape, const Form& form) {
  const std::string name = text("winograd", form.side, form.backward ? "_backward" : "");
  const std::int64_t bytes = checked_mul(form.weights(shape).size(), size_of(DType::f32));
  return describe_form({DType::f32, shape}, name, bytes, std::make_unique<Form>(form),
                       form.backward ? Packing::one_way : Packing::reversible);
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

/// The estimated cycles of a form that cuts the result into so many tiles. Each tile takes
/// `products` multiplications for a channel and a filter, and has `points` transformed values.
double estimate(const Problem& problem, const Convolution& c, std::int64_t tiles,
                std::int64_t products, std::int64_t points) {
  const std::int64_t filters = c.weights[is_backward(problem) ? 1 : 0];
  const std::int64_t channels = c.weights[is_backward(problem) ? 0 : 1];
  const auto vectors = [&](std::int64_t count) {
    return static_cast<double>(ceil_div(count, kernels::panel_shape().lanes));
  };
  const auto depth = static_cast<double>(products * channels);
  const double arithmetic = kMultiplyAdd * static_cast<double>(tiles) * depth * vectors(filters);
  const double transforms = kTransformedVector * static_cast<double>(tiles * points) *
                            (vectors(channels) + vectors(filters));
  const double weights = depth * static_cast<double>(filters);
  const bool is_kept = problem.inputs[first_factor(problem) + 1].frozen;
  const double threads = problem.threads();
  const double memory = kWeightFromMemory * weights;
  // Arithmetic and loading the weights overlap, so the longer of the two hides most of the other.
  return std::sqrt(std::hypot(std::pow(arithmetic / threads, 2), memory * memory)) +
         (transforms / threads) + (is_kept ? 0 : kWeightToPack * weights);
}

/// The same for square tiles with this side, where 0 stands for the direct convolution.
double estimate(const Problem& problem, const Convolution& c, int side) {
  const Shape& result = is_backward(problem) ? c.source : c.target;
  const std::int64_t step = std::max(side, 1);
  const std::int64_t tiles = result[0] * ceil_div(result[2], step) * ceil_div(result[3], step);
  const std::int64_t points = side == 0 ? 0 : (side + 2) * (side + 2);
  return estimate(problem, c, tiles, side == 0 ? 9 : points, points);
}

/// Plans a `copy` that transforms weights. `of(descriptor)` gives the kernel's description of
/// strided f32 weights, and the offset of the element that it takes for the first.
template <class Describe>
void plan_transform(const Problem& problem, Plan& plan, const Describe& of) {
  const Descriptor& given = problem.input(0);
  std::optional<kernels::Map> copy;
  Descriptor from = given;
  if (!given.is_strided() || given.dtype() != DType::f32 ||
      problem.inputs[0].alignment < size_of(DType::f32)) {
    from = {DType::f32, given.shape()};
    copy = make_copy(given, {from}, problem.threads());
    plan.workspace = round_up(from.extent().size(), kStorageAlignment);
  }
  const auto [weights, first] = of(from);
  const std::int64_t copy_size = plan.workspace;
  plan.workspace += weights.workspace();
  plan.run = [=, weights = weights, first = first,
              threads = problem.threads()](const Arguments& a) {
    if (copy) copy->run(pointers(a.workspace, a.inputs[0]));
    weights.transform(static_cast<const float*>(copy ? a.workspace : a.inputs[0]) + first,
                      a.output<float>(), static_cast<std::byte*>(a.workspace) + copy_size, threads);
  };
}

void Form::plan_packing(const Problem& problem, Plan& plan) const {
  plan_transform(problem, plan, [&](const Descriptor& from) {
    const Dims& s = from.strides();
    kernels::WinogradWeights weights = this->weights(from.shape());
    weights.strides = {s[0], s[1], s[2], s[3]};
    if (backward) weights.strides = {s[1], s[0], -s[2], -s[3]};
    return std::pair(weights, backward ? 2 * (s[2] + s[3]) : 0);
  });
}

kernels::Winograd1dWeights weights_along_one_axis(const Shape& shape) {
  return {shape[0], shape[1], shape.back()};
}

/// Weights transformed for F(4, 4) along their last axis.
struct Form1d : WeightsForm {
  void plan_packing(const Problem& problem, Plan& plan) const override {
    plan_transform(problem, plan, [](const Descriptor& from) {
      kernels::Winograd1dWeights weights = weights_along_one_axis(from.shape());
      weights.strides = {from.strides()[0], from.strides()[1], from.strides().back()};
      return std::pair(weights, 0);
    });
  }
  void plan_unpacking(const Problem& problem, Plan& plan) const override {
    plan_copy_of_plain(problem, plan,
                       weights_along_one_axis(problem.input(0).shape()).transformed_size());
  }
};

void check_policy(const Problem& problem, std::int64_t channels, std::int64_t bytes) {
  if (channels < kLeastChannels) decline("it has too few channels");
  const Policy& policy = problem.policy();
  if (!policy.winograd || bytes > policy.winograd_limit.value_or(bytes))
    decline("the policy excludes it");
}

/// Whether a window slides along the last axis alone, in a way that F(4, 4) can take.
bool is_along_one_axis(const Convolution& c) {
  const Window& w = c.window;
  const std::int64_t taps = w.kernel.back();
  return c.groups == 1 && w.kernel.product() == taps && taps >= 3 &&
         taps <= kernels::Winograd1d::kMostTaps && w.stride.back() == 1 &&
         w.dilation.back() <= kernels::Winograd1d::kMostDilation &&
         (w.rank() == 1 || (w.padding[0] == 0 && w.padding_end[0] == 0));
}

Convolution checked_along_one_axis(const Problem& problem) {
  Convolution c = plain_convolution(problem);
  if (!is_along_one_axis(c)) decline("it is not a plain convolution along one axis");
  const std::int64_t floats = weights_along_one_axis(c.weights).transformed_size();
  check_policy(problem, c.weights[1], checked_mul(floats, size_of(DType::f32)));
  return c;
}

/// Completes a plan of `conv` whose inputs have their layouts.
template <class Winograd>
Plan with_kernel(const Problem& problem, Plan& plan, const Winograd& winograd) {
  const GemmEpilogue result(problem, plan, 1);
  plan.workspace = winograd.workspace();
  plan.error_growth = kErrorGrowth;
  plan.run = [winograd, result](const Arguments& a) {
    winograd.run(a.input<float>(0), a.input<float>(1), result.bind(a), a.workspace);
  };
  return std::move(plan);
}

}  // namespace

void check_winograd(const Problem& problem, const Convolution& c, std::int64_t channels,
                    std::int64_t bytes) {
  const Window& w = c.window;
  const Dims ones = {1, 1};
  if (c.transposed || c.groups > 1 || w.kernel != Dims{3, 3} || w.stride != ones ||
      w.dilation != ones)
    decline("it is not a plain 3x3 convolution");
  check_policy(problem, channels, bytes);
}

std::vector<int> winograd_sides(const Problem& problem) {
  // Most convolutions are of another size, and declining by an exception would double their
  // planning.
  const Shape& filters = problem.input(is_backward(problem) ? 2 : 1).shape();
  if (filters.size() != 4 || filters[2] != 3 || filters[3] != 3) return {0};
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

std::optional<bool> winograd_1d_is_faster(const Problem& problem) {
  const Shape& filters = problem.input(1).shape();
  if (filters.back() < 3 || filters.from(2).product() != filters.back()) return std::nullopt;
  try {
    const Convolution c = checked_along_one_axis(problem);
    const std::int64_t length = c.target.back();
    const std::int64_t lines = c.target.product() / c.target[1] / length;
    const std::int64_t dilation = c.window.dilation.back();
    const std::int64_t tiles = lines * ceil_div(length, 4 * dilation) * dilation;
    // Each line of an image takes its own turn through the weights.
    if (lines > 1 && tiles < lines * 2 * kernels::kTileHeight) return false;
    return estimate(problem, c, tiles, weights_along_one_axis(filters).products(), 7) <
           estimate(problem, c, lines * length, filters.back(), 0);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    return std::nullopt;
  }
}

Plan plan_winograd_1d(const Problem& problem) {
  const Convolution c = checked_along_one_axis(problem);
  const kernels::Winograd1dWeights weights = weights_along_one_axis(c.weights);
  Plan plan(problem);
  plan.inputs[0] = with_adjacent_channels(plan.inputs[0]);
  plan.inputs[1] = describe_form({DType::f32, c.weights}, "winograd1d",
                                 checked_mul(weights.size(), size_of(DType::f32)),
                                 std::make_unique<Form1d>(), Packing::reversible);
  return with_kernel(
      problem, plan,
      kernels::Winograd1d(sliding_over(plan.inputs[0], c.window), weights, problem.threads()));
}

Plan plan_winograd(const Problem& problem, int side) {
  const Convolution c = checked(problem, side);
  const Form form(side, false);
  Plan plan(problem);
  plan.inputs[0] = with_adjacent_channels(plan.inputs[0]);
  plan.inputs[1] = transformed(c.weights, form);
  return with_kernel(problem, plan,
                     kernels::Winograd(sliding_over(plan.inputs[0], c.window),
                                       form.weights(c.weights), problem.threads()));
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
