#include "graph/ir/interpreter.hpp"

#include <algorithm>
#include <deque>
#include <set>
#include <utility>

#include "graph/ir/budget.hpp"
#include "graph/ir/builder.hpp"
#include "graph/ir/widening.hpp"
#include "opweave/graph.hpp"
#include "opweave/interrupt.hpp"
#include "opweave/invoke.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::graph {
namespace {

/// The cache keeps at least this many arrays, whatever their sizes.
constexpr std::size_t kFewestCached = 8;
/// It keeps more only within both of these bounds.
constexpr std::size_t kMostCached = 1024;
constexpr std::int64_t kMostCachedBytes = 8 << 20;

/// Gives one array for each of the node's outputs. `known` has its operands.
std::vector<Array> run(const Function& function, const Node& node,
                       const std::unordered_map<ValueId, Array>& known,
                       std::span<const Size> symbols) {
  InterruptScope::poll();
  const NodeName named(node.name);
  const std::vector<SizeOption> sizes = substitute(node.sizes, symbols);
  if (node.op == nullptr) return {view_with_sizes(known.at(node.inputs[0]), node.view, sizes)};
  // Constants are on the CPU, and go to a GPU where they meet an array that is there.
  Device device;
  for (const ValueId operand : node.operands()) {
    if (operand != kNone && known.at(operand).device().type == DeviceType::cuda)
      device = known.at(operand).device();
  }
  const auto array = [&](ValueId operand) {
    if (operand == kNone) return Array();
    const Array& given = known.at(operand);
    return device == Device{} || given.device() == device ? given : given.to(device);
  };
  std::vector<Array> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) inputs.push_back(array(input));
  std::vector<Array> operands(node.epilogue_operands.size());
  std::ranges::transform(node.epilogue_operands, operands.begin(), array);
  const Epilogue epilogue(node.epilogue, operands);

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
  const Call call{*node.op, inputs, node.options, outputs, &epilogue};
  invoke(call, sizes, results);
  if (!is_widened(function, node)) return results;
  // A widened result needs a destination of its shape, which may be symbolic. The plain call has
  // given one, and a graph prunes that call again.
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (is_widened(function, node, i)) outputs[i] = into(results[i].astype(DType::f32));
  }
  invoke(call, sizes, results);
  return results;
}

/// Charges the constant folding among `nodes` to the current budget, before any of it is done. A
/// result counts as live until its last use in `uses_left`, or that of a view of it.
void charge(const Function& function, const std::set<int>& nodes,
            std::unordered_map<ValueId, int> uses_left) {
  Budget* const budget = Budget::current();
  if (budget == nullptr) return;
  std::unordered_map<ValueId, double> bytes;
  double live = 0;
  for (const int number : nodes) {
    const Node& node = function.nodes[number];
    if (node.op == nullptr) continue;
    bool is_constant = false;
    for (const ValueId output : node.outputs) {
      if (output == kNone || !function.values[output].is_constant) continue;
      is_constant = true;
      const auto [dtype, shape] = function.type(output).example();
      live += bytes[output] = static_cast<double>(shape.product()) * size_of(dtype);
    }
    if (!is_constant) continue;
    budget->expect_room(live);
    budget->spend(operations_of(function, node));
    const std::vector<ValueId> operands = node.operands();
    for (ValueId operand : operands) {
      while (operand != kNone && --uses_left[operand] == 0) {
        live -= bytes[operand];
        const Node* const source = function.producer(operand);
        operand = source != nullptr && source->op == nullptr ? source->inputs[0] : kNone;
      }
    }
  }
}

}  // namespace

Array Interpreter::value(ValueId wanted) { return compute({&wanted, 1})[0]; }

std::vector<Array> Interpreter::outputs() { return compute(function_.outputs); }

