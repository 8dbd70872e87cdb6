#include "graph/ir/builder.hpp"

#include <algorithm>
#include <utility>
#include <variant>

#include "core/names.hpp"
#include "graph/ir/budget.hpp"
#include "graph/ir/encoding.hpp"
#include "ops/widening.hpp"
#include "opweave/extend/importing.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/graph.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave {
namespace {

thread_local std::string node_name;
constinit thread_local graph::Builder* innermost_builder = nullptr;

}  // namespace

NodeName::NodeName(std::string name)
    : previous_(std::exchange(node_name, is_utf8(name) ? std::move(name) : printable(name))) {}
NodeName::~NodeName() { node_name = std::move(previous_); }

Array symbolic_constant(const Array& values, const Array& symbolic) {
  if (!is_symbolic(symbolic))
    fail(ErrorCode::invalid_argument, "symbolic_constant: got no symbolic array to name the graph");
  graph::Builder& builder = graph::Builder::of(symbolic);
  return builder.array_of(builder.id_of(values));
}

}  // namespace opweave

namespace opweave::graph {

Builder::Builder(Leaves constants, std::vector<Constant> known)
    : outer_(innermost_builder),
      reader_(function_, std::move(constants), {},
              [this](ValueId value) { return is_held(value); }) {
  function_.constants = std::move(known);
  innermost_builder = this;
}

Builder::~Builder() { innermost_builder = outer_; }

Builder& Builder::current() {
  if (innermost_builder == nullptr)
    fail(ErrorCode::invalid_argument, "a symbolic size was used outside its graph's body");
  return *innermost_builder;
}

Builder& Builder::of(const Array& symbolic) {
  auto* const builder = dynamic_cast<Builder*>(&Recorder::of(symbolic));
  if (builder == nullptr)
    fail(ErrorCode::unsupported, "got a value of an elementwise program, expected an array");
  return *builder;
}

Array Builder::array_for(Symbol symbol, const Spec& spec) {
  const Descriptor descriptor(spec.dtype, spec.shape);
  const auto token = std::make_shared<std::monostate>();
  symbol.token = token;
  Symbol& kept = symbols_.emplace_back(std::move(symbol));
  return {Storage::borrow(&kept, descriptor.extent().size(), device(), [token] {}), descriptor};
}

Array Builder::array_of(ValueId value) {
  if (value == kNone) return {};
  const Node* const producer = function_.producer(value);
  Array array = array_for({value, producer == nullptr || producer->op == nullptr},
                          function_.type(value).example());
  last_symbols_.resize(function_.values.size());
  last_symbols_[value] = &symbols_.back();
  return array;
}

Array Builder::array_of(SizeArray sizes) {
  if (!sizes.elements.is_symbolic()) return example_of(sizes);
  SizeScope::check_current(sizes.elements);
  const Spec spec = sizes.spec;
  return array_for({.value = kNone, .is_shared = false, .sizes = std::move(sizes)}, spec);
}

std::vector<ValueId> Builder::held_values() const {
  std::vector<ValueId> held;
  for (const Symbol& symbol : symbols_) {
    if (symbol.value != kNone && !symbol.token.expired()) held.push_back(symbol.value);
  }
  return held;
}

bool Builder::is_held(ValueId value) const {
  const Symbol* const symbol = value < std::ssize(last_symbols_) ? last_symbols_[value] : nullptr;
  return symbol != nullptr && symbol->value == value && !symbol->token.expired();
}

Builder::Symbol& Builder::symbol_of(const Array& array) const {
  if (array.device() != device())
    fail(ErrorCode::device, "got symbolic arrays of two graphs, expected those of one");
  return *reinterpret_cast<Symbol*>(array.storage().data());
}

bool Builder::is_size_array(const Array& array) const {
  return is_symbolic(array) && symbol_of(array).value == kNone;
}

Type Builder::type_of(const Array& array) const {
  if (!is_symbolic(array)) return {array.dtype(), array.shape()};
  const Symbol& symbol = symbol_of(array);
  return symbol.value == kNone ? Type(symbol.sizes.spec) : function_.type(symbol.value);
}

Sizes Builder::sizes_of(const Array& array) { return type_of(array).shape; }

bool Builder::is_known(const Array& array) const {
  return is_size_array(array) || function_.values[symbol_of(array).value].is_constant;
}

ValueId Builder::id_of(const Array& array) {
  if (!array) return kNone;
  if (is_size_array(array)) return add_nodes_for(symbol_of(array).sizes);
  if (is_symbolic(array)) return symbol_of(array).value;
  Constant literal = make_literal(array);
  const auto [place, is_new] = literals_.try_emplace(literal.digest);
  if (is_new) {
    function_.constants.push_back(std::move(literal));
    place->second = function_.add_leaf(type_of(array), Value::Origin::constant,
                                       static_cast<int>(function_.constants.size() - 1));
  }
  return place->second;
}

ValueId Builder::add_nodes_for(const SizeArray& array) {
  const bool is_single = array.elements.size() == 1;
  const FillOptions one{is_single ? array.spec.shape : Shape{1}, array.spec.dtype};
  std::vector<Array> parts;
  for (const Size& element : array.elements) {
    const SizeOption integer{"integer", {element}};
    const Output fresh;
    invoke({find_operator("fill"), {}, one, {&fresh, 1}}, {&integer, 1},
           {&parts.emplace_back(), 1});
  }
  return id_of(is_single ? parts[0] : concat(parts).reshape(array.spec.shape));
}

Array Builder::compute_sizes(const Call& call) {
  const auto may_be_read = [&](const Array& input) {
    return input && (!is_symbolic(input) || is_known(input)) && may_hold_sizes(type_of(input));
  };
  if (std::ranges::none_of(call.inputs, [&](const Array& a) { return is_size_array(a); }) ||
      !computes_on_sizes(call.op) || !call.epilogue_program().empty() || call.outputs.size() != 1 ||
      call.outputs[0].destination || call.outputs[0].request == Request::skip ||
      !std::ranges::all_of(call.inputs, may_be_read)) {
    return {};
  }
  std::vector<SizeArray> inputs;
  for (const Array& input : call.inputs)
    inputs.push_back({type_of(input).example(), opweave::read_sizes(input)});
  std::optional<SizeArray> result = compute(call.op, call.options, inputs);
  return result ? array_of(*std::move(result)) : Array();
}

void Builder::note_eager_call(const Call& call) {
  if (Budget* const budget = Budget::current()) budget->charge(call);
}

void Builder::check_destination(const Call& call, const Output& output, const Type& type) const {
  const Array& destination = output.destination;
  if (!is_symbolic(destination) || symbol_of(destination).is_shared || destination.is_read_only()) {
    fail(ErrorCode::unsupported, call.op.name,
         ": in a graph, a destination must be a whole result ",
         "of an earlier call, of which no view was taken; copy the array first");
  }
  if (const auto [dtype, shape] = type_of(destination);
      dtype != type.dtype || shape != type.shape) {
    fail(dtype != type.dtype ? ErrorCode::dtype : ErrorCode::shape, call.op.name,
         ": the destination is ", dtype, shape, ", expected ", type.dtype, type.shape);
  }
}

void Builder::record(const Call& call, std::vector<SizeOption> sizes, std::span<Array> results) {
  for (const SizeOption& option : sizes) SizeScope::check_current(option.sizes);
  if (const Array computed = sizes.empty() ? compute_sizes(call) : Array()) {
    results[0] = computed;
    return;
  }
  Node node{.op = &call.op, .name = node_name, .sizes = std::move(sizes)};
  node.options.assign(call.op, call.options);
  adjust_options(node);
  for (const Array& input : call.inputs) node.inputs.push_back(id_of(input));
  node.inputs.resize(std::max(node.inputs.size(), call.op.inputs.size()), kNone);
  node.epilogue = call.epilogue_program();
  for (const Array& operand : call.epilogue_operands())
    node.epilogue_operands.push_back(id_of(operand));
  Types types = infer_results(function_, node);

  std::vector<Output> outputs(call.outputs.begin(), call.outputs.end());
  const std::vector<OutputDef>& defs = call.op.outputs;
  while (outputs.size() < defs.size() && defs[outputs.size()].saved) outputs.push_back(skip());
  if (outputs.size() != types.size()) {
    fail(ErrorCode::invalid_argument, call.op.name, ": got ", outputs.size(), " outputs, expected ",
         types.size());
  }
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (outputs[i].request == Request::skip) types[i].reset();
    if (!types[i]) continue;
    if (i < defs.size() && defs[i].updates && !outputs[i].destination)
      outputs[i].destination = call.inputs[*defs[i].updates];
    if (!outputs[i].destination) continue;
    if (widens_to(call.op, types[i]->dtype, outputs[i].destination.dtype()))
      types[i]->dtype = DType::f32;
    check_destination(call, outputs[i], *types[i]);
  }

