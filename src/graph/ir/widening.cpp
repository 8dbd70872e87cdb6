#include "graph/ir/widening.hpp"

#include <algorithm>

#include "ops/widening.hpp"

namespace opweave::graph {

bool is_widened(const Function& function, const Node& node, int output) {
  const ValueId value = node.outputs[output];
  const auto is_half_value = [&](ValueId input) {
    return input != kNone && is_half(function.type(input).dtype);
  };
  // Inference is slow, so it is asked only if nothing else rules the result out.
  if (node.op == nullptr || !node.op->widens || value == kNone ||
      function.type(value).dtype != DType::f32 || std::ranges::none_of(node.inputs, is_half_value))
    return false;
  const std::optional<Spec> inferred = infer_examples(function, node).at(output);
  return inferred && widens_to(*node.op, inferred->dtype, DType::f32);
}

bool is_widened(const Function& function, const Node& node) {
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    if (is_widened(function, node, i)) return true;
  }
  return false;
}

}  // namespace opweave::graph
