#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "bytes.hpp"

/// Protocol Buffers' wire format, read in place. There are no generated classes:
/// they would copy every weight, and could clash with another ONNX in the process.
namespace opweave::onnx {

/// A field as it lies in its message. Each accessor throws if the field is of another wire type.
struct Field {
  enum class Type : std::uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

  std::int64_t integer() const;
  /// A string or a message.
  std::string_view bytes() const;
  /// These two read repeated fields, packed or not: varints, and the bytes of fixed-width elements.
  void append_to(std::vector<std::int64_t>& values) const;
  std::string_view elements(Type element) const;

  int number = 0;
  Type type = Type::varint;
  std::uint64_t value = 0;
  std::string_view payload;
  /// The whole field, including its tag.
  std::string_view whole;
};

/// Throws if the message is cut short or malformed.
std::vector<Field> fields_of(std::string_view message);

/// A field of a message that may be in a file. Only its tag and its length have been read.
struct UnreadField {
  /// These are Field's `bytes` and `elements`.
  Bytes bytes() const;
  Bytes elements(Field::Type element) const;

  int number = 0;
  Field::Type type = Field::Type::varint;
  Bytes payload;
  Bytes whole;
};

/// As `fields_of`, for a message that may be too large to read whole.
void for_each_field(const Bytes& message, const std::function<void(const UnreadField&)>& visit);

void append_field(std::string& message, int number, std::string_view bytes);

}  // namespace opweave::onnx
