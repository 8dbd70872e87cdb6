#include "graph/ir/builder.hpp"

#include <utility>
#include <variant>

#include "core/names.hpp"
#include "graph/ir/encoding.hpp"
#include "opweave/extend/importing.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/graph.hpp"
#include "opweave/ops/elementwise.hpp"

namespace opweave {
namespace {

thread_local std::string node_name;

}  // namespace

NodeName::NodeName(std::string name)
    : previous_(std::exchange(node_name, is_utf8(name) ? std::move(name) : printable(name))) {}
NodeName::~NodeName() { node_name = std::move(previous_); }

Array symbolic_constant(const Array& values, const Array& symbolic) {
  if (!is_symbolic(symbolic))
    fail(ErrorCode::invalid_argument, "symbolic_constant: got no symbolic array to name the graph");
  auto& builder = dynamic_cast<graph::Builder&>(Recorder::of(symbolic));
  return builder.array_of(builder.id_of(values));
}

}  // namespace opweave

namespace opweave::graph {

Builder::Builder(Leaves leaves, std::vector<Constant> constants)
    : reader_(function_, std::move(leaves), [this](ValueId value) { return is_held(value); }) {
  function_.constants = std::move(constants);
}

Array Builder::array_of(ValueId value) {
  if (value == kNone) return {};
  const Node* const producer = function_.producer(value);
  Symbol& symbol = symbols_.emplace_back(value, producer == nullptr || producer->op == nullptr);
  const auto& [dtype, shape] = function_.spec(value);
  const Descriptor descriptor(dtype, shape);
  const auto token = std::make_shared<std::monostate>();
  symbol.token = token;
  last_symbols_.resize(function_.values.size());
  last_symbols_[value] = &symbol;
  return {Storage::borrow(&symbol, descriptor.extent().size(), device(), [token] {}), descriptor};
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

ValueId Builder::id_of(const Array& array) {
  if (!array) return kNone;
  if (is_symbolic(array)) return symbol_of(array).value;
  const Array plain = plain_on_cpu(array);
  const std::string digest = digest_of(plain);
  if (const auto known = literals_.find(digest); known != literals_.end()) return known->second;
  function_.constants.push_back({"", freeze(plain), digest});
  return literals_[digest] =
             function_.add_leaf({array.dtype(), array.shape()}, Value::Origin::constant,
                                static_cast<int>(function_.constants.size() - 1));
}

void Builder::check_destination(const Call& call, const Output& output, const Spec& spec) const {
  const Array& destination = output.destination;
  if (!is_symbolic(destination) || symbol_of(destination).is_shared || destination.is_read_only()) {
    fail(ErrorCode::unsupported, call.op.name,
         ": in a graph, a destination must be a whole result ",
         "of an earlier call, of which no view was taken; copy the array first");
  }
  if (destination.dtype() != spec.dtype || destination.shape() != spec.shape) {
    fail(destination.dtype() != spec.dtype ? ErrorCode::dtype : ErrorCode::shape, call.op.name,
         ": the destination is ", destination.dtype(), destination.shape(), ", expected ",
         spec.dtype, spec.shape);
  }
}

void Builder::record(const Call& call, std::span<Array> results) {
  Node node{.op = &call.op, .name = node_name};
  node.options.assign(call.op, call.options);
  for (const Array& input : call.inputs) node.inputs.push_back(id_of(input));
  node.inputs.resize(std::max(node.inputs.size(), call.op.inputs.size()), kNone);
  node.epilogue = call.epilogue_program();
  for (const Array& operand : call.epilogue_operands())
    node.epilogue_operands.push_back(id_of(operand));
  Specs specs = infer_results(function_, node);

  std::vector<Output> outputs(call.outputs.begin(), call.outputs.end());
  const std::vector<OutputDef>& defs = call.op.outputs;
  while (outputs.size() < defs.size() && defs[outputs.size()].saved) outputs.push_back(skip());
  if (outputs.size() != specs.size()) {
    fail(ErrorCode::invalid_argument, call.op.name, ": got ", outputs.size(), " outputs, expected ",
         specs.size());
  }
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (outputs[i].request == Request::skip) specs[i].reset();
    if (!specs[i]) continue;
    if (i < defs.size() && defs[i].updates && !outputs[i].destination)
      outputs[i].destination = call.inputs[*defs[i].updates];
    if (outputs[i].destination) check_destination(call, outputs[i], *specs[i]);
  }

  const std::vector<ValueId> values = function_.add_node(std::move(node), specs).outputs;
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

Array Builder::view(const Array& array, const views::Recipe& recipe) {
  Node node{.view = recipe, .inputs = {id_of(array)}, .name = node_name};
  const Specs specs = infer_results(function_, node);
  if (node.is(views::Recipe::Kind::reshape)) node.view.dims = specs[0].value().shape;
  symbol_of(array).is_shared = true;
  return array_of(function_.add_node(std::move(node), specs).outputs[0]);
}

Array Builder::read(const Array& array) { return reader_.value(id_of(array)); }

}  // namespace opweave::graph