  const std::vector<ValueId> values = function_.add_node(std::move(node), types).outputs;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const auto& [destination, request] = outputs[i];
    Array result = array_of(values[i]);
    if (result && destination) {
      if (request == Request::accumulate) result = add(destination, result);
      Symbol& written = symbol_of(destination);
      written.value = id_of(result);
      last_symbols_[written.value] = &written;
      result = destination;
    }
    results[i] = result;
  }
}

Array Builder::view(const Array& array, const views::Recipe& recipe,
                    std::vector<SizeOption> sizes) {
  for (const SizeOption& option : sizes) SizeScope::check_current(option.sizes);
  if (is_symbolic(array)) symbol_of(array).is_shared = true;
  if (is_size_array(array) && sizes.empty()) {
    const SizeArray& source = symbol_of(array).sizes;
    const Descriptor plain(source.spec.dtype, source.spec.shape);
    if (apply(recipe, plain).value().descriptor.size() <= SizeArray::kLargest) {
      Array result = array_of(compute(recipe, source));
      if (is_symbolic(result)) symbol_of(result).is_shared = true;
      return result;
    }
  }
  Node node{.view = recipe, .inputs = {id_of(array)}, .name = node_name, .sizes = std::move(sizes)};
  const Types types = infer_results(function_, node);
  if (const Sizes& shape = types[0].value().shape; node.is(views::Recipe::Kind::reshape)) {
    node.view.dims = shape.example();
    node.sizes.assign(shape.is_symbolic() ? 1 : 0, {"shape", shape});
  }
  return array_of(function_.add_node(std::move(node), types).outputs[0]);
}

Array Builder::read(const Array& array) {
  const Symbol& symbol = symbol_of(array);
  if (symbol.value != kNone)
    return is_known(array) ? reader_.value(symbol.value) : read_data(symbol.value);
  for (const Size& element : symbol.sizes.elements) element.fix();
  return example_of(symbol.sizes);
}

Sizes Builder::read_sizes(const Array& array) {
  const Symbol& symbol = symbol_of(array);
  if (symbol.value == kNone) return symbol.sizes.elements;
  return is_known(array) ? elements_of(read(array)) : read_data_as_sizes(symbol.value);
}

Array Builder::read_data(ValueId /*value*/) {
  fail(ErrorCode::internal, "a pass read a value that depends on an input");
}

Sizes Builder::read_data_as_sizes(ValueId value) { return elements_of(read_data(value)); }

}  // namespace opweave::graph
