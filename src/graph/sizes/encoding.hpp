#pragma once

#include "graph/sizes/conditions.hpp"
#include "plan/cache/record.hpp"

/// Serializes symbolic sizes. A symbol is written as its number, and is read as the entry of
/// `symbols` with that number. Reading needs their SizeScope, and throws for anything that is
/// damaged.
namespace opweave::graph {

/// The examples and ranges of the symbols from `first` on. Reading adds them to the scope.
void write_symbols(ByteWriter& writer, std::span<const Size> symbols, std::size_t first = 0);
void read_symbols(ByteReader& reader, SizeScope& scope);

void write_type(ByteWriter& writer, const Type& type);
Type read_type(ByteReader& reader, std::span<const Size> symbols);

void write_types(ByteWriter& writer, const Types& types);
Types read_types(ByteReader& reader, std::span<const Size> symbols);

void write_size_options(ByteWriter& writer, std::span<const SizeOption> options);
std::vector<SizeOption> read_size_options(ByteReader& reader, std::span<const Size> symbols);

void write_conditions(ByteWriter& writer, const Conditions& conditions);
Conditions read_conditions(ByteReader& reader, std::span<const Size> symbols);

}  // namespace opweave::graph
