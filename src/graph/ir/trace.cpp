#include "graph/ir/trace.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "graph/ir/builder.hpp"
#include "graph/ir/encoding.hpp"
#include "graph/passes/passes.hpp"
#include "opweave/extend/text.hpp"
#include "runtime/seeds.hpp"

namespace opweave::graph {

/// The Builder of a trace. Its function is that of all stages so far, with slots as the indices of
/// its inputs. When a stage has run, each of its outputs turns into such an input.
class Tracer final : public Builder {
 public:
  Tracer(const Weights& weights, TracedRun& run)
      : Builder([this](const Value& leaf) { return read_constant(leaf); }),
        weights_(weights),
        run_(run) {}

  Trace trace(const Traceable& graph, int inputs);
  std::vector<Array> record_control(const ControlFlow& flow);

  const Weights& weights() const { return weights_; }
  Array weight(const std::string& name);

 private:
  Array read_constant(const Value& leaf);
  /// Random calls without a seed all get the run's, so each needs its own part of that stream.
  void adjust_options(Node& node) override {
    constexpr int kPartBits = 40;
    if (lacks_seed(*node.op, node.options))
      node.options.set("offset", unseeded_calls_++ << kPartBits);
  }
  Array read_data(ValueId value) override;
  Sizes read_data_as_sizes(ValueId value) override;

  /// Gives symbolic arrays for the slots from `slots_` to before `end`.
  std::vector<Array> receive(int end, std::span<const Graph::Input> declared, bool symbolic_sizes);
  /// The slot of a value, after ending the stage if that is needed to compute it.
  int slot_of(ValueId value);
  /// Ends the stage and has it run. `wanted` are values that need slots, with kNone for no array;
  /// `control_for` gets those slots. Gives the results of the control flow.
  std::vector<Array> cut(
      std::span<const ValueId> wanted,
      const std::function<ControlStep(const std::vector<int>& slots)>& control_for = {});
  Function function_for(std::vector<ValueId> outputs);
  Trace take_stage(std::vector<ValueId> outputs);

