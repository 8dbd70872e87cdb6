#include "graph/passes/passes.hpp"

#include <algorithm>

#include "opweave/extend/text.hpp"
#include "opweave/ops/conv.hpp"

namespace opweave::graph {
namespace {

/// A GPU rounds a transposed or depthwise convolution before it adds the bias. With a norm folded
/// in, an f16 sum could then overflow where the norm's result does not. Folding would save nothing
/// either, since the bias takes a pass as the norm does.
void fold_batch_norms_on_gpu(Rewriter& r, const Node& node) {
  if (node.is("batch_norm") && r.type(node.inputs[0]).dtype == DType::f16) {
    const Node* const conv = r.made_by(node.inputs[0], "conv");
    if (r.made_by(node.inputs[0], "conv_transpose") != nullptr ||
        (conv != nullptr && conv->settings<ConvOptions>().groups > 1))
      return;
  }
  fold_batch_norms(r, node);
}

/// The fused convolutions have one kernel beside the reference, so the policy must not rule it out.
bool may_fuse_convs(const Policy& policy) {
  return policy.device == Device{} && policy.only.empty() && policy.deny.empty() &&
         !policy.workspace_limit && !policy.scratch_limit;
}

}  // namespace

bool is_sound_in_revision(std::uint64_t revision, const Function& trace, const Policy& policy) {
  if (revision != 0) return revision == kPassesRevision;
  // Each rewrite that revision 0 could get wrong starts from one of these operators.
  return std::ranges::none_of(trace.nodes, [&](const Node& node) {
    return node.is("softmax") || node.is("batch_norm") || node.is("instance_norm") ||
           node.is("quantize") || node.is("dequantize") ||
           (policy.precision == Precision::bf16 && (node.is("clamp") || node.is("pad")));
  });
}

Optimized optimize(Function function, const std::vector<Size>& symbols, const Policy& policy,
                   const Weights& weights, KnownExtremes& known) {
  SizeScope scope(symbols);
  std::set<int> read_constants;
  const Leaves constants = [&, traced = std::ssize(function.constants)](const Value& leaf) {
    if (leaf.index < traced) read_constants.insert(leaf.index);
    return weights.values(function.constants[leaf.index]);
  };
  const auto transform = [&](std::string_view name, const auto& pass) {
    try {
      std::optional<Function> next = pass();
      if (!next) return false;
      function = *std::move(next);
      verify(function);
      return true;
    } catch (const Error& error) {
      fail(error.code(), "in the pass ", name, ": ", error.what());
    }
  };
  const auto run = [&](std::string_view name, const Rewriter::Rule& rule) {
    return transform(name, [&] {
      const std::optional<Function> next =
          Rewriter::apply(function, constants, weights, known, rule);
      return next ? std::optional(prune(*next)) : std::nullopt;
    });
  };
  // One simplification uncovers another, but seldom more than a few deep.
  const auto simplify_fully = [&] {
    for (int round = 0; round < 4 && run("simplify", simplify);) ++round;
  };
  simplify_fully();
  run("fuse_activations", fuse_activations);
  run("fuse_phase", fuse_phase);
  run("fuse_norms", fuse_norms);
  run("fuse_rotary", fuse_rotary);
  if (policy.device != Device{}) run("rotate_through_views", rotate_through_views);
  run("fuse_attention", fuse_attention);
  simplify_fully();
  run("fold_biases", fold_biases);
  const bool is_quantized = std::ranges::any_of(function.nodes, [](const Node& node) {
    return node.is("dequantize") || (node.op != nullptr && node.op->quantizes);
  });
  if (is_quantized) run("propagate_int8", propagate_int8());
  run("fold_batch_norms", policy.device == Device{} ? fold_batch_norms : fold_batch_norms_on_gpu);
  // On a GPU, the low-bit kernels lack the tensor cores that a float matmul would use.
  if (policy.device == Device{}) run("keep_int8_weights", keep_int8_weights);
  if (policy.weight_bits != 0)
    run("quantize_weights", quantize_weights(policy.weight_bits, policy.weight_group_size));
  if (transform("merge_projections", [&] { return put_constants_before_projections(function); }))
    run("merge_projections", merge_projections());
  if (policy.precision == Precision::bf16) run("convert_to_bf16", convert_to_bf16());
  transform("fuse_epilogues", [&] { return fuse_epilogues(function, constants, policy.device); });
  if (is_quantized) {
    run("fuse_quantization", fuse_quantization);
    run("fuse_residuals", fuse_residuals);
  }
  if (may_fuse_convs(policy)) transform("fuse_convs", [&] { return fuse_convs(function); });
  transform("fuse_elementwise", [&] { return fuse_elementwise(function, constants); });
  // On the CPU the fused operator is the same two passes.
  if (policy.device != Device{})
    transform("fuse_add_norms", [&] { return fuse_add_norms(function); });
  return {std::move(function), std::move(read_constants), scope.symbols(), scope.take()};
}

}  // namespace opweave::graph
