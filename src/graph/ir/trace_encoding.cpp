#include "graph/ir/encoding.hpp"
#include "graph/ir/trace.hpp"
#include "graph/sizes/encoding.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::graph {

void write_trace(ByteWriter& writer, const Trace& trace) {
  const auto write_slots = [&](const std::vector<int>& slots) {
    writer.number(slots.size());
    for (const int slot : slots) writer.number(slot);
  };
  write_types(writer, trace.arrivals);
  writer.number(trace.read_values.size());
  for (const auto& [slot, values] : trace.read_values) {
    writer.number(slot);
    writer.string(values);
  }
  writer.number(trace.read_sizes.size());
  for (const auto& [slot, symbols] : trace.read_sizes) {
    writer.number(slot);
    writer.number(symbols.first);
    writer.number(symbols.count);
  }
  write_conditions(writer, trace.conditions);
  write_slots(trace.operands);
  write_slots(trace.released);
  writer.number(trace.is_last ? 1 : 0);
  write_structure(writer, trace.function, trace.symbols);
}

Trace read_trace(ByteReader& reader, std::vector<Constant> constants, std::vector<Size> symbols) {
  const auto integer = [&] { return static_cast<int>(reader.number()); };
  const auto read_slots = [&] {
    std::vector<int> slots;
    for (std::uint64_t left = reader.number(); left > 0; --left) slots.push_back(integer());
    return slots;
  };
  Trace trace{.arrivals = read_types(reader, symbols)};
  for (std::uint64_t left = reader.number(); left > 0; --left) {
    const int slot = integer();
    trace.read_values[slot] = reader.string();
  }
  for (std::uint64_t left = reader.number(); left > 0; --left) {
    const int slot = integer();
    trace.read_sizes[slot] = {integer(), integer()};
  }
  trace.conditions = read_conditions(reader, symbols);
  trace.operands = read_slots();
  trace.released = read_slots();
  trace.is_last = reader.number() != 0;
  trace.function = read_structure(reader, std::move(constants), symbols);
  trace.symbols = std::move(symbols);
  return trace;
}

std::string identity_of(const Trace& trace) {
  ByteWriter writer;
  write_trace(writer, trace);
  writer.number(trace.symbols.size());
  for (const Constant& constant : trace.function.constants)
    writer.string(constant.literal ? "literal " + constant.digest : "weight " + constant.weight);
  if (trace.control) {
    writer.string(join(trace.control->operands));
    writer.string(join(trace.control->captures));
  }
  return digest(writer.bytes);
}

}  // namespace opweave::graph
