#include "backends/common/attention/cached_attention.hpp"

#include <utility>

#include "backends/common/strided_operands.hpp"
#include "core/checked.hpp"
#include "opweave/invoke.hpp"
#include "opweave/ops/attention.hpp"
#include "opweave/ops/cached_attention.hpp"

namespace opweave {
namespace {

using enum CacheGeometry::Input;

Descriptor with_contiguous_lines(const Descriptor& d) {
  const bool has_them = d.is_strided() && (d.shape()[3] == 1 || d.strides()[3] == 1);
  return has_them ? d : Descriptor(d.dtype(), d.shape());
}

/// The problem of `attention` on the rotated query and the new caches.
Problem attention_on(const Problem& problem, const Plan& plan,
                     const std::array<Descriptor, 3>& layouts) {
  const auto& o = problem.options<CachedAttentionOptions>();
  Problem inner = problem;
  inner.op = &find_operator("attention");
  inner.settings.assign(*inner.op, AttentionOptions{.causal = o.causal,
                                                    .alignment = CausalAlignment::bottom_right,
                                                    .scale = o.scale,
                                                    .left_window_size = o.left_window_size});
  inner.inputs = {{layouts[kQuery]},
                  {layouts[kKey]},
                  {layouts[kValue]},
                  {plan.inputs[kMask]},
                  {plan.inputs[kLengths]}};
  inner.outputs = {problem.outputs[0], {.request = Request::skip}};
  return inner;
}

}  // namespace

CachedAttentionSteps::CachedAttentionSteps(const Problem& problem, Plan& plan, Planner planner)
    : grows_(problem.options<CachedAttentionOptions>().growth > 0) {
  for (Descriptor& input : plan.inputs) input = without_blocks(input);
  plan.inputs[kLengths] = {plan.inputs[kLengths].dtype(), plan.inputs[kLengths].shape()};
  // The result takes the query's axis order, and this one lets its heads be merged by a view.
  layouts_[kQuery] = Descriptor::dense(DType::f32, problem.input(kQuery).shape(), {0, 2, 1, 3});
  for (const int target : {kKey, kValue}) {
    const int old = CacheGeometry::cache_of(target);
    plan.inputs[old] = with_contiguous_lines(plan.inputs[old]);
    layouts_[target] = {problem.result(target).dtype, problem.result(target).shape};
    if (!problem.wants(target)) continue;
    layouts_[target] = with_contiguous_lines(plan.outputs[target].descriptor);
    plan.outputs[target] = {layouts_[target], false, {old}};
  }
  // A rotated key that is near a tie may round to either of two halves.
  plan.rounds_to_half = problem.has(kCos) && is_half(layouts_[kKey].dtype());

  if (problem.wants(0)) {
    const Problem inner = attention_on(problem, plan, layouts_);
    AttentionGeometry geometry = attention_geometry(inner, 0);
    geometry.soft_cap = problem.options<CachedAttentionOptions>().soft_cap;
    geometry.pads_prompts = true;
    attention_ = planner(inner, geometry);
    plan.outputs[0] = {attention_->outputs[0].descriptor, attention_->outputs[0].accumulates};
    plan.workspace = attention_->workspace;
    plan.detail = attention_->detail;
  }
  for (const int target : {kQuery, kKey, kValue}) {
    if (target != kQuery && problem.wants(target)) continue;
    offsets_[target] = round_up(plan.workspace, kStorageAlignment);
    plan.workspace = checked_add(*offsets_[target], layouts_[target].extent().size());
  }
}

CachedAttentionSteps::Targets CachedAttentionSteps::targets(const Arguments& a) const {
  Targets all;
  for (const int target : {kQuery, kKey, kValue}) {
    all[target] = offsets_[target] ? static_cast<std::byte*>(a.workspace) + *offsets_[target]
                                   : a.output<std::byte>(target);
  }
  return all;
}

bool CachedAttentionSteps::needs_copy(const Arguments& a, int target) const {
  return grows_ || a.inputs[CacheGeometry::cache_of(target)] != targets(a)[target];
}

void CachedAttentionSteps::attend(const Arguments& a) const {
  if (!attention_) return;
  const auto [query, keys, values] = targets(a);
  const std::array<const void*, 5> inputs = {query, keys, values, a.inputs[kMask],
                                             a.inputs[kLengths]};
  const std::array<void*, 2> outputs = {a.outputs[0], nullptr};
  const AttentionOptions without_dropout;
  attention_->run({inputs, outputs, a.workspace, without_dropout, a.state, a.queue});
}

}  // namespace opweave
