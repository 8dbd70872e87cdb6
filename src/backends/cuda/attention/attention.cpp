#include "kernels/cuda/attention/attention.hpp"

#include <algorithm>
#include <array>

#include "backends/common/attention/rules.hpp"
#include "backends/common/elementwise/boxes.hpp"
#include "backends/common/strided_operands.hpp"
#include "backends/cuda/attention/attention.hpp"
#include "backends/cuda/attention/lengths.hpp"
#include "backends/cuda/device/seeds.hpp"
#include "core/checked.hpp"
#include "ops/attention/attention.hpp"
#include "opweave/ops/attention.hpp"

namespace opweave::cuda {
namespace {

using kernels::cuda::Attention;
using enum Attention::Role;

static_assert(Attention::kGroupAxes == kMaxRank - 1);

/// The Attention::Role of each of an operator's inputs and outputs.
struct Roles {
  std::span<const Attention::Role> inputs;
  std::span<const Attention::Role> outputs;
};

constexpr std::array kForwardInputs = {kQuery, kKey, kValue, kMask, kLengths};
constexpr std::array kForwardOutputs = {kResult, kLogSumExp};
constexpr std::array kBackwardInputs = {kGrad,   kQuery,     kKey,  kValue,
                                        kResult, kLogSumExp, kMask, kLengths};
constexpr std::array kBackwardOutputs = {kGradQuery, kGradKey, kGradValue, kGradMask};
constexpr Roles kForward = {kForwardInputs, kForwardOutputs};
constexpr Roles kBackward = {kBackwardInputs, kBackwardOutputs};

/// Describes an operand as one matrix for each group of `heads` query heads.
Attention::Operand as_matrices(Attention::Role role, const Descriptor& d,
                               const AttentionGeometry& g, std::int64_t heads) {
  const bool per_key = role == kKey || role == kValue || role == kGradKey || role == kGradValue;
  const bool per_row =
      role == kLogSumExp || role == kMeans || role == kShifts || role == kNormalizers;
  const int head = g.scores.size() - 3;
  Dims strides = broadcast_byte_strides(d, per_row ? head + 2 : head + 3);
  if (per_row) strides.push_back(0);

  Attention::Operand operand{.element = element_of(d.dtype()),
                             .rows = per_key ? g.keys : heads * g.queries,
                             .columns = per_row || d.rank() == 0 ? 1 : d.shape().back(),
                             .heads = per_key ? 1 : std::max<std::int64_t>(heads, 1),
                             .head_stride = per_key ? 0 : strides[head],
                             .row_stride = strides[head + 1],
                             .column_stride = strides[head + 2]};
  if (role == kGradMask) operand.rows = d.rank() < 2 ? 1 : d.shape()[d.rank() - 2];
  operand.group_strides[0] = operand.head_stride;
  operand.group_strides[1] = strides[head] * (per_key || g.key_heads == 1 ? 1 : g.group_size);
  for (int i = 0; i < head; ++i) operand.group_strides[2 + i] = strides[head - 1 - i];
  return operand;
}

/// Describes a problem for the kernels. Groups are numbered along these axes, innermost first: the
/// query heads of one key head, the key heads, and the batch axes. The first has size 1 unless
/// `single_heads` makes each query head a group by itself.
Attention describe(const Plan& plan, const AttentionGeometry& g, const Roles& roles,
                   bool single_heads = false) {
  Dims sizes = {single_heads ? g.group_size : 1, g.key_heads};
  for (int axis = g.scores.size() - 4; axis >= 0; --axis) sizes.push_back(g.scores[axis]);
  Attention a;
  std::ranges::copy(sizes, a.group_shape);
  a.groups = sizes.product();
  a.band = attention_band(g);

  const auto add = [&](Attention::Role role, const Descriptor& d, bool accumulate = false) {
    if (!d) return;
    a.operands[role] = as_matrices(role, d, g, single_heads ? 1 : g.group_size);
    a.operands[role].accumulate = accumulate;
  };
  add(kPositions, {DType::u8, g.scores});
  for (const Attention::Role role : {kMeans, kShifts, kNormalizers})
    add(role, {DType::f32, g.scores.first(g.scores.size() - 1)});
  for (int i = 0; i < std::ssize(plan.inputs); ++i) {
    const Descriptor& input = plan.inputs[i];
    if (roles.inputs[i] == kMask) {
      a.rules = attention_rules(g, input);
      add(kMask, mask_layout(input, g).added);
    } else {
      add(roles.inputs[i], roles.inputs[i] == kLengths ? lengths_over_scores(input) : input);
    }
  }
  for (int i = 0; i < std::ssize(roles.outputs); ++i) {
    if (roles.outputs[i] != kGradMask || single_heads)
      add(roles.outputs[i], plan.outputs[i].descriptor, plan.outputs[i].accumulates);
  }
  return a;
}

kernels::cuda::DeviceMask dropout_of(const Arguments& a, RandomCall::Pass pass) {
  const auto& o = a.options.as<AttentionOptions>();
  return device_mask(a, o.dropout, {o.seed, o.offset, pass});
}

/// Completes the description with a call's addresses and dropout mask.
Attention bound(Attention attention, const Roles& roles, const Arguments& a,
                const kernels::cuda::DeviceMask& dropout) {
  for (std::size_t i = 0; i < a.inputs.size(); ++i)
    attention.operands[roles.inputs[i]].data = pointers(a.inputs[i])[0];
  for (std::size_t i = 0; i < a.outputs.size(); ++i)
    attention.operands[roles.outputs[i]].data = pointers(a.outputs[i])[0];
  attention.dropout = dropout;
  return attention;
}

/// The arguments of `differentiate_mask`.
struct MaskGradient {
  Attention attention;
  std::int64_t parts = 1;
  std::int64_t sharing = 1;
};

/// Reorders the axes of the groups, so that those along which the mask broadcasts are innermost and
/// the groups that share a mask are consecutive.
MaskGradient order_for_mask(const Attention& given) {
  const auto is_shared = [&](std::int64_t axis) {
    return given.operands[kGradMask].group_strides[axis] == 0;
  };
  Dims order = Dims::iota(Attention::kGroupAxes);
  std::ranges::stable_partition(order, is_shared);
  MaskGradient ordered{given};
  for (int i = 0; i < order.size(); ++i) {
    const std::int64_t size = given.group_shape[order[i]].value();
    (is_shared(order[i]) ? ordered.sharing : ordered.parts) *= size;
    ordered.attention.group_shape[i] = is_shared(order[i]) && given.groups == 0 ? 1 : size;
    for (int role = 0; role < kRoles; ++role) {
      ordered.attention.operands[role].group_strides[i] =
          given.operands[role].group_strides[order[i]];
    }
  }
  return ordered;
}

Plan in_own_strides(const Problem& problem, const AttentionGeometry& g) {
  decline_f64(problem);
  // Only broadcast views reach sizes at which the size of the workspace would overflow.
  if (std::max(g.head_size, g.value_size) > (1 << 20) || g.scores.product() > (1LL << 48))
    decline("it takes head sizes up to 2^20, and up to 2^48 scores");
  Plan plan(problem);
  for (Descriptor& input : plan.inputs) input = without_blocks(input);
  read_lengths_densely(g, plan);
  for (int i = 0; i < std::ssize(plan.outputs); ++i)
    plan.outputs[i] = {without_blocks(plan.outputs[i].descriptor), problem.accumulates(i)};
  return plan;
}

Plan plan_forward(const Problem& problem) {
  const AttentionGeometry g = attention_geometry(problem, 0);
  Plan plan = plan_attention(problem, g);
  check_lengths_first(problem, g, plan);
  return plan;
}

Plan plan_backward(const Problem& problem) {
  const AttentionGeometry g = attention_geometry(problem, 1);
  Plan plan = in_own_strides(problem, g);
  for (int output = 0; output < 3; ++output) write_like_input(problem, plan, output, output + 1);
  // Every launch reads the query and the key, so their gradients may not overwrite them. The
  // value's gradient may, because it is computed last.
  for (const int output : {0, 1}) plan.outputs[output].may_overwrite.clear();

  const bool needs_means = problem.wants(0) || problem.wants(1) || problem.wants(3);
  const std::int64_t rows = g.scores.first(g.scores.size() - 1).product();
  const std::int64_t float_per_row = checked_mul(rows, size_of(DType::f32));
  const WorkspacePart means(plan, needs_means ? float_per_row : 0);
  const WorkspacePart shifts(plan, float_per_row);
  const WorkspacePart normalizers(plan, float_per_row);
  const Attention grouped = describe(plan, g, kBackward);
  const MaskGradient mask =
      problem.wants(3) ? order_for_mask(describe(plan, g, kBackward, true)) : MaskGradient();
  plan.run = [=](const Arguments& a) {
    const kernels::cuda::DeviceMask dropout = dropout_of(a, RandomCall::Pass::backward);
    const auto with_workspace = [&](const Attention& described) {
      Attention attention = bound(described, kBackward, a, dropout);
      attention.operands[kMeans].data = means.in<std::byte>(a);
      attention.operands[kShifts].data = shifts.in<std::byte>(a);
      attention.operands[kNormalizers].data = normalizers.in<std::byte>(a);
      return attention;
    };
    const Attention attention = with_workspace(grouped);
    const auto wants = [&](Attention::Role role) {
      return attention.operands[role].data != nullptr;
    };
    take_normalizers(attention, stream_for(a));
    if (needs_means) take_means(attention, stream_for(a));
    if (wants(kGradMask))
      differentiate_mask(with_workspace(mask.attention), mask.parts, mask.sharing, stream_for(a));
    for (const Attention::Role gradient : {kGradQuery, kGradKey, kGradValue}) {
      if (wants(gradient)) differentiate(attention, gradient, stream_for(a));
    }
  };
  check_lengths_first(problem, g, plan);
  return plan;
}

}  // namespace

Plan plan_attention(const Problem& problem, const AttentionGeometry& g) {
  Plan plan = in_own_strides(problem, g);
  write_like_input(problem, plan, 0, 0);
  if (g.value_size > Attention::kSliceWidth) plan.outputs[0].may_overwrite.clear();
  const Attention attention = describe(plan, g, kForward);
  const kernels::cuda::KeySplit split = split_keys(attention, multiprocessors(problem));
  const WorkspacePart parts(plan, split.workspace);
  if (split.parts > 1) plan.detail = text("the keys in ", split.parts, " parts");
  plan.run = [=](const Arguments& a) {
    attend(bound(attention, kForward, a, dropout_of(a, RandomCall::Pass::forward)), split,
           parts.in<float>(a), stream_for(a));
  };
  return plan;
}

void add_attention_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(own_kernel("attention", plan_forward));
  kernels.push_back(own_kernel("attention_backward", plan_backward));
  kernels.push_back(own_kernel("cached_attention", plan_cached_attention));
  add_rotary_kernels(kernels);
}

}  // namespace opweave::cuda
