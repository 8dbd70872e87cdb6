#include "graph/ir/encoding.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "core/system/weak_registry.hpp"
#include "graph/ir/widening.hpp"
#include "graph/sizes/encoding.hpp"
#include "graph/sizes/inference.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/invoke.hpp"

namespace opweave::graph {
namespace {

using Setting = opweave::Value;

std::int64_t read_signed(ByteReader& reader) { return static_cast<std::int64_t>(reader.number()); }

/// Reads a number, and throws unless it is in [lowest, end).
int read_within(ByteReader& reader, std::int64_t lowest, std::int64_t end) {
  const std::int64_t number = read_signed(reader);
  if (number < lowest || number >= end) fail(ErrorCode::store, "a number is out of range");
  return static_cast<int>(number);
}

void write_dims(ByteWriter& writer, const Dims& dims) {
  writer.number(dims.size());
  for (const std::int64_t value : dims) writer.number(value);
}

Dims read_dims(ByteReader& reader) {
  Dims dims;
  for (std::uint64_t left = reader.number(); left > 0; --left) dims.push_back(read_signed(reader));
  return dims;
}

void write_setting(ByteWriter& writer, const Setting& setting) {
  writer.number(setting.index());
  std::visit(
      [&]<class T>(const T& held) {
        if constexpr (std::is_integral_v<T>) {
          writer.number(held);
        } else if constexpr (std::is_same_v<T, double>) {
          writer.number(std::bit_cast<std::uint64_t>(held));
        } else if constexpr (std::is_same_v<T, Dims>) {
          write_dims(writer, held);
        } else if constexpr (std::is_same_v<T, std::string>) {
          writer.string(held);
        }
      },
      setting);
}

Setting read_setting(ByteReader& reader) {
  // An operator's options are trivially copyable, so Setting's last alternative, a list of strings,
  // cannot occur.
  switch (read_within(reader, 0, 6)) {
    case 0: return {};
    case 1: return reader.number() != 0;
    case 2: return read_signed(reader);
    case 3: return std::bit_cast<double>(reader.number());
    case 4: return read_dims(reader);
    default: return std::string(reader.string());
  }
}

Setting setting_of(std::optional<std::int64_t> end) { return end ? Setting(*end) : Setting(); }

std::optional<std::int64_t> end_from(const Setting& setting) {
  const auto* const end = std::get_if<std::int64_t>(&setting);
  return end != nullptr ? std::optional(*end) : std::nullopt;
}

// A simple chain is the names of its steps, up to an empty one. Any other program starts with this
// mark in place of a name, and is written in full.
constexpr std::string_view kFullProgram = "=";

using ProgramValue = ElementwiseProgram::Value;

void write_values(ByteWriter& writer, std::span<const ProgramValue> values) {
  writer.number(values.size());
  for (const auto& [kind, index, number] : values) {
    writer.number(static_cast<int>(kind));
    writer.number(kind == ProgramValue::Kind::number ? std::bit_cast<std::uint64_t>(number)
                                                     : index);
  }
}

std::vector<ProgramValue> read_values(ByteReader& reader) {
  std::vector<ProgramValue> values;
  for (std::uint64_t left = reader.number(); left > 0; --left) {
    const auto kind = static_cast<ProgramValue::Kind>(read_within(reader, 0, 4));
    values.push_back(
        kind == ProgramValue::Kind::number
            ? ProgramValue(std::bit_cast<double>(reader.number()))
            : ProgramValue(kind, read_within(reader, 0, ElementwiseProgram::kMaxSteps)));
  }
  return values;
}

void write_program(ByteWriter& writer, const ElementwiseProgram& program) {
  if (program.is_simple_chain()) {
    for (const ElementwiseProgram::Step& step : program.steps()) writer.string(step.name());
    return writer.string("");
  }
  writer.string(kFullProgram);
  writer.number(program.operand_count());
  writer.number(program.steps().size());
  for (const ElementwiseProgram::Step& step : program.steps()) {
    writer.string(step.op().name);
    write_options(writer, step.op(), step.options());
    write_values(writer, step.arguments());
    writer.number(step.output());
  }
  write_values(writer, program.named_results());
}

ElementwiseProgram read_program(ByteReader& reader) {
  ElementwiseProgram program;
  std::string_view name = reader.string();
  if (name != kFullProgram) {
    for (; !name.empty(); name = reader.string()) {
      std::vector<ProgramValue> others;
      if (name == "add" || name == "mul") others.push_back(program.add_operand());
      program.then(name, others);
    }
    return program;
  }
  for (int left = read_within(reader, 0, ElementwiseProgram::kMaxArrays); left > 0; --left)
    program.add_operand();
  for (std::uint64_t left = reader.number(); left > 0; --left) {
    const OpDef& op = find_operator(reader.string());
    const Options options = read_options(reader, op);
    const std::vector<ProgramValue> arguments = read_values(reader);
    program.apply(op, arguments, options.operator OptionsView(), read_within(reader, 0, 2));
  }
  for (const ProgramValue result : read_values(reader)) program.add_result(result);
  return program;
}

/// Whether each entry that follows a node's inputs is an operand. A simple chain has one for each
/// step, which is kNone for an activation. Any other program has one for each operand.
std::vector<bool> operand_entries(const ElementwiseProgram& program) {
  if (!program.is_simple_chain()) return std::vector<bool>(program.operand_count(), true);
  std::vector<bool> entries;
  for (const ElementwiseProgram::Step& step : program.steps())
    entries.push_back(step.arguments().size() > 1);
  return entries;
}

Node read_operation(ByteReader& reader) {
  Node node;
  const std::string_view name = reader.string();
  if (name.empty()) {
    const int kinds = static_cast<int>(views::Recipe::Kind::broadcast) + 1;
    node.view = {
        static_cast<views::Recipe::Kind>(read_within(reader, 0, kinds)),
        read_dims(reader),
        {end_from(read_setting(reader)), end_from(read_setting(reader)), read_signed(reader)}};
    return node;
  }
  node.op = &find_operator(name);
  node.options = read_options(reader, *node.op);
  node.epilogue = read_program(reader);
  return node;
}

void write_ids(ByteWriter& writer, const std::vector<ValueId>& ids) {
  writer.number(ids.size());
  for (const ValueId id : ids) writer.number(id);
}

std::vector<ValueId> read_ids(ByteReader& reader, const Function& function) {
  std::vector<ValueId> ids;
  for (std::uint64_t left = reader.number(); left > 0; --left)
    ids.push_back(read_within(reader, kNone, std::ssize(function.values)));
  return ids;
}

/// What follows a node for each of its outputs.
enum class Presence : std::uint8_t { absent, inferred, widened };

enum class Item : std::uint8_t { input, constant, node, end };

}  // namespace

void write_spec(ByteWriter& writer, const Spec& spec) {
  writer.string(to_string(spec.dtype));
  write_dims(writer, spec.shape);
}

Spec read_spec(ByteReader& reader) {
  const Descriptor checked{parse_dtype(reader.string()), read_dims(reader)};
  return {checked.dtype(), checked.shape()};
}

void write_options(ByteWriter& writer, const OpDef& op, OptionsView options,
                   std::span<const SizeOption> sizes) {
  for (const Field& field : op.options.fields) {
    if (std::ranges::count(sizes, field.name, &SizeOption::name) > 0) continue;
    // An option at its default is left out. It is compared as bytes, because -0 differs from 0.
    ByteWriter value;
    ByteWriter usual;
    write_setting(value, field.get(options.data()));
    write_setting(usual, field.default_value);
    if (value.bytes == usual.bytes) continue;
    writer.string(field.name);
    writer.bytes += value.bytes;
  }
  writer.string("");
}

Options read_options(ByteReader& reader, const OpDef& op) {
  Options options(op);
  for (std::string_view field; !(field = reader.string()).empty();)
    options.set(field, read_setting(reader));
  return options;
}

void write_operation(ByteWriter& writer, const Node& node) {
  writer.string(node.op != nullptr ? node.op->name : "");
  if (node.op == nullptr) {
    std::vector<SizeOption> zeros = node.sizes;
    for (SizeOption& option : zeros) std::ranges::fill(option.sizes, Size(0));
    const auto [kind, dims, range] = with_sizes(node.view, zeros);
    writer.number(static_cast<int>(kind));
    write_dims(writer, dims);
    write_setting(writer, setting_of(range.start));
    write_setting(writer, setting_of(range.stop));
    writer.number(range.step);
    return;
  }
  write_options(writer, *node.op, node.options, node.sizes);
  write_program(writer, node.epilogue);
}

std::string operation_key(const Node& node) {
  ByteWriter writer;
  write_operation(writer, node);
  writer.number(node.sizes.size());
  for (const auto& [name, sizes] : node.sizes) writer.string(name + key_of(sizes));
  return writer.bytes;
}

// Values are written in the order of their ids. An input or a constant is written as itself, and a
// node once, in the place of its first result.
void write_structure(ByteWriter& writer, const Function& function, std::span<const Size> symbols) {
  int next_node = 0;
  for (const auto& [type, origin, index, is_constant] : function.values) {
    if (origin == Value::Origin::node && index < next_node) continue;
    writer.number(static_cast<int>(origin));
    if (origin != Value::Origin::node) {
      writer.number(index);
      symbols.empty() ? write_spec(writer, type.example()) : write_type(writer, type);
      continue;
    }
    const Node& node = function.nodes[index];
    next_node = index + 1;
    write_operation(writer, node);
    if (!symbols.empty()) write_size_options(writer, node.sizes);
    std::vector<ValueId> inputs = node.inputs;
    if (node.op != nullptr && !node.op->inputs.empty() && node.op->inputs.back().is_late_addition &&
        inputs.back() == kNone)
      inputs.pop_back();
    write_ids(writer, inputs);
    auto operand = node.epilogue_operands.begin();
    for (const bool is_operand : operand_entries(node.epilogue))
      writer.number(is_operand ? *operand++ : kNone);
    writer.number(node.outputs.size());
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      const ValueId output = node.outputs[i];
      writer.number(static_cast<int>(output == kNone                 ? Presence::absent
                                     : is_widened(function, node, i) ? Presence::widened
                                                                     : Presence::inferred));
      if (output != kNone && !symbols.empty()) write_type(writer, function.type(output));
    }
  }
  writer.number(static_cast<int>(Item::end));
  write_ids(writer, function.outputs);
}

