#pragma once

#include "graph/ir/function.hpp"
#include "plan/cache/record.hpp"

/// Serializes functions for cache keys, the store and engine files. Operators, options and
/// enumerators are written by name. Reading throws for anything that is damaged.
namespace opweave::graph {

void write_spec(ByteWriter& writer, const Spec& spec);
Spec read_spec(ByteReader& reader);

/// Writes what a node does, with every option: all but its operands, its results and its name.
void write_operation(ByteWriter& writer, const Node& node);

/// Writes the function's values, nodes and outputs. A constant is written as its index without its
/// elements, and the nodes' names are left out.
void write_structure(ByteWriter& writer, const Function& function);
/// Reads what `write_structure` wrote, gives the function these constants, and verifies it.
Function read_structure(ByteReader& reader, std::vector<Constant> constants);

/// `array`, row-major on the CPU. It is a copy only if need be.
Array plain_on_cpu(const Array& array);
/// The bytes of an array that is row-major on the CPU.
std::string_view bytes_of(const Array& plain);
/// A row-major array that borrows `bytes`. Throws if they are too few or too many.
Array array_over(const Spec& spec, std::string_view bytes);
/// A hash of the array's dtype, shape and elements.
std::string digest_of(const Array& array);

/// A literal constant with the present values of `array`.
Constant make_literal(const Array& array);

}  // namespace opweave::graph
