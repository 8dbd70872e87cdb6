#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "bytes.hpp"
#include "opweave/array.hpp"

namespace opweave::onnx {

/// Where a tensor's bytes are, if not in the model. Neither number is negative.
struct ExternalData {
  std::string location;
  std::int64_t offset = 0;
  std::int64_t length = 0;
};

/// Gives exactly `length` bytes, or throws. They can be read until the next call.
using ReadExternal = std::function<Bytes(const ExternalData&)>;

/// What a tensor of int4 or uint4 is, beside its bytes.
struct FourBitType {
  Shape shape;
  bool is_signed;
};

struct Tensor {
  std::string name;
  /// Frozen.
  Array values;
};

/// Reads a TensorProto.
Tensor read_tensor(const Bytes& message, const ReadExternal& read_external);

/// For a TensorProto of int4 or uint4, a message with only its name, shape and type. Nothing for
/// any other.
std::optional<std::string> four_bit_header(const Bytes& message);
std::pair<std::string, FourBitType> read_four_bit_header(std::string_view header);
/// As `read_tensor`, but it gives a tensor of int4 or uint4 as the list of its bytes.
Tensor read_weight(const Bytes& message, const ReadExternal& read_external);

/// The DType for a TensorProto.DataType. For a type that opweave lacks, it throws an error that
/// names the type.
DType dtype_from(std::int64_t data_type);

}  // namespace opweave::onnx
