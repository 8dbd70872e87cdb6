// Half attention on cuDNN's fused kernels, in one of these forms (see recipe.hpp):
//
//   bucketed  The lengths are rounded up to buckets, so that a new length compiles nothing.
//             Operands of other lengths go through padded copies.
//   exact     A forward call at its own lengths, which saves those copies. Tuning may choose it.

#include <algorithm>

#include "backends/common/attention/rules.hpp"
#include "backends/common/strided_operands.hpp"
#include "backends/cuda/attention/lengths.hpp"
#include "backends/cuda/cudnn/attention/operands.hpp"
#include "backends/cuda/cudnn/kernels.hpp"
#include "backends/cuda/device/devices.hpp"
#include "backends/cuda/reduce/sum_to_shape.hpp"

namespace opweave::cudnn {
namespace {

using enum AttentionOperands::Rows;
using Operand = AttentionOperands::Operand;

constexpr std::int64_t kMemoryShare = 16;

/// The arguments of the repair passes, but for their addresses.
class Repair {
 public:
  explicit Repair(const AttentionScheme& scheme)
      : call_{.sequences = {},
              .rules = attention_rules(scheme.geometry, {}),
              .heads = scheme.heads,
              .key_heads = scheme.geometry.key_heads,
              .head_size = scheme.geometry.head_size,
              .value_size = scheme.geometry.value_size,
              .dropout_scale = static_cast<float>(1 / (1 - scheme.dropout)),
              .padded_queries = scheme.padded_queries} {}

  /// Notes where an operand is, and gives its tensor.
  TensorId with(passes::Stack passes::Call::* role, const Operand& operand) {
    operands_.emplace_back(role, operand.given);
    return operand.tensor;
  }

  passes::Call in(const AttentionStaging& staging, const Arguments& a) const {
    passes::Call call = call_;
    call.sequences = staging.sequences_in(a);
    call.mask = staging.mask.in(a);
    call.kept = staging.kept.in(a);
    for (const auto& [role, placed] : operands_) call.*role = placed.in(a);
    return call;
  }

 private:
  passes::Call call_;
  std::vector<std::pair<passes::Stack passes::Call::*, PlacedStack>> operands_;
};

using Call = passes::Call;

/// What the forward and the backward recipe start with: the node's inputs up to dropout's.
struct Start {
  Start(const Problem& problem, bool bucketed, bool whole_bias)
      : scheme(problem, bucketed),
        recipe(Plan(problem)),
        operands(problem, scheme, recipe),
        repair(scheme),
        inputs{repair.with(&Call::query, operands.input(scheme.query, queries)),
               repair.with(&Call::key, operands.input(scheme.query + 1, keys)),
               repair.with(&Call::value, operands.input(scheme.query + 2, keys))} {
    std::ranges::copy(operands.settings(whole_bias), std::back_inserter(inputs));
    recipe.plan.rounds_to_half = true;
  }

  /// Ends the recipe with the check of the lengths and a description.
  Recipe finish(const Problem& problem) && {
    // An engine cannot change kernels for lack of memory, and our own kernel needs next to none.
    if (recipe.plan.workspace > cuda::facts_of(problem.device.index).memory / kMemoryShare)
      decline("its masks and copies would take over 1/", kMemoryShare, " of the GPU's memory");
    const AttentionStaging& staging = operands.staging();
    recipe.plan.detail = text(scheme.padded_queries, " queries by ", scheme.padded_keys, " keys, ",
                              staging.inputs.size() + staging.outputs.size(), " operands copied");
    cuda::check_lengths_first(problem, scheme.geometry, recipe.plan);
    return std::move(recipe);
  }

  AttentionScheme scheme;
  Recipe recipe;
  AttentionOperands operands;
  Repair repair;
  std::vector<TensorId> inputs;
};

/// A row-major log-sum-exp, as the repair passes see it and as cuDNN does.
passes::Stack statistics_stack(const AttentionScheme& s) {
  return {nullptr, kernels::Element::f32, {s.heads * s.geometry.queries, s.geometry.queries, 1}};
}

Tensor statistics_tensor(const AttentionScheme& s) {
  return dense_tensor(DType::f32, {s.batch, s.heads, s.geometry.queries, 1}, Dims::iota(4));
}

Recipe forward(const Problem& problem, const std::string& form) {
  Start start(problem, form == "bucketed", false);
  auto& [scheme, recipe, operands, repair, inputs] = start;
  Plan& plan = recipe.plan;
  const TensorId result =
      repair.with(&Call::result, operands.output(0, queries, scheme.geometry.value_size, 0));

  if (problem.wants(1)) plan.outputs[1].descriptor = {DType::f32, problem.result(1).shape};
  const bool repairs = scheme.repairs || output_alignment(problem, plan, 1) < kMaxAlignment;
  TensorId statistics = kAbsent;
  if (repairs) {
    statistics = repair.with(&Call::statistics, operands.scratch(DType::f32, 1));
    if (problem.wants(1))
      repair.with(&Call::log_sum_exp, {.given = {.stack = statistics_stack(scheme), .output = 1}});
  } else if (problem.wants(1)) {
    statistics = operands.graph().output(problem, plan, 1, statistics_tensor(scheme));
  }
  operands.graph().add({Operation::attention, inputs, {result, statistics}, {}, scheme.attending});

  const auto staging = std::make_shared<const AttentionStaging>(operands.staging());
  recipe.before = [staging](const Arguments& a) { staging->stage_inputs(a); };
  plan.run = [staging, repairs, repair = start.repair](const Arguments& a) {
    staging->deliver_outputs(a);
    if (repairs) passes::repair_results(repair.in(*staging, a), cuda::stream_for(a));
  };
  return std::move(start).finish(problem);
}

/// Sums the gradient of the scores, which cuDNN writes into the workspace, into that of the mask.
class MaskGradient {
 public:
  MaskGradient() = default;
  MaskGradient(const Problem& problem, const AttentionScheme& scheme, Plan& plan,
               const PlacedStack& scores)
      : scores_(scores.part) {
    Shape padded = scheme.geometry.scores;
    padded[padded.size() - 2] = scheme.padded_queries;
    padded.back() = scheme.padded_keys;
    const DType dtype = scheme.dtype;
    const Descriptor from =
        Descriptor::strided(dtype, scheme.geometry.scores, Descriptor(dtype, padded).strides());
    Plan::Result& output = plan.outputs[3];
    output = {without_blocks(output.descriptor), problem.accumulates(3)};
    sum_ = cuda::sum_to_shape(problem, from, {output.descriptor, output.accumulates});
    workspace_ = {plan, sum_.workspace};
  }

