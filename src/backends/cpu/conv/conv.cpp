// Registers our own convolutions: the loop GEMM for f64, the small GEMM for tiny problems, f32
// kernels for depthwise, narrowly grouped and transposed ones, and the packed kernels (direct,
// Winograd and bf16) for those without groups.
// The rest are oneDNN's.

#include "backends/cpu/conv/separable.hpp"
#include "backends/cpu/conv/window.hpp"
#include "backends/cpu/conv/winograd.hpp"
#include "backends/cpu/gemm/bf16_gemm.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/gemm.hpp"
#include "backends/cpu/gemm/loop_gemm.hpp"
#include "backends/cpu/gemm/pairs.hpp"
#include "backends/cpu/gemm/small_gemm.hpp"
#include "backends/cpu/planning.hpp"
#include "core/checked.hpp"
#include "kernels/cpu/conv/depthwise.hpp"
#include "kernels/cpu/conv/grouped.hpp"
#include "kernels/cpu/conv/transposed.hpp"
#include "kernels/cpu/gemm/microkernel.hpp"
#include "ops/conv/fused_convs.hpp"

namespace opweave::cpu {
namespace {

Plan plan_small(const Problem& problem) {
  return plan_small_gemm(problem, convolution_loops(problem),
                         convolution_of(problem).has_spare_windows());
}

/// A caller who keeps blocked layouts is better served by oneDNN.
void require_plain_policy(const Problem& problem) {
  const Policy& policy = problem.policy();
  if (!policy.only.empty()) return;
  if (problem.destination() ? problem.destination().is_blocked()
                            : problem.input(0).is_blocked() && policy.allow_opaque)
    decline("the result is to be blocked");
}

Plan plan_depthwise(const Problem& problem, const std::string& /*variant*/) {
  const Convolution c = plain_convolution(problem);
  if (c.weights[1] != 1 || c.weights[0] != c.groups)
    decline("it has not one filter for each channel");
  require_plain_policy(problem);
  Plan plan(problem);
  plan.inputs[0] = with_adjacent_channels(plan.inputs[0]);
  plan.inputs[1] = Descriptor::dense(DType::f32, c.weights, taps_then(c.weights, {1, 0}));
  const kernels::Depthwise depthwise{sliding_over(plan.inputs[0], c.window), c.groups,
                                     problem.threads()};
  const kernels::SlidingAxis& across = depthwise.window.across;
  if (across.dilation != 1 || !fused_convs::is_usual_window(across.taps, across.step))
    decline("its window is an unusual one");
  plan.run = [depthwise, result = GemmEpilogue(problem, plan, 1)](const Arguments& a) {
    depthwise.run(a.input<float>(0), a.input<float>(1), result.bind(a));
  };
  return plan;
}

Plan plan_grouped(const Problem& problem, const std::string& /*variant*/) {
  // From this width on, a group fills the register tile of oneDNN's GEMM.
  constexpr std::int64_t kWidest = 63;
  const Convolution c = plain_convolution(problem);
  if (c.groups == 1 || c.weights[0] / c.groups > kWidest) decline("it has no narrow groups");
  require_plain_policy(problem);
  Plan plan(problem);
  plan.inputs[0] = with_adjacent_channels(plan.inputs[0]);
  plan.inputs[1] = Descriptor::dense(DType::f32, c.weights, Dims::iota(c.weights.size()),
                                     {0, kernels::panel_shape().lanes});
  const kernels::Grouped grouped{sliding_over(plan.inputs[0], c.window), c.groups, c.weights[1],
                                 c.weights[0] / c.groups, problem.threads()};
  if (!grouped.is_supported()) decline("its window or its groups are unusual");
  plan.run = [grouped, result = GemmEpilogue(problem, plan, 1)](const Arguments& a) {
    grouped.run(a.input<float>(0), a.input<float>(1), result.bind(a));
  };
  return plan;
}

/// Declining by an exception would add to the planning of every ordinary convolution.
std::vector<std::string> only_with_groups(const Problem& problem) {
  return std::vector<std::string>(problem.input(1).shape()[1] < problem.input(0).shape()[1] ? 1
                                                                                            : 0);
}

Plan plan_transposed(const Problem& problem, const std::string& /*variant*/) {
  const Convolution c = plain_convolution(problem);
  const Window& w = c.window;
  if (c.groups > 1 || std::ranges::max(w.dilation) > 1) decline("it has groups or dilation");
  if (c.target.product() == 0) decline("an operand is empty");
  if (ceil_div(w.kernel.back(), w.stride.back()) > kernels::Transposed::kMostTaps)
    decline("too many taps meet in one result");
  require_plain_policy(problem);
  Plan plan(problem);
  plan.inputs[0] = with_adjacent_channels(plan.inputs[0]);
  Dims order = taps_then(c.weights, {0});
  order.insert(0, 1);
  plan.inputs[1] = in_panels(c.weights, order);
  const kernels::Transposed transposed(sliding_over(plan.inputs[0], w), checked_depth(c.weights[0]),
                                       c.weights[1], problem.threads());
  plan.run = [transposed, result = GemmEpilogue(problem, plan, 1)](const Arguments& a) {
    transposed.run(a.input<float>(0), a.input<float>(1), result.bind(a));
  };
  return plan;
}

std::vector<std::string> packed_variants(const Problem& problem) {
  std::vector<std::string> variants;
  for (const int side : winograd_sides(problem))
    variants.push_back(side == 0 ? "direct" : text("winograd", side));
  offer_pairs(problem, "direct", variants);
  if (const std::optional<bool> is_faster = winograd_1d_is_faster(problem))
    variants.insert(*is_faster ? variants.begin() : variants.end(), "winograd1d");
  return variants;
}

Plan plan_packed(const Problem& problem, const std::string& variant) {
  require_plain_policy(problem);
  if (problem.input(0).dtype() == DType::bf16) return plan_bf16_gemm(problem);
  if (variant == kPairs) return plan_pairs(problem);
  if (variant == "winograd1d") return plan_winograd_1d(problem);
  return variant == "direct" ? plan_direct_conv(problem)
                             : plan_winograd(problem, variant == "winograd4" ? 4 : 2);
}

}  // namespace

void add_conv_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"conv", "conv_backward", "conv_transpose", "conv_transpose_backward"}) {
    kernels.push_back(loop_gemm_kernel(op, convolution_loops));
    kernels.emplace_back(highway_kernel(op, plan_small)).only_small = true;
  }
  kernels.push_back({"highway.depthwise", "conv", plan_depthwise});
  kernels.push_back({"highway.grouped", "conv", plan_grouped, only_with_groups});
  kernels.push_back({"highway.transposed", "conv_transpose", plan_transposed});
  kernels.push_back({"highway.packed", "conv", plan_packed, packed_variants});
  for (const char* op : {"separable_conv", "scaled_conv"})
    kernels.push_back({"highway.separable", op, plan_separable});
}

}  // namespace opweave::cpu
