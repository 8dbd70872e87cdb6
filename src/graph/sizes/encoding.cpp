#include "graph/sizes/encoding.hpp"

#include "graph/ir/encoding.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::graph {
namespace {

using Kind = SizeExpression::Kind;

/// No expression that is short enough to be kept is this deep.
constexpr int kDeepest = 1000;

void expect(bool is_sound) {
  if (!is_sound) fail(ErrorCode::store, "a size is malformed");
}

void write_size(ByteWriter& writer, const Size& size);

template <class List>
void write_sizes(ByteWriter& writer, const List& sizes) {
  writer.number(sizes.size());
  for (const Size& size : sizes) write_size(writer, size);
}

// A size starts with 0 for a number, or with 1 more than the kind of its expression.
void write_size(ByteWriter& writer, const Size& size) {
  const SizeExpression* const e = size.expression();
  writer.number(e == nullptr ? 0 : 1 + static_cast<int>(e->kind));
  if (e == nullptr) return writer.number(size.example());
  if (e->kind == Kind::symbol) return writer.number(e->symbol);
  if (e->kind != Kind::polynomial) return write_sizes(writer, e->operands);
  writer.number(e->terms.size());
  for (const auto& [coefficient, factors] : e->terms) {
    writer.number(coefficient);
    write_sizes(writer, factors);
  }
}

Size read_size(ByteReader& reader, std::span<const Size> symbols, int depth);

std::vector<Size> read_sizes(ByteReader& reader, std::span<const Size> symbols, int depth = 0) {
  expect(depth < kDeepest);
  std::vector<Size> sizes;
  for (std::uint64_t left = reader.number(); left > 0; --left)
    sizes.push_back(read_size(reader, symbols, depth + 1));
  return sizes;
}

Size read_size(ByteReader& reader, std::span<const Size> symbols, int depth) {
  const std::uint64_t tag = reader.number();
  if (tag == 0) return static_cast<std::int64_t>(reader.number());
  expect(tag - 1 <= static_cast<std::uint64_t>(Kind::is_negative));
  const auto kind = static_cast<Kind>(tag - 1);
  if (kind == Kind::symbol) {
    const std::uint64_t number = reader.number();
    expect(number < symbols.size());
    return symbols[number];
  }
  if (kind != Kind::polynomial) return make_atom(kind, read_sizes(reader, symbols, depth));
  Size sum;
  for (std::uint64_t left = reader.number(); left > 0; --left) {
    Size term = static_cast<std::int64_t>(reader.number());
    for (const Size& factor : read_sizes(reader, symbols, depth)) {
      expect(!factor.number() && factor.expression()->kind != Kind::polynomial);
      term = term * factor;
    }
    sum = sum + term;
  }
  return sum;
}

}  // namespace

void write_symbols(ByteWriter& writer, std::span<const Size> symbols, std::size_t first) {
  writer.number(symbols.size() - first);
  for (const Size& symbol : symbols.subspan(first)) {
    writer.number(symbol.example());
    writer.number(symbol.expression()->range.low < 0 ? 1 : 0);
  }
}

void read_symbols(ByteReader& reader, SizeScope& scope) {
  for (std::uint64_t left = reader.number(); left > 0; --left) {
    const auto example = static_cast<std::int64_t>(reader.number());
    const bool may_be_negative = reader.number() != 0;
    expect(may_be_negative || example >= 0);
    scope.add_symbol(example, may_be_negative);
  }
}

void write_type(ByteWriter& writer, const Type& type) {
  writer.string(to_string(type.dtype));
  write_sizes(writer, type.shape);
}

Type read_type(ByteReader& reader, std::span<const Size> symbols) {
  const DType dtype = parse_dtype(reader.string());
  Type type(dtype, Sizes(read_sizes(reader, symbols)));
  static_cast<void>(Descriptor(dtype, type.shape.example()));
  return type;
}

void write_types(ByteWriter& writer, const Types& types) {
  writer.number(types.size());
  for (const std::optional<Type>& type : types) {
    writer.number(type ? 1 : 0);
    if (type) write_type(writer, *type);
  }
}

Types read_types(ByteReader& reader, std::span<const Size> symbols) {
  Types types;
  for (std::uint64_t left = reader.number(); left > 0; --left)
    types.push_back(reader.number() != 0 ? std::optional(read_type(reader, symbols))
                                         : std::nullopt);
  return types;
}

void write_size_options(ByteWriter& writer, std::span<const SizeOption> options) {
  writer.number(options.size());
  for (const auto& [name, sizes] : options) {
    writer.string(name);
    write_sizes(writer, sizes);
  }
}

std::vector<SizeOption> read_size_options(ByteReader& reader, std::span<const Size> symbols) {
  std::vector<SizeOption> options;
  for (std::uint64_t left = reader.number(); left > 0; --left) {
    SizeOption& option = options.emplace_back(std::string(reader.string()));
    option.sizes = Sizes(read_sizes(reader, symbols));
    expect(option.name != "axis" && option.name != "axes");
  }
  return options;
}

void write_conditions(ByteWriter& writer, const Conditions& conditions) {
  writer.number(conditions.inferences.size());
  for (const auto& [call, results, first_symbol, end_symbol] : conditions.inferences) {
    writer.string(call.op->name);
    write_options(writer, *call.op, call.options, call.sizes);
    write_size_options(writer, call.sizes);
    write_types(writer, call.inputs);
    write_types(writer, results);
    writer.number(first_symbol);
    writer.number(end_symbol);
  }
  write_sizes(writer, conditions.guards);
}

Conditions read_conditions(ByteReader& reader, std::span<const Size> symbols) {
  Conditions conditions;
  for (std::uint64_t left = reader.number(); left > 0; --left) {
    const OpDef& op = find_operator(reader.string());
    conditions.inferences.push_back(
        {{&op, read_options(reader, op), read_size_options(reader, symbols),
          read_types(reader, symbols)},
         read_types(reader, symbols),
         static_cast<int>(reader.number()),
         static_cast<int>(reader.number())});
  }
  conditions.guards = read_sizes(reader, symbols);
  return conditions;
}

}  // namespace opweave::graph
