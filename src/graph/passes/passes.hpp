#pragma once

#include <set>

#include "graph/passes/rewriter.hpp"
#include "opweave/policy.hpp"

namespace opweave::graph {

struct Optimized {
  Function function;
  /// The indices of the trace's constants whose values a pass depended on.
  std::set<int> read_constants;
  /// The trace's symbols and then the passes' own, and what the passes relied on.
  std::vector<Size> symbols = {};
  Conditions conditions = {};
};

/// Runs the passes in order, and the verifier after each that changed anything. Constants keep
/// their indices.
///
/// A pass keeps the graph's answer for every input, also NaN, infinities and the ends of a dtype's
/// range. It may round differently, and may give the true value where one of the graph's own
/// intermediate results leaves its dtype's range. A pass that cannot be sure does not fire.
Optimized optimize(Function function, const std::vector<Size>& symbols, const Policy& policy,
                   const Weights& weights, KnownExtremes& known);

/// Stored with each graph in the engine cache. Raise it when a pass is corrected, so that graphs
/// from the faulty pass are not used.
inline constexpr std::uint64_t kPassesRevision = 1;
/// Whether the passes of that revision are known to have kept this trace's answer.
bool is_sound_in_revision(std::uint64_t revision, const Function& trace, const Policy& policy);

/// Removes the nodes and results that no output needs, and merges equal nodes (dead code and common
/// subexpression elimination).
Function prune(const Function& function);
/// `function` with these nodes in place of its own, pruned. An empty entry is a removed node.
Function with_nodes(const Function& function, std::vector<std::optional<Node>> nodes);
/// Numbers the constants in the order of their first use, and drops the others.
Function with_constants_in_order(Function function);

// The rules, one for each pass.

/// Drops what does nothing, joins views of views, and makes views of `split`.
void simplify(Rewriter& r, const Node& node);

/// Each of these recognizes an exporter's decomposition of an operator, and replaces it with that
/// operator.
void fuse_activations(Rewriter& r, const Node& node);
void fuse_norms(Rewriter& r, const Node& node);
void fuse_attention(Rewriter& r, const Node& node);
void fuse_rotary(Rewriter& r, const Node& node);
void fuse_phase(Rewriter& r, const Node& node);

/// A rotation that `fuse_rotary` left, because its tables may have unequal halves, reads x through
/// a view that swaps the halves. Without the concat it is one elementwise program.
void rotate_through_views(Rewriter& r, const Node& node);

/// A constant that is added to the result of a convolution or a matmul becomes its bias.
void fold_biases(Rewriter& r, const Node& node);
/// Folds a batch norm into the weights and bias of the convolution or linear layer before it, or
/// else turns it into elementwise calls.
void fold_batch_norms(Rewriter& r, const Node& node);

/// Operators on dequantized values become quantized operators, and views, max pools and `concat`
/// move the 8-bit values.
Rewriter::Rule propagate_int8();
/// `quantize` joins the quantized operator before it.
void fuse_quantization(Rewriter& r, const Node& node);
/// `quantized_add` joins the quantized convolution or matmul before it. The fused call still rounds
/// to 8 bits before it adds, as the graph did.
void fuse_residuals(Rewriter& r, const Node& node);
/// Scales that are positive, and whose reciprocals and 8-bit multiples are normal numbers in f32.
inline constexpr Bounds kOrdinaryScales{0x1p-126, 0x1p90, true};
/// Whether the node is a `quantized_conv` or a `quantized_matmul`. False for null.
bool is_quantized_gemm(const Node* node);

/// A matmul by s8 weights that were only cast to floats, as torchao writes it, reads them as they
/// are.
void keep_int8_weights(Rewriter& r, const Node& node);
/// Every matmul by a constant matrix gets low-bit weights.
Rewriter::Rule quantize_weights(std::int64_t bits, std::int64_t group_size);
/// Low-bit layers with one input, such as attention's Q, K and V, become one. A rule cannot look
/// ahead, so the first of these two moves the later layers' constants to the front, if there is
/// anything to merge.
std::optional<Function> put_constants_before_projections(const Function& function);
Rewriter::Rule merge_projections();

/// Matmuls, convolutions and attention on f32 run in bf16, and so do the views, pools, norms and
/// elementwise calls that take their results.
Rewriter::Rule convert_to_bf16();

// These passes look at many nodes at once, and so are no rules. Each gives the pruned function, or
// nothing if it changed nothing. `constants` supplies the literals that become numbers.

/// Elementwise calls join the epilogue of the matmul, convolution, norm or quantized operator whose
/// result they lead from, if no other node reads the values in between.
std::optional<Function> fuse_epilogues(const Function& function, const Leaves& constants,
                                       Device device);
/// Elementwise calls of one shape that read each other's results, or the same arrays, become one
/// call of the `elementwise` operator.
std::optional<Function> fuse_elementwise(const Function& function, const Leaves& constants);
/// Pointwise convolutions join the depthwise convolution between them, or the scaling of channels
/// ahead of them, in operators that only the CPU has.
std::optional<Function> fuse_convs(const Function& function);
/// An `add` that the passes above left by itself joins the layer or RMS norm that reads its
/// result, as `add_layer_norm` or `add_rms_norm`.
std::optional<Function> fuse_add_norms(const Function& function);

}  // namespace opweave::graph
