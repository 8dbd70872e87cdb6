#include <algorithm>

#include "graph/passes/passes.hpp"
#include "opweave/ops/unary.hpp"

namespace opweave::graph {
namespace {

std::optional<Epilogue::Function> as_step(const Node& node) {
  if (node.op == nullptr || !node.epilogue.empty()) return std::nullopt;
  std::string_view name = node.op->name;
  if (node.is("gelu") && node.settings<GeluOptions>().approximate == GeluApproximation::tanh)
    name = "gelu_tanh";
  if (node.is("clamp")) {
    const auto& [min, max] = node.settings<ClampOptions>();
    if (min == 0.0 && (!max || max == 6.0)) name = max ? "relu6" : "relu";
  }
  const auto names = choices(Epilogue::Function{});
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Epilogue::Function>(found - names.begin());
}

}  // namespace

void fuse_epilogues(Rewriter& r, const Node& node) {
  const std::optional<Epilogue::Function> step = as_step(node);
  const Spec& result = r.spec(node.outputs[0]);
  if (!step || !is_floating(result.dtype) || r.is_constant(node.outputs[0])) return;

  // A product hides the step's time best. Of two alike, the later one has to move the least.
  std::optional<std::pair<bool, ValueId>> best;
  for (const ValueId x : node.inputs) {
    if (r.uses(x) != 1 || r.is_constant(x) || r.spec(x) != result) continue;
    const Node* const host = r.producer_now(x);
    if (host == nullptr || host->op == nullptr || !host->op->takes_epilogue ||
        host->outputs.size() != 1 || std::ssize(host->epilogue) >= Epilogue::kMaxSteps) {
      continue;
    }
    best = std::max(best, std::optional(std::pair(static_cast<bool>(host->op->flops), x)));
  }
  if (!best) return;
  const ValueId x = best->second;
  const ValueId other = node.inputs.size() == 1 ? kNone : node.inputs[node.inputs[0] == x ? 1 : 0];
  r.replace(node, r.extended(x, *step, r[other]));
}

}  // namespace opweave::graph