std::vector<Array> Interpreter::compute(std::span<const ValueId> wanted) {
  catch_up();
  Arrays live;
  std::unordered_map<ValueId, int> uses_left;
  std::set<int> nodes;
  // The search does not recurse, because a graph may be as deep as it is long.
  for (std::deque<ValueId> stack(wanted.begin(), wanted.end()); !stack.empty();) {
    const ValueId id = stack.back();
    stack.pop_back();
    if (id == kNone || ++uses_left[id] > 1) continue;
    const Value& value = function_.values[id];
    if (const Array cached = take(id)) {
      live[id] = cached;
    } else if (value.origin == Value::Origin::node && nodes.insert(value.index).second) {
      for (const ValueId operand : function_.nodes[value.index].operands())
        stack.push_back(operand);
    }
  }

  charge(function_, nodes, uses_left);
  const Budget::Paid paid;

  // A leaf is fetched only when it is first used, because a weight may have to be unpacked.
  const auto fetch = [&](ValueId id) {
    if (!live.contains(id)) live[id] = leaves_(function_.values[id]);
    return live.at(id);
  };
  const auto finish_use = [&](ValueId id) {
    if (--uses_left[id] == 0) retire(id, live.extract(id).mapped());
  };
  for (const int number : nodes) {
    const Node& node = function_.nodes[number];
    const std::vector<ValueId> operands = node.operands();
    for (const ValueId operand : operands) {
      if (operand != kNone) fetch(operand);
    }
    const std::vector<Array> results = run(function_, node, live, symbols_);
    for (const ValueId operand : operands) {
      if (operand == kNone) continue;
      if (is_pending_[number]) --pending_uses_[operand];
      finish_use(operand);
    }
    is_pending_[number] = false;
    for (std::size_t i = 0; i < results.size(); ++i) {
      const ValueId output = node.outputs[i];
      if (output == kNone) continue;
      if (uses_left[output] > 0) {
        live[output] = results[i];
      } else {
        retire(output, results[i]);
      }
    }
  }

  std::vector<Array> arrays;
  arrays.reserve(wanted.size());
  for (const ValueId id : wanted) {
    arrays.push_back(fetch(id));
    finish_use(id);
  }
  return arrays;
}

void Interpreter::catch_up() {
  pending_uses_.resize(function_.values.size());
  while (is_pending_.size() < function_.nodes.size()) {
    const Node& node = function_.nodes[is_pending_.size()];
    const bool is_constant = std::ranges::any_of(node.outputs, [&](ValueId output) {
      return output != kNone && function_.values[output].is_constant;
    });
    is_pending_.push_back(is_held_ || is_constant);
    for (const ValueId operand : node.operands()) {
      if (operand != kNone && is_pending_.back()) ++pending_uses_[operand];
    }
  }
  std::vector<ValueId> released;
  for (const auto& [id, array] : held_) {
    if (!is_held_(id)) released.push_back(id);
  }
  for (const ValueId id : released) retire(id, take(id));
}

Array Interpreter::take(ValueId id) {
  if (const auto held = held_.extract(id)) return held.mapped();
  const auto cached = cached_.extract(id);
  if (!cached) return {};
  cached_bytes_ -= bytes_of(id);
  return cached.mapped();
}

void Interpreter::retire(ValueId id, const Array& array) {
  if (is_held_ && is_held_(id)) {
    held_[id] = array;
    return;
  }
  if (pending_uses_[id] == 0 || !cached_.emplace(id, array).second) return;
  cached_bytes_ += bytes_of(id);
  while (cached_.size() > kMostCached ||
         (cached_.size() > kFewestCached && cached_bytes_ > kMostCachedBytes)) {
    take(cached_.begin()->first);
  }
}

// A broadcast view can have any size, so the count is capped to keep the sum from overflowing.
std::int64_t Interpreter::bytes_of(ValueId id) const {
  const auto [dtype, shape] = function_.type(id).example();
  return std::min(shape.product(), kMostCachedBytes) * size_of(dtype);
}

}  // namespace opweave::graph
