#pragma once

#include "graph/ir/function.hpp"
#include "plan/cache/record.hpp"

/// Serializes functions for cache keys, the store and engine files. Operators, options and
/// enumerators are written by name. Reading throws for anything that is damaged.
namespace opweave::graph {

void write_spec(ByteWriter& writer, const Spec& spec);
Spec read_spec(ByteReader& reader);

/// Writes the options that are neither at their defaults nor among `sizes`.
void write_options(ByteWriter& writer, const OpDef& op, OptionsView options,
                   std::span<const SizeOption> sizes = {});
Options read_options(ByteReader& reader, const OpDef& op);

/// Writes what a node does, with every option: all but its operands, its results, its name and its
/// symbolic sizes.
void write_operation(ByteWriter& writer, const Node& node);
/// A key that is equal for two nodes that do the same, symbolic sizes included.
std::string operation_key(const Node& node);

/// Writes the function's values, nodes and outputs. A constant is written as its index without its
/// elements, and the nodes' names are left out. A function with `symbols` has a longer form, with
/// every symbolic size but none of their examples.
void write_structure(ByteWriter& writer, const Function& function, std::span<const Size> symbols);
/// Reads what `write_structure` wrote, gives the function these constants, and verifies it.
Function read_structure(ByteReader& reader, std::vector<Constant> constants,
                        std::span<const Size> symbols);

/// `array`, row-major on the CPU. It is a copy only if need be.
Array plain_on_cpu(const Array& array);
/// The bytes of an array that is row-major on the CPU.
std::string_view bytes_of(const Array& plain);
/// A row-major array that borrows `bytes`. Throws if they are too few or too many.
Array array_over(const Spec& spec, std::string_view bytes);
/// A hash of the array's dtype, shape and elements.
std::string digest_of(const Array& array);

/// A literal constant with the present values of `array`. All large ones with the same values
/// share their memory.
Constant make_literal(const Array& array);

}  // namespace opweave::graph
