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

/// An integer type that opweave lacks, and holds in a wider dtype; see carried_integers.hpp.
struct CarriedType {
  std::int64_t least() const { return is_signed ? -(std::int64_t{1} << (bits - 1)) : 0; }

  std::string_view name;
  DType carrier;
  int bits;
  bool is_signed;
};

/// Nothing unless the TensorProto.DataType is such a type.
std::optional<CarriedType> carried_type(std::int64_t data_type);

struct Tensor {
  std::string name;
  /// Frozen.
  Array values;
  std::int64_t data_type;
};

/// Reads a TensorProto.
Tensor read_tensor(const Bytes& message, const ReadExternal& read_external);

/// What a tensor is, beside its values.
struct TensorHeader {
  std::string name;
  std::int64_t data_type;
  std::optional<FourBitType> four_bits;
};

/// For a TensorProto whose array does not tell its type, as one of 4 bits or of a carried type does
/// not, a message with only its name, shape and type. Nothing for any other.
std::optional<std::string> header_of_foreign_type(const Bytes& message);
TensorHeader read_header(std::string_view header);
/// As `read_tensor`, but it gives a tensor of int4 or uint4 as the list of its bytes.
Tensor read_weight(const Bytes& message, const ReadExternal& read_external);

/// The DType for a TensorProto.DataType. For a type that opweave lacks, it throws an error that
/// names the type.
DType dtype_from(std::int64_t data_type);

}  // namespace opweave::onnx