Function read_structure(ByteReader& reader, std::vector<Constant> constants,
                        std::span<const Size> symbols) {
  static_assert(static_cast<int>(Item::node) == static_cast<int>(Value::Origin::node));
  Function function{.values = {}, .nodes = {}, .constants = std::move(constants), .outputs = {}};
  for (Item item{}; (item = static_cast<Item>(read_within(reader, 0, 4))) != Item::end;) {
    if (item != Item::node) {
      const int index = read_within(reader, 0, std::numeric_limits<int>::max());
      function.add_leaf(symbols.empty() ? read_spec(reader) : read_type(reader, symbols),
                        static_cast<Value::Origin>(item), index);
      continue;
    }
    Node node = read_operation(reader);
    if (!symbols.empty()) node.sizes = read_size_options(reader, symbols);
    if (node.op == nullptr) node.view = with_sizes(node.view, node.sizes);
    if (node.op != nullptr) node.options = with_sizes(*node.op, node.options, node.sizes);
    node.inputs = read_ids(reader, function);
    if (node.op != nullptr && node.inputs.size() < node.op->inputs.size())
      node.inputs.resize(node.op->inputs.size(), kNone);
    for (const bool is_operand : operand_entries(node.epilogue)) {
      const ValueId id = read_within(reader, kNone, std::ssize(function.values));
      if (is_operand) node.epilogue_operands.push_back(id);
    }
    if (node.op == nullptr && (node.inputs.size() != 1 || node.inputs[0] == kNone))
      fail(ErrorCode::store, "a view has no operand");
    const Specs examples = infer_examples(function, node);
    Types results(examples.begin(), examples.end());
    if (reader.number() != results.size()) fail(ErrorCode::store, "a node's results are wrong");
    for (std::optional<Type>& result : results) {
      const auto presence = static_cast<Presence>(read_within(reader, 0, 3));
      if (presence == Presence::absent) {
        result.reset();
      } else if (!symbols.empty()) {
        result = read_type(reader, symbols);
      } else if (result && presence == Presence::widened) {
        result->dtype = DType::f32;
      }
    }
    function.add_node(std::move(node), results);
  }
  function.outputs = read_ids(reader, function);
  verify(function);
  return function;
}

