#include "backends/cpu/attention/attention.hpp"

#include <algorithm>

#include "backends/common/attention/rules.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "kernels/common/recurrent.hpp"
#include "kernels/cpu/attention/attention.hpp"
#include "kernels/cpu/threads/parallel.hpp"
#include "ops/attention/attention.hpp"
#include "opweave/ops/attention.hpp"

namespace opweave::cpu {
namespace {

using kernels::Attention;
using enum Attention::Role;

static_assert(Attention::kGroupAxes == kMaxRank - 2);

/// The kernel's role for each of an operator's inputs and outputs.
struct Roles {
  std::vector<Attention::Role> inputs;
  std::vector<Attention::Role> outputs;
};

/// Turns strides over [..., heads, rows, columns] into strides over the kernel's groups. A group is
/// one key head of one batch entry, with the query heads that it serves.
class Grouping {
 public:
  /// The axes along which `grad_mask`, if there is one, broadcasts become the innermost, so that
  /// the groups that add to the same part of it are consecutive.
  Grouping(const AttentionGeometry& g, const Descriptor& grad_mask)
      : head_(g.scores.size() - 3), group_size_(g.group_size), sizes_(g.scores.first(head_)) {
    sizes_.push_back(g.key_heads);
    order_ = Dims::iota(head_ + 1);
    std::ranges::reverse(order_);
    if (!grad_mask) return;
    const Dims strides = broadcast_byte_strides(grad_mask, g.scores.size());
    std::ranges::stable_partition(order_, [&](std::int64_t axis) { return strides[axis] == 0; });
    for (const std::int64_t axis : order_) {
      if (strides[axis] == 0) sharing_ *= std::max<std::int64_t>(sizes_[axis], 1);
    }
  }

  void describe_groups(Attention& attention) const {
    for (int i = 0; i < order_.size(); ++i) attention.group_shape[i] = sizes_[order_[i]];
    attention.groups = sizes_.product();
    attention.groups_sharing_mask = sharing_;
  }

  Attention::Strides split(Dims strides, bool has_query_heads) const {
    Attention::Strides result{.head = strides[head_], .row = strides[head_ + 1]};
    if (has_query_heads) strides[head_] *= sizes_[head_] > 1 ? group_size_ : 0;
    for (int i = 0; i < order_.size(); ++i) result.group[i] = strides[order_[i]];
    return result;
  }