  /// cuDNN skips the tiles that are hidden whole.
  void clear(const Arguments& a) const {
    if (sum_.run) driver_of(a.queue->stream)->zero(scores_.in(a), scores_.size());
  }
  void sum(const Arguments& a) const {
    if (sum_.run) sum_.run(scores_.in(a), a.outputs[3], workspace_.in(a), a.queue);
  }

 private:
  WorkspacePart scores_;
  SumPass sum_;
  WorkspacePart workspace_;
};

Recipe backward(const Problem& problem, const std::string& /*form*/) {
  constexpr int kGrad = 0;
  constexpr int kResult = 4;
  constexpr int kLogSumExp = 5;
  Start start(problem, true, problem.wants(3));
  auto& [scheme, recipe, operands, repair, inputs] = start;
  const AttentionGeometry& g = scheme.geometry;
  Plan& plan = recipe.plan;
  // cuDNN's graph multiplies the sum of `grad * result` by the inverse of dropout's scale. Given a
  // mask of ours, its kernel for Hopper leaves that factor out. So the result carries it instead.
  const auto kept_share = static_cast<float>(1 - scheme.dropout);
  inputs.push_back(repair.with(&Call::result, operands.input(kResult, queries, kept_share)));
  inputs.push_back(repair.with(&Call::grad, operands.input(kGrad, queries)));

  plan.inputs[kLogSumExp] = {DType::f32, problem.input(kLogSumExp).shape()};
  const bool repairs = scheme.repairs || input_alignment(problem, plan, kLogSumExp) < kMaxAlignment;
  repair.with(&Call::log_sum_exp, {.given = {statistics_stack(scheme), kLogSumExp}});
  inputs.push_back(
      repairs ? repair.with(&Call::statistics, operands.scratch(DType::f32, 1))
              : operands.graph().input(problem, plan, kLogSumExp, statistics_tensor(scheme)));

  const Operand scores =
      problem.wants(3) ? operands.scratch(scheme.dtype, scheme.padded_keys) : Operand();
  const MaskGradient mask =
      problem.wants(3) ? MaskGradient(problem, scheme, plan, scores.given) : MaskGradient();
  // Unless the graph is deterministic, cuDNN sums the query's gradient with atomics.
  Attending attending = scheme.attending;
  plan.deterministic = attending.deterministic = problem.policy().deterministic;
  operands.graph().add(
      {Operation::attention_backward,
       inputs,
       {repair.with(&Call::grad_query, operands.output(0, queries, g.head_size, 1)),
        repair.with(&Call::grad_key, operands.output(1, keys, g.head_size, 2)),
        repair.with(&Call::grad_value, operands.output(2, keys, g.value_size, 3)),
        repair.with(&Call::grad_scores, scores)},
       {},
       attending});

  const std::int64_t sequences = repairs ? scheme.batch : 0;
  const WorkspacePart summaries(
      plan, sequences * scheme.heads * g.queries * std::int64_t{sizeof(Call::RowSummary)});
  const WorkspacePart flags(plan, sequences * g.key_heads * size_of(DType::i32));
  const auto staging = std::make_shared<const AttentionStaging>(operands.staging());
  const auto call_in = [=, repair = start.repair](const Arguments& a) {
    Call call = repair.in(*staging, a);
    call.summaries = summaries.in<Call::RowSummary>(a);
    call.has_irregular_rows = flags.in<std::int32_t>(a);
    return call;
  };
  recipe.before = [=](const Arguments& a) {
    staging->stage_inputs(a);
    mask.clear(a);
    if (repairs) passes::hide_irregular_rows(call_in(a), cuda::stream_for(a));
  };
  plan.run = [=](const Arguments& a) {
    staging->deliver_outputs(a);
    if (repairs) passes::repair_gradients(call_in(a), cuda::stream_for(a));
    mask.sum(a);
  };
  return std::move(start).finish(problem);
}

std::vector<std::string> forms(const Problem& problem) {
  const AttentionScheme scheme(problem, true);
  const AttentionGeometry& g = scheme.geometry;
  const bool is_padded = scheme.padded_queries != g.queries || scheme.padded_keys != g.keys;
  if (is_padded && scheme.query == 0) return {"bucketed", "exact"};
  return {"bucketed"};
}

}  // namespace

void add_attention_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel("attention", {forms, forward}));
  kernels.push_back(make_kernel("attention_backward", {forms, backward}));
}

}  // namespace opweave::cudnn