  /// A body may catch what the run throws, but the trace cannot go on after that.
  template <class Action>
  auto ask_run(const Action& action) {
    if (failure_) std::rethrow_exception(failure_);
    try {
      return action();
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
  }

  const Weights& weights_;
  TracedRun& run_;
  SizeScope scope_;
  /// What has been recorded of the present stage, apart from its function.
  Trace stage_;
  bool is_first_stage_ = true;
  int slots_ = 0;
  std::int64_t unseeded_calls_ = 0;
  std::set<int> live_slots_;
  std::exception_ptr failure_;
};

namespace {

std::string text_of(const std::vector<Dimension>& shape) {
  std::vector<std::string> sizes;
  sizes.reserve(shape.size());
  for (const auto& [size, name] : shape)
    sizes.push_back(size != Dimension::kDynamic ? text(size) : name.empty() ? "?" : name);
  return text("[", join(sizes), "]");
}

void check_inputs(const Graph& graph, const Weights& weights, std::span<const Array> given) {
  const Recorder::Peek peek;
  std::map<std::string, std::int64_t> named_sizes;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const auto& [name, dtype, shape] = graph.inputs[i];
    const auto reject = [&](ErrorCode code, const auto&... what) {
      fail(code, "the input '", name, "' ", what...);
    };
    if (!given[i] && !weights.contains(name))
      reject(ErrorCode::invalid_argument, "is missing, expected an array");
    if (!given[i]) continue;
    if (given[i].dtype() != dtype)
      reject(ErrorCode::dtype, "has dtype ", given[i].dtype(), ", expected ", dtype);
    if (!shape) continue;
    const Shape& sizes = given[i].shape();
    const auto wrong_shape = [&](const auto&... why) {
      reject(ErrorCode::shape, "has shape ", sizes, ", expected ", text_of(*shape), why...);
    };
    if (sizes.size() != std::ssize(*shape)) wrong_shape();
    for (int axis = 0; axis < sizes.size(); ++axis) {
      const auto& [size, label] = (*shape)[axis];
      if (size != Dimension::kDynamic && size != sizes[axis]) wrong_shape();
      if (size != Dimension::kDynamic || label.empty() || graph.axis_names_are_hints) continue;
      if (const std::int64_t earlier = named_sizes.try_emplace(label, sizes[axis]).first->second;
          earlier != sizes[axis]) {
        wrong_shape(", where ", label, " is ", earlier);
      }
    }
  }
}

/// How a subgraph gets one capture: as an ordinary array, as an output of `constants`, or as an
/// input.
struct Capture {
  Array ordinary = {};
  int constant = -1;
  int input = -1;
};

Traceable subgraph(const ControlFlow::Body& body, const std::vector<Capture>& captures,
                   const std::shared_ptr<const Function>& constants,
                   const std::vector<Graph::Input>& declared) {
  const auto call = [=, count = declared.size()](Tracer& tracer, std::span<const Array> inputs) {
    const std::vector<Array> replayed =
        Interpreter(*constants, [&](const Value& leaf) {
          const Constant& constant = constants->constants[leaf.index];
          return constant.literal ? tracer.array_of(tracer.id_of(constant.literal))
                                  : tracer.weight(constant.weight);
        }).outputs();
    std::vector<Array> arrays;
    arrays.reserve(captures.size());
    for (const auto& [ordinary, constant, input] : captures)
      arrays.push_back(constant >= 0 ? replayed[constant] : input >= 0 ? inputs[input] : ordinary);
    return body(inputs.subspan(count), arrays);
  };
  return {declared, true, call};
}

}  // namespace

Array Tracer::weight(const std::string& name) {
  function().constants.push_back({name});
  return array_of(function().add_leaf(weights_.all().at(name).spec, Value::Origin::constant,
                                      static_cast<int>(function().constants.size() - 1)));
}

Array Tracer::read_constant(const Value& leaf) {
  const Constant& constant = function().constants[leaf.index];
  if (!constant.literal) stage_.read_weights.insert(constant.weight);
  return weights_.values(constant);
}

Array Tracer::read_data(ValueId value) {
  const int slot = slot_of(value);
  const Array values = ask_run([&] { return run_.values(slot); });
  stage_.read_values[slot] = digest_of(values);
  return values;
}

Sizes Tracer::read_data_as_sizes(ValueId value) {
  const int slot = slot_of(value);
  const Array values = ask_run([&] { return run_.values(slot); });
  const auto count = static_cast<int>(function().type(value).shape.product().fix());
  const auto [place, is_new] =
      stage_.read_sizes.try_emplace(slot, static_cast<int>(scope_.symbols().size()), count);
  if (is_new) {
    for (const Size& element : elements_of(values)) scope_.add_symbol(element.example(), true);
  }
  const auto first = scope_.symbols().begin() + place->second.first;
  return Sizes(std::vector(first, first + count));
}

std::vector<Array> Tracer::receive(int end, std::span<const Graph::Input> declared,
                                   bool symbolic_sizes) {
  // Axes with one name share a symbol, if they have one size now. Those that had two symbols when
  // the stage first ran keep them apart, so that it is recorded in the same way.
  const Types* const earlier = run_.earlier_arrivals();
  std::map<std::tuple<std::string, std::int64_t, std::string>, Size> named;
  const auto size_for = [&](const Dimension& dimension, std::int64_t size, int axis) -> Size {
    if (!symbolic_sizes || dimension.size != Dimension::kDynamic) return size;
    if (dimension.name.empty()) return scope_.add_symbol(size);
    const std::string symbol =
        earlier != nullptr ? key_of(earlier->at(stage_.arrivals.size() - 1).value().shape[axis])
                           : "";
    const auto [place, is_new] = named.try_emplace({dimension.name, size, symbol});
    if (is_new) place->second = scope_.add_symbol(size);
    return place->second;
  };
  std::vector<Array> arrays;
  for (; slots_ < end; ++slots_) {
    const Descriptor& given = run_.descriptor(slots_);
    std::vector<Dimension> dimensions;
    if (arrays.size() < declared.size())
      dimensions = declared[arrays.size()].shape.value_or(dimensions);
    std::optional<Type>& type = stage_.arrivals.emplace_back();
    Array& array = arrays.emplace_back();
    if (!given) continue;
    dimensions.resize(given.rank());
    type.emplace(given.dtype(), given.shape());
    for (int axis = 0; axis < given.rank(); ++axis)
      type->shape[axis] = size_for(dimensions[axis], given.shape()[axis], axis);
    array = array_of(function().add_leaf(*type, Value::Origin::input, slots_));
    live_slots_.insert(slots_);
  }
  return arrays;
}

Function Tracer::function_for(std::vector<ValueId> outputs) {
  function().outputs = std::move(outputs);
  return with_constants_in_order(prune(function()));
}

Trace Tracer::take_stage(std::vector<ValueId> outputs) {
  Trace stage = std::exchange(stage_, {});
  stage.function = function_for(std::move(outputs));
  stage.symbols = scope_.symbols();
  stage.conditions = scope_.take();
  if (std::exchange(is_first_stage_, false)) {
    stage.operands.resize(slots_);
    std::iota(stage.operands.begin(), stage.operands.end(), 0);
    return stage;
  }
  for (Value& value : stage.function.values) {
    if (value.origin == Value::Origin::input)
      stage.operands.push_back(std::exchange(value.index, static_cast<int>(stage.operands.size())));
  }
  return stage;
}

int Tracer::slot_of(ValueId value) {
  if (function().values[value].origin != Value::Origin::input) cut({&value, 1});
  return function().values[value].index;
}

std::vector<Array> Tracer::cut(
    std::span<const ValueId> wanted,
    const std::function<ControlStep(const std::vector<int>& slots)>& control_for) {
  Function& whole = function();
  std::vector<ValueId> outputs;
  std::map<ValueId, int> new_slots;
  const auto slot_for = [&](ValueId id) {
    if (whole.values[id].origin == Value::Origin::input) return whole.values[id].index;
    const auto [place, is_new] =
        new_slots.try_emplace(id, slots_ + static_cast<int>(outputs.size()));
    if (is_new) outputs.push_back(id);
    return place->second;
  };
  std::vector<int> slots;
  for (const ValueId id : wanted) slots.push_back(id == kNone ? -1 : slot_for(id));
  // The body may still use whatever it holds. Constants and views are not passed on, since a later
  // stage can make them again for nothing.
  std::set<int> held;
  for (ValueId id : held_values()) {
    for (const Node* node = whole.producer(id);
         node != nullptr && node->op == nullptr && !new_slots.contains(id);
         node = whole.producer(id))
      id = node->inputs[0];
    if (!whole.values[id].is_constant) held.insert(slot_for(id));
  }

  Trace stage = take_stage(outputs);
  stage.is_last = false;
  if (control_for) stage.control = std::make_shared<ControlStep>(control_for(slots));
  for (const auto& [id, slot] : new_slots) live_slots_.insert(slot);
  std::ranges::set_difference(live_slots_, held, std::back_inserter(stage.released));
  live_slots_ = std::move(held);
  const int end = ask_run([&] { return run_.advance(std::move(stage)); });

  for (const auto& [id, slot] : new_slots) {
    Value& value = whole.values[id];
    if (value.is_constant) continue;
    std::ranges::replace(whole.nodes[value.index].outputs, id, kNone);
    value.origin = Value::Origin::input;
    value.index = slot;
  }
  slots_ += static_cast<int>(outputs.size());
  return receive(end, {}, true);
}

std::vector<Array> Tracer::record_control(const ControlFlow& flow) {
  std::vector<ValueId> wanted;
  wanted.reserve(flow.operands.size() + flow.captures.size());
  for (const Array& operand : flow.operands) wanted.push_back(id_of(operand));
  std::vector<Capture> captures;
  std::vector<ValueId> constant_values;
  std::vector<Graph::Input> declared;
  for (const Array& array : flow.captures) {
    const ValueId id = is_symbolic(array) ? id_of(array) : kNone;
    if (id == kNone) {
      captures.push_back({.ordinary = array});
    } else if (function().values[id].is_constant) {
      captures.push_back({.constant = static_cast<int>(constant_values.size())});
      constant_values.push_back(id);
    } else {
      captures.push_back({.input = static_cast<int>(declared.size())});
      wanted.push_back(id);
      std::vector<Dimension>& shape = declared.emplace_back().shape.emplace();
      for (const Size& size : function().type(id).shape)
        shape.push_back(size.number() ? Dimension(size.example()) : Dimension(key_of(size)));
    }
  }
  const auto constants = std::make_shared<const Function>(function_for(constant_values));
  return cut(wanted, [&](const std::vector<int>& slots) {
    const auto middle = slots.begin() + std::ssize(flow.operands);
    ControlStep step{flow.interpret, {}, {slots.begin(), middle}, {middle, slots.end()}};
    for (const ControlFlow::Body& body : flow.bodies)
      step.subgraphs.push_back(subgraph(body, captures, constants, declared));
    return step;
  });
}

Trace Tracer::trace(const Traceable& graph, int inputs) {
  const std::vector<Array> arrays = receive(inputs, graph.inputs, graph.symbolic_sizes);
  const NodeName unnamed("");
  std::vector<Array> results;
  try {
    results = graph.body(*this, arrays);
  } catch (...) {
    if (!failure_) throw;
  }
  if (failure_) std::rethrow_exception(failure_);
  std::vector<ValueId> outputs;
  for (const Array& result : results) {
    if (!result)
      fail(ErrorCode::invalid_argument, "the graph's output ", outputs.size(), " is no array");
    outputs.push_back(id_of(result));
  }
  return take_stage(std::move(outputs));
}

Traceable traceable(const Graph& graph) {
  const auto call = [&graph](Tracer& tracer, std::span<const Array> inputs) {
    check_inputs(graph, tracer.weights(), inputs);
    NamedArrays arrays;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i]) arrays[graph.inputs[i].name] = inputs[i];
    }
    for (const auto& [name, weight] : tracer.weights().all()) {
      if (!arrays.contains(name)) arrays[name] = tracer.weight(name);
    }
    std::vector<Array> outputs = graph.body(arrays);
    if (!graph.outputs.empty() && graph.outputs.size() != outputs.size()) {
      fail(ErrorCode::invalid_argument, "the graph's body gave ", outputs.size(),
           " outputs, expected the ", graph.outputs.size(), " that it names");
    }
    return outputs;
  };
  return {graph.inputs, graph.symbolic_sizes, call};
}

Trace trace(const Traceable& graph, const Weights& weights, int inputs, TracedRun& run) {
  return Tracer(weights, run).trace(graph, inputs);
}

std::optional<Shape> fixed_shape(const Graph::Input& input) {
  if (!input.shape) return std::nullopt;
  Shape shape;
  for (const Dimension& dimension : *input.shape) {
    if (dimension.size == Dimension::kDynamic) return std::nullopt;
    shape.push_back(dimension.size);
  }
  return shape;
}

}  // namespace opweave::graph

std::vector<opweave::Array> opweave::record(const ControlFlow& flow) {
  return dynamic_cast<graph::Tracer&>(graph::Builder::current()).record_control(flow);
}
