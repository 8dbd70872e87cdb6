#pragma once

#include "graph/ir/function.hpp"
#include "plan/cache/record.hpp"

/// Functions as bytes, for keys, the store and files. Operators, options and choices go by name.
/// Reading throws for anything that is damaged.
namespace opweave::graph {

void write_spec(ByteWriter& writer, const Spec& spec);
Spec read_spec(ByteReader& reader);

/// What a node does, with every option: all but its operands, its results and its name.
void write_operation(ByteWriter& writer, const Node& node);

/// Its values, nodes and outputs. Constants go by their number alone, and nodes' names are left
/// out.
void write_structure(ByteWriter& writer, const Function& function);
/// The function is verified, with these as its constants.
Function read_structure(ByteReader& reader, std::vector<Constant> constants);

/// `array`, row-major on the CPU. It is a copy only if need be.
Array plain_on_cpu(const Array& array);
/// The bytes of such an array.
std::string_view bytes_of(const Array& plain);
/// The reverse, without a copy. Throws if the bytes are too few or too many.
Array array_over(const Spec& spec, std::string_view bytes);
/// Stands for the dtype, shape and elements.
std::string digest_of(const Array& array);

/// A snapshot of `array`.
Constant make_literal(const Array& array);

}  // namespace opweave::graph
