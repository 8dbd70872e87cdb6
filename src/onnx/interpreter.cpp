// Interprets a Model on arrays, one node at a time, by calling each node's converter. An engine
// traces a model by interpreting it on symbolic arrays.

#include <algorithm>

#include "call.hpp"
#include "opweave/extend/importing.hpp"
#include "opweave/interrupt.hpp"

namespace opweave::onnx {
namespace {

/// The limit on inlined nodes. Functions and constant loops multiply nodes, so a small file could
/// otherwise take forever to trace.
constexpr std::int64_t kMaxSteps = 200'000;
/// Inside a loop, a constant result with more elements than this is left for the engine to fold;
/// see `apply_operator`.
constexpr std::int64_t kLargestComputedAtOnce = 1024;

/// The state that all frames of one interpretation share.
struct Shared {
  std::shared_ptr<const Model> model;
  std::set<const std::byte*> weights = {};
  /// Any symbolic input or weight, which identifies the graph for `symbolic_constant`. No array if
  /// the model has none.
  Array symbolic = {};
  /// The subgraphs that have run.
  std::set<const Block*> subgraphs = {};
  /// By the data of their handles.
  std::map<const std::byte*, Container> containers = {};
  std::int64_t steps = 0;
  int depth = 0;
};

/// The values of one block, as it runs.
class Frame final : public Scope {
 public:
  /// For the main graph or a function, whose attributes are `parameters`.
  Frame(Shared& shared, std::int64_t opset, const Attributes& parameters)
      : shared_(shared), opset_(opset), parameters_(parameters) {}

  void define(const std::string& name, const Array& value) { values_[name] = value; }
  Results evaluate(const Block& block);

  Results run(const Block& block, std::span<const Array> inputs) const override;
  Results in_each_run(const std::vector<Subgraph>& bodies, const Results& operands,
                      const Interpret& interpret, bool may_unroll) const override;
  bool is_constant(const Array& array) const override {
    return !is_symbolic(array) || shared_.weights.contains(array.data());
  }
  Array contain(std::optional<Results> items) const override {
    const Array handle = Array::zeros({DType::u8, {}});
    shared_.containers[handle.data()] = {handle, std::move(items)};
    return handle;
  }
  const Container* container(const Array& array) const override {
    const auto found = shared_.containers.find(array.data());
    return found != shared_.containers.end() && !is_symbolic(array) ? &found->second : nullptr;
  }
  bool has_container(const Results& arrays) const {
    return std::ranges::any_of(arrays,
                               [&](const Array& each) { return container(each) != nullptr; });
  }

 private:
  Array value(const std::string& name) const;
  /// A subgraph as the engine traces it by itself, with the values `names` as its captures.
  ControlFlow::Body detached(const Subgraph& block, const std::vector<std::string>& names) const;
  Attributes attributes_of(const Node& node) const;
  Results enter(const Block& block, std::span<const Array> inputs);
  Results apply(const Node& node) const;
  Results apply_operator(const Node& node, const Attributes& attributes, Results inputs) const;
  void step(const Node& node);

  Shared& shared_;
  std::int64_t opset_;
  const Attributes& parameters_;
  const Frame* outer_ = nullptr;
  /// Whether this block is, or is inside, a subgraph that has run before.
  bool is_repeated_ = false;
  NamedArrays values_;
};

Array Frame::value(const std::string& name) const {
  if (name.empty()) return {};
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  if (outer_ == nullptr) fail(ErrorCode::invalid_argument, "nothing gives the value '", name, "'");
  return outer_->value(name);
}

Attributes Frame::attributes_of(const Node& node) const {
  Attributes attributes = node.attributes;
  for (const auto& [name, parameter] : node.references) {
    if (const auto found = parameters_.find(parameter); found != parameters_.end())
      attributes[name] = found->second;
  }
  return attributes;
}

Results Frame::enter(const Block& block, std::span<const Array> inputs) {
  if (inputs.size() > block.inputs.size())
    fail(ErrorCode::invalid_argument, "got ", inputs.size(), " inputs, expected ",
         block.inputs.size());
  if (++shared_.depth > kMaxNesting)
    refuse("recursion, or nesting graphs and functions more than ", kMaxNesting, " deep,");
  values_ = block.constants;
  for (std::size_t i = 0; i < block.inputs.size(); ++i) {
    if (i < inputs.size()) define(block.inputs[i], inputs[i]);
    values_.try_emplace(block.inputs[i]);
  }
  Results results = evaluate(block);
  --shared_.depth;
  return results;
}

Results Frame::run(const Block& block, std::span<const Array> inputs) const {
  Frame inner(shared_, opset_, parameters_);
  inner.outer_ = this;
  inner.is_repeated_ = !shared_.subgraphs.insert(&block).second || is_repeated_;
  Results results = inner.enter(block, inputs);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i])
      fail(ErrorCode::invalid_argument, "the subgraph's output ", i, " has no value");
  }
  return results;
}

ControlFlow::Body Frame::detached(const Subgraph& block,
                                  const std::vector<std::string>& names) const {
  std::vector<bool> constants;
  constants.reserve(names.size());
  for (const std::string& name : names) constants.push_back(is_constant(value(name)));
  return [block, names, constants, model = shared_.model, depth = shared_.depth, opset = opset_,
          parameters = parameters_](std::span<const Array> arguments,
                                    std::span<const Array> captures) {
    Shared shared{.model = model, .depth = depth};
    Frame outer(shared, opset, parameters);
    for (std::size_t i = 0; i < names.size(); ++i) {
      outer.define(names[i], captures[i]);
      if (is_symbolic(captures[i])) shared.symbolic = captures[i];
      if (constants[i]) shared.weights.insert(captures[i].data());
    }
    return outer.run(*block, arguments);
  };
}