Array plain_on_cpu(const Array& array) {
  const Array here = array.device() == Device{} ? array : array.to(Device{});
  return here.descriptor().is_row_major() ? here : here.to({here.dtype(), here.shape()});
}

std::string_view bytes_of(const Array& plain) {
  return {reinterpret_cast<const char*>(plain.data()),
          static_cast<std::size_t>(plain.size() * size_of(plain.dtype()))};
}

Array array_over(const Spec& spec, std::string_view bytes) {
  const Descriptor descriptor(spec.dtype, spec.shape);
  if (std::ssize(bytes) != descriptor.extent().size())
    fail(ErrorCode::store, "an array is cut short");
  return Array::borrow(bytes.data(), descriptor);
}

std::string digest_of(const Array& array) {
  ByteWriter writer{digest(bytes_of(plain_on_cpu(array)))};
  write_spec(writer, {array.dtype(), array.shape()});
  return digest(writer.bytes);
}

Constant make_literal(const Array& array) {
  constexpr std::int64_t kLargestUnshared = 1024;
  const Array plain = plain_on_cpu(array);
  const std::string name = digest_of(plain);
  if (plain.size() <= kLargestUnshared) return {"", freeze(plain), name};
  const std::shared_ptr<const Array> shared = WeakRegistry<const Array>::shared().find_or_make(
      "literal " + name, [&] { return std::make_shared<const Array>(freeze(plain)); });
  return {"", *shared, name, shared};
}

}  // namespace opweave::graph
