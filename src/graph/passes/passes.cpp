#include "graph/passes/passes.hpp"

#include <algorithm>

#include "opweave/extend/text.hpp"

namespace opweave::graph {

Function optimize(Function function, const Policy& policy,
                  const std::function<Array(const Constant&, int number)>& read) {
  const Leaves constants = [&](const Value& leaf) {
    return read(function.constants[leaf.index], leaf.index);
  };
  const auto run = [&](std::string_view name, const Rewriter::Rule& rule) {
    try {
      const std::optional<Function> next = Rewriter::apply(function, constants, rule);
      if (!next) return false;
      function = prune(*next);
      verify(function);
      return true;
    } catch (const Error& error) {
      fail(error.code(), "in the pass ", name, ": ", error.what());
    }
  };
  // One simplification uncovers another, but seldom more than a few deep.
  const auto simplify_fully = [&] {
    for (int round = 0; round < 4 && run("simplify", simplify);) ++round;
  };
  simplify_fully();
  run("fuse_activations", fuse_activations);
  run("fuse_norms", fuse_norms);
  run("fuse_rotary", fuse_rotary);
  run("fuse_attention", fuse_attention);
  simplify_fully();
  run("fold_biases", fold_biases);
  const bool is_quantized = std::ranges::any_of(function.nodes, [](const Node& node) {
    return node.is("dequantize") || (node.op != nullptr && node.op->quantizes);
  });
  if (is_quantized) run("keep_integers", keep_integers());
  run("fold_batch_norms", fold_batch_norms);
  if (policy.precision == Precision::bf16) run("narrow_to_bf16", narrow_to_bf16());
  run("fuse_epilogues", fuse_epilogues);
  if (is_quantized) {
    run("fuse_quantization", fuse_quantization);
    run("fuse_residuals", fuse_residuals);
  }
  return function;
}

}  // namespace opweave::graph
