#include "model.hpp"

namespace opweave::onnx {

void join_log_sum_exp(Block& block) {
  std::map<std::string, const Node*> producers;
  const auto source = [&](const Node* node, std::size_t input, std::string_view op) -> const Node* {
    if (node == nullptr || input >= node->inputs.size()) return nullptr;
    const auto found = producers.find(node->inputs[input]);
    return found != producers.end() && found->second->op == op ? found->second : nullptr;
  };
  for (Node& node : block.nodes) {
    const Node* const sum = node.op == "Log" ? source(&node, 0, "ReduceSum") : nullptr;
    const Node* const exp = source(sum, 0, "Exp");
    if (source(source(exp, 0, "Sub"), 1, "ReduceMax") != nullptr) {
      node = {node.name,    "ReduceLogSumExp", sum->inputs,
              node.outputs, sum->attributes,   sum->references};
      node.inputs[0] = exp->inputs[0];
    }
    if (!node.outputs.empty()) producers[node.outputs[0]] = &node;
  }
}

void join_dequantized_matmuls(Block& block) {
  std::map<std::string, const Node*> dequantized;
  for (Node& node : block.nodes) {
    if (node.op == "DequantizeLinear" && node.attributes.contains(four_bit_attribute(0)) &&
        !node.outputs.empty() && node.references.empty()) {
      dequantized[node.outputs[0]] = &node;
    }
    if (node.op != "MatMul" || node.inputs.size() != 2 || !dequantized.contains(node.inputs[1]))
      continue;
    const Node& source = *dequantized.at(node.inputs[1]);
    node.op = kMatMulDequantized;
    node.attributes = source.attributes;
    node.inputs.pop_back();
    node.inputs.insert(node.inputs.end(), source.inputs.begin(), source.inputs.end());
  }
}

}  // namespace opweave::onnx
