// These rules run after fuse_epilogues. They fuse the `quantize` or `quantized_add` that is still
// left between two integer kernels into the first of them.

#include "graph/passes/passes.hpp"
#include "ops/int8/quantized.hpp"
#include "opweave/invoke.hpp"

namespace opweave::graph {

void fuse_quantization(Rewriter& r, const Node& node) {
  if (!node.is("quantize")) return;
  const ValueId x = node.inputs[0];
  const ValueId scale = node.inputs[1];
  const ValueId zero_point = node.inputs[2];
  if (r.uses(x) != 1 || r.is_constant(x) || r.type(x).dtype != DType::f32 ||
      r.type(scale).dtype != DType::f32 || !r.is_single(scale) || !r.is_single(zero_point))
    return;
  const Node* const host = r.old().producer(x);
  if (host == nullptr || host->op == nullptr) return;
  if (host->op->quantizes) {
    // The int8 GEMM kernels multiply by the scale's reciprocal, which must be a normal number.
    if (is_quantized_gemm(host) && !r.is_within(r[scale], kOrdinaryScales)) return;
    const QuantizedOperands o(*host->op);
    return r.replace(
        node, r.with_inputs(x, {{o.out.scale, r[scale]}, {o.out.zero_point, r[zero_point]}}));
  }
  if (!host->is("dequantize")) return;
  Node both = *host;
  both.op = &find_operator("requantize");
  both.options.assign(*both.op, host->options);
  both.inputs.insert(both.inputs.end(), {scale, zero_point});
  r.replace(node, r.replay(both));
}

void fuse_residuals(Rewriter& r, const Node& node) {
  if (!node.is("quantized_add")) return;
  const QuantizedOperands sum(*node.op);
  const auto gemm_of = [&](const QuantizedOperands::Part& term) -> const Node* {
    const ValueId values = node.inputs[term.values];
    const Node* const gemm = r.old().producer(values);
    if (!is_quantized_gemm(gemm) || !gemm->epilogue.empty() || r.uses(values) != 1 ||
        !same(r.type(values).shape, r.type(node.outputs[0]).shape))
      return nullptr;
    const QuantizedOperands o(*gemm->op);
    const std::vector<ValueId>& inputs = gemm->inputs;
    const bool fits = inputs[o.residual.values] == kNone && inputs[o.product.scale] == kNone &&
                      inputs[o.out.scale] == node.inputs[term.scale] &&
                      inputs[o.out.zero_point] == node.inputs[term.zero_point];
    return fits ? gemm : nullptr;
  };
  const Node* const first = gemm_of(sum.x);
  const Node* const second = gemm_of(sum.residual);
  if (first == nullptr && second == nullptr) return;
  if (!r.is_within(r[node.inputs[sum.out.scale]], kOrdinaryScales)) return;
  // If both terms qualify, fuse into the later call. The fused call runs where the sum did, so the
  // later one is delayed the least.
  const bool takes_first = second == nullptr || (first != nullptr && first > second);
  const QuantizedOperands::Part& other = takes_first ? sum.residual : sum.x;
  Node fused = takes_first ? *first : *second;
  const QuantizedOperands o(*fused.op);
  std::vector<ValueId>& inputs = fused.inputs;
  inputs[o.product.scale] = std::exchange(inputs[o.out.scale], node.inputs[sum.out.scale]);
  inputs[o.product.zero_point] =
      std::exchange(inputs[o.out.zero_point], node.inputs[sum.out.zero_point]);
  inputs[o.residual.values] = node.inputs[other.values];
  inputs[o.residual.scale] = node.inputs[other.scale];
  inputs[o.residual.zero_point] = node.inputs[other.zero_point];
  fused.epilogue = node.epilogue;
  fused.epilogue_operands = node.epilogue_operands;
  r.replace(node, r.replay(fused));
}

}  // namespace opweave::graph