 private:
  int head_;
  std::int64_t group_size_;
  Shape sizes_;
  Dims order_;
  std::int64_t sharing_ = 1;
};

int threads_for_attention(const Problem& problem, const AttentionGeometry& g) {
  // A multiply-add in a tile costs about a quarter as much as streaming an element from memory. In
  // decoding there are few multiply-adds for each key and value, so streaming dominates.
  const auto heads = static_cast<double>(g.scores.first(g.scores.size() - 2).product());
  const double streamed = heads * static_cast<double>(attention_band(g).keys_in_use()) *
                          static_cast<double>(g.head_size + g.value_size);
  const double work = std::min(std::max(problem.op->flops(problem) / 8, streamed), 0x1p62);
  return kernels::threads_for(static_cast<std::int64_t>(work), problem.threads());
}

Attention describe(const Problem& problem, const Plan& plan, const AttentionGeometry& g,
                   const Roles& roles) {
  const Descriptor grad_mask =
      roles.outputs.back() == kGradMask ? plan.outputs.back().descriptor : Descriptor();
  const Grouping grouping(g, grad_mask);
  const int rank = g.scores.size();
  Attention a;
  grouping.describe_groups(a);
  a.positions = grouping.split(broadcast_byte_strides({DType::u8, g.scores}, rank), true);
  a.grad_mask_size = grad_mask ? grad_mask.size() : 0;
  a.group_size = g.group_size;
  a.queries = g.queries;
  a.keys = g.keys;
  a.head_size = g.head_size;
  a.value_size = g.value_size;
  a.band = attention_band(g);
  a.threads = threads_for_attention(problem, g);

  const auto add = [&](Attention::Role role, const Descriptor& d, bool accumulate) {
    if (!d) return;
    Dims strides = broadcast_byte_strides(d, role == kLogSumExp ? rank - 1 : rank);
    if (role == kLogSumExp) strides.push_back(0);
    if (role == kMask) a.bool_mask = d.dtype() == DType::boolean;
    const bool per_key = role == kKey || role == kValue || role == kGradKey || role == kGradValue;
    a.operands[role] = {grouping.split(strides, !per_key),
                        {element_of(d.dtype()), strides.back(), accumulate || role == kGradMask},
                        element_of(d.dtype())};
  };
  for (int i = 0; i < std::ssize(plan.inputs); ++i) {
    const Descriptor& input = plan.inputs[i];
    if (roles.inputs[i] == kMask) {
      a.rules = attention_rules(g, input);
      add(kMask, mask_layout(input, g).added, false);
    } else if (roles.inputs[i] != kLengths) {
      add(roles.inputs[i], input, false);
    } else if (input) {
      a.operands[kLengths].strides =
          grouping.split(broadcast_byte_strides(lengths_over_scores(input), rank), false);
      a.lengths_element = element_of(input.dtype());
    }
  }
  for (int i = 0; i < std::ssize(roles.outputs); ++i) {
    add(roles.outputs[i], plan.outputs[i].descriptor, plan.outputs[i].accumulates);
  }
  return a;
}

/// A plan that reads every input in its own strides, so that no view or broadcast is copied.
Plan strided_inputs(const Problem& problem, const AttentionGeometry& g) {
  require_dtype(problem, 0, {DType::f32, DType::bf16, DType::f16});
  // The limits keep the workspace's size from overflowing. Only broadcast views can exceed them.
  if (std::max(g.head_size, g.value_size) > (1 << 16) || g.group_size * g.queries > (1LL << 32)) {
    decline("it takes head sizes up to 2^16, and up to 2^32 queries for each key head");
  }
  Plan plan(problem);
  for (Descriptor& input : plan.inputs) input = without_blocks(input);
  read_lengths_densely(g, plan);
  return plan;
}

auto runner(const Problem& problem, const AttentionGeometry& g, const Attention& attention,
            const Roles& roles, decltype(&kernels::run_forward) run) {
  const std::int64_t length_count = g.lengths ? problem.input(*g.lengths).size() : 0;
  return [=](const Arguments& a) {
    Attention::Data data = {};
    for (std::size_t i = 0; i < a.inputs.size(); ++i) {
      data[roles.inputs[i]] = pointers(a.inputs[i])[0];
    }
    for (std::size_t i = 0; i < a.outputs.size(); ++i) {
      data[roles.outputs[i]] = pointers(a.outputs[i])[0];
    }
    const kernels::SequenceLengths lengths{data[kLengths], attention.lengths_element, g.keys};
    for (std::int64_t i = 0; i < length_count; ++i) {
      if (!lengths.is_valid(lengths.given(i))) g.reject_length(lengths.given(i), i);
    }
    const auto& o = a.options.as<AttentionOptions>();
    run(attention, kernels::DropoutMask(o.dropout, o.seed, o.offset), data, a.workspace);
  };
}

Plan plan_backward(const Problem& problem) {
  const AttentionGeometry g = attention_geometry(problem, 1);
  Plan plan = strided_inputs(problem, g);
  for (int output = 0; output < 3; ++output) write_like_input(problem, plan, output, output + 1);
  if (problem.wants(3)) plan.outputs[3].descriptor = {DType::f32, problem.result(3).shape};
  const Roles roles{{kGrad, kQuery, kKey, kValue, kResult, kLogSumExp, kMask, kLengths},
                    {kGradQuery, kGradKey, kGradValue, kGradMask}};
  Attention attention = describe(problem, plan, g, roles);
  // Each thread's workspace grows with the sequence, so there is none for a thread without a task.
  attention.threads = static_cast<int>(std::clamp<std::int64_t>(
      attention.groups / attention.groups_sharing_mask, 1, attention.threads));
  plan.workspace = kernels::backward_workspace(attention);
  plan.run = runner(problem, g, attention, roles, kernels::run_backward);
  return plan;
}

}  // namespace

Plan plan_attention(const Problem& problem, const AttentionGeometry& g) {
  Plan plan = strided_inputs(problem, g);
  write_like_input(problem, plan, 0, 0);
  plan.outputs[1] = {without_blocks(plan.outputs[1].descriptor), problem.accumulates(1)};
  const Roles roles{{kQuery, kKey, kValue, kMask, kLengths}, {kResult, kLogSumExp}};
  Attention attention = describe(problem, plan, g, roles);
  if (!problem.wants(1)) attention.key_parts = balanced_key_parts(attention);
  if (attention.key_parts > 1) plan.detail = text("the keys in ", attention.key_parts, " parts");
  plan.workspace = kernels::forward_workspace(attention);
  plan.run = runner(problem, g, attention, roles, kernels::run_forward);
  return plan;
}

void add_attention_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(highway_kernel(
      "attention", [](const Problem& p) { return plan_attention(p, attention_geometry(p, 0)); }));
  kernels.push_back(highway_kernel("cached_attention", plan_cached_attention));
  kernels.push_back(highway_kernel("attention_backward", plan_backward));
  add_rotary_kernels(kernels);
}

}  // namespace opweave::cpu
