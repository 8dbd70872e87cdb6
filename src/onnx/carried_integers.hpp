#pragma once

#include <map>
#include <set>

#include "model.hpp"

/// int16, uint16 and uint32 are not among opweave's dtypes, but each fits in one: its carrier. A
/// value of such a type is an array of the carrier, and a node that could leave the type's range is
/// followed by one that wraps around.
namespace opweave::onnx {

/// The attribute that holds the TensorProto.DataType of a node's carried result.
inline constexpr const char* kCarriedType = "the type of the result";

/// Casts to the node's carried type.
inline constexpr const char* kWrap = "opweave.Wrap";
/// QuantizeLinear to a carried type, and DequantizeLinear from one.
inline constexpr const char* kQuantizeCarried = "opweave.QuantizeCarried";
inline constexpr const char* kDequantizeCarried = "opweave.DequantizeCarried";

/// The TensorProto.DataType of each value that is carried, by its name.
using CarriedValues = std::map<std::string, std::int64_t, std::less<>>;

/// Rewrites the nodes of a block that are in order. `values` starts with the block's inputs and
/// constants, and gets the nodes' results. What cannot be carried is added to `refusals`.
void carry_integers(Block& block, CarriedValues& values, std::set<std::string>& refusals);

}  // namespace opweave::onnx