/// Runs subgraphs in the trace that they are met in.
class Unrolling final : public ControlFlow::Runner {
 public:
  Unrolling(const Frame& frame, const std::vector<Subgraph>& bodies)
      : frame_(frame), bodies_(bodies) {}

  Results run(int body, std::span<const Array> arguments) override {
    return frame_.run(*bodies_.at(body), arguments);
  }

  std::vector<Spec> infer(int body, std::span<const Spec> arguments) override {
    Results zeros;
    for (const auto& [dtype, shape] : arguments)
      zeros.push_back(Array::zeros({dtype, {}}).broadcast_to(shape));
    std::vector<Spec> specs;
    for (const Array& result : run(body, zeros)) specs.push_back({result.dtype(), result.shape()});
    return specs;
  }

 private:
  const Frame& frame_;
  const std::vector<Subgraph>& bodies_;
};

Results Frame::in_each_run(const std::vector<Subgraph>& bodies, const Results& operands,
                           const Interpret& interpret, bool may_unroll) const {
  std::set<std::string> distinct;
  for (const Subgraph& body : bodies) distinct.insert(body->captures.begin(), body->captures.end());
  const std::vector<std::string> names(distinct.begin(), distinct.end());
  ControlFlow flow{interpret, {}, operands, {}};
  for (const std::string& name : names) flow.captures.push_back(value(name));
  const auto is_fixed = [](const Array& array) { return opweave::is_constant(array); };
  const bool passes_containers = has_container(operands) || has_container(flow.captures) ||
                                 std::ranges::any_of(bodies, &Block::may_give_container);
  if (passes_containers || (may_unroll && std::ranges::all_of(operands, is_fixed) &&
                            std::ranges::all_of(flow.captures, is_fixed))) {
    Unrolling runner(*this, bodies);
    return interpret(operands, runner);
  }
  for (const Subgraph& body : bodies) flow.bodies.push_back(detached(body, names));
  return record(flow);
}

// A traced graph stores, as a constant, each ordinary array that is used together with a symbolic
// one. So a loop that computed a large array in each iteration would store them all. Such a node is
// recorded instead, and the engine folds it later with only the current iteration's arrays in
// memory.
Results Frame::apply_operator(const Node& node, const Attributes& attributes,
                              Results inputs) const {
  const auto call = [&] {
    return operators().at(node.op)({opset_, attributes, inputs, node.outputs, *this});
  };
  const bool takes_containers =
      is_container_operator(node.op) || node.op == "Identity" || node.op == "Loop";
  if (!takes_containers && has_container(inputs)) invalid("an input is not a tensor");
  Results results = call();
  const auto is_large = [](const Array& array) {
    return array && !is_symbolic(array) && array.size() > kLargestComputedAtOnce;
  };
  const auto is_subgraph = [](const auto& item) {
    return std::holds_alternative<Subgraph>(item.second);
  };
  if (!is_repeated_ || !shared_.symbolic || inputs.empty() || takes_containers ||
      std::ranges::none_of(results, is_large) || std::ranges::any_of(attributes, is_subgraph)) {
    return results;
  }
  inputs[0] = symbolic_constant(inputs[0], shared_.symbolic);
  return call();
}

Results Frame::apply(const Node& node) const {
  std::vector<Array> inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string& name : node.inputs) inputs.push_back(value(name));
  Attributes attributes = attributes_of(node);
  const auto found = shared_.model->functions.find(node.op);
  if (found == shared_.model->functions.end())
    return apply_operator(node, attributes, std::move(inputs));
  const Function& function = found->second;
  attributes.insert(function.defaults.begin(), function.defaults.end());
  Frame callee(shared_, function.opset, attributes);
  callee.is_repeated_ = is_repeated_;
  return callee.enter(function.body, inputs);
}

void Frame::step(const Node& node) {
  const NodeName named(node.name);
  const Results results = apply(node);
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size()) refuse("output ", i);
    define(node.outputs[i], results[i]);
  }
  for (const std::string& name : node.last_uses) values_.erase(name);
}

Results Frame::evaluate(const Block& block) {
  shared_.steps += 1 + std::ssize(block.nodes);
  if (shared_.steps > kMaxSteps + std::ssize(shared_.model->graph.nodes))
    refuse("unrolling loops and functions to more than ", kMaxSteps, " nodes");
  for (const Node& node : block.nodes) {
    InterruptScope::poll();
    try {
      step(node);
    } catch (const Error& error) {
      fail(error.code(), "node '", node.name, "' (", node.op, "): ", error.what());
    }
  }
  Results results;
  results.reserve(block.outputs.size());
  for (const std::string& name : block.outputs) results.push_back(value(name));
  return results;
}

}  // namespace

std::vector<Array> interpret(const std::shared_ptr<const Model>& model, const NamedArrays& arrays) {
  Shared shared{model};
  const Attributes none;
  Frame frame(shared, model->opset, none);
  for (const auto& [name, array] : arrays) {
    frame.define(name, array);
    if (is_symbolic(array)) shared.symbolic = array;
    if (model->graph.captures.contains(name)) shared.weights.insert(array.data());
  }
  Results results = frame.evaluate(model->graph);
  if (frame.has_container(results)) refuse("an output that is not a tensor");
  return results;
}

}  // namespace opweave::onnx
