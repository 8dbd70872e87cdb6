#include "graph/interpreter.hpp"

#include <set>
#include <utility>

#include "opweave/graph.hpp"
#include "opweave/invoke.hpp"
#include "opweave/ops/movement.hpp"
#include "runtime/array_views.hpp"

namespace opweave::graph {

Array Interpreter::value(ValueId wanted) {
  compute({wanted});
  return known_.at(wanted);
}

std::vector<Array> Interpreter::outputs() {
  compute(function_.outputs);
  std::vector<Array> arrays;
  arrays.reserve(function_.outputs.size());
  for (const ValueId output : function_.outputs) arrays.push_back(known_.at(output));
  return arrays;
}

void Interpreter::forget_above(std::int64_t size) {
  for (const ValueId id : std::exchange(recent_, {})) {
    if (id != kNone && function_.spec(id).shape.product() > size) known_.erase(id);
  }
}

// Without recursion, because a graph may be as deep as it is long.
void Interpreter::compute(std::vector<ValueId> wanted) {
  std::set<int> nodes;
  while (!wanted.empty()) {
    const ValueId id = wanted.back();
    wanted.pop_back();
    if (id == kNone || known_.contains(id)) continue;
    const Value& value = function_.values[id];
    if (value.origin != Value::Origin::node) {
      known_[id] = leaves_(value);
      recent_.push_back(id);
    } else if (nodes.insert(value.index).second) {
      for (const ValueId operand : function_.nodes[value.index].operands())
        wanted.push_back(operand);
    }
  }
  for (const int node : nodes) run(function_.nodes[node]);
}

void Interpreter::run(const Node& node) {
  const NodeName named(node.name);
  recent_.insert(recent_.end(), node.outputs.begin(), node.outputs.end());
  if (node.op == nullptr) {
    known_[node.outputs[0]] = view_or_copy(known_.at(node.inputs[0]), node.view);
    return;
  }
  // Constants are on the CPU, and go to a GPU where they meet an array that is there.
  Device device;
  for (const ValueId operand : node.operands()) {
    if (operand != kNone && known_.at(operand).device().type == DeviceType::cuda)
      device = known_.at(operand).device();
  }
  const auto array = [&](ValueId operand) {
    if (operand == kNone) return Array();
    const Array& known = known_.at(operand);
    return device == Device{} || known.device() == device ? known : known.to(device);
  };
  std::vector<Array> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) inputs.push_back(array(input));
  Epilogue epilogue;
  for (const auto& [function, operand] : node.epilogue) epilogue.then({function, array(operand)});

  std::vector<Output> outputs(node.outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const OutputDef& def = node.op->outputs[std::min(i, node.op->outputs.size() - 1)];
    if (node.outputs[i] == kNone) {
      outputs[i] = skip();
    } else if (def.updates) {
      outputs[i] = into(copy(inputs[*def.updates]));
    }
  }
  std::vector<Array> results(outputs.size());
  invoke({*node.op, inputs, node.options, outputs, epilogue.steps()}, results);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (node.outputs[i] != kNone) known_[node.outputs[i]] = results[i];
  }
}

}  // namespace opweave::graph
