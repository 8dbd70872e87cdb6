#include "wire.hpp"

#include <google/protobuf/io/coded_stream.h>

#include <bit>
#include <climits>

#include "opweave/extend/text.hpp"
#include "opweave/graph.hpp"

namespace opweave::onnx {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

static_assert(std::endian::native == std::endian::little, "elements are used as they are stored");

constexpr int kTypeBits = 3;
/// Room for the largest graph, with a weight and a type for each of its nodes.
constexpr std::int64_t kMaxFields = 4 * kMaxNodes;

template <class... Parts>
[[noreturn]] void malformed(const Parts&... why) {
  fail(ErrorCode::invalid_argument, "it is damaged or not an ONNX model: ", why...);
}

template <class... Parts>
[[noreturn]] void truncated(const Parts&... why) {
  fail(ErrorCode::invalid_argument, "it is truncated or not an ONNX model: ", why...);
}

CodedInputStream stream_of(std::string_view bytes) {
  if (bytes.size() > INT_MAX)
    malformed("it has ", bytes.size(), " bytes, and a model keeps what is beyond 2 GiB outside");
  return CodedInputStream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

std::uint64_t read_varint(CodedInputStream& in) {
  std::uint64_t value = 0;
  if (!in.ReadVarint64(&value)) truncated("a number has no end");
  return value;
}

void expect_type(const Field& field, Field::Type type) {
  if (field.type != type) malformed("field ", field.number, " is of the wrong type");
}

std::uint64_t width_of(Field::Type fixed) { return fixed == Field::Type::fixed32 ? 4 : 8; }

Field read_field(CodedInputStream& in, std::string_view message) {
  const int start = in.CurrentPosition();
  const std::uint64_t tag = read_varint(in);
  if (tag >> kTypeBits == 0 || tag > UINT32_MAX) malformed("a field has the tag ", tag);
  Field field;
  field.number = static_cast<int>(tag >> kTypeBits);
  field.type = static_cast<Field::Type>(tag % (1U << kTypeBits));
  std::uint64_t size = 0;
  switch (field.type) {
    case Field::Type::varint: field.value = read_varint(in); break;
    case Field::Type::delimited: size = read_varint(in); break;
    case Field::Type::fixed32:
    case Field::Type::fixed64: size = width_of(field.type); break;
    default: malformed("a field has the tag ", tag);
  }
  const std::string_view rest = message.substr(in.CurrentPosition());
  if (size > rest.size() || !in.Skip(static_cast<int>(size)))
    truncated("a field needs ", size, " bytes, and ", rest.size(), " are left");
  field.payload = rest.substr(0, size);
  field.whole = message.substr(start, in.CurrentPosition() - start);
  return field;
}

}  // namespace

std::int64_t Field::integer() const {
  expect_type(*this, Type::varint);
  return static_cast<std::int64_t>(value);
}

std::string_view Field::bytes() const {
  expect_type(*this, Type::delimited);
  return payload;
}

void Field::append_to(std::vector<std::int64_t>& values) const {
  if (type == Type::varint) return values.push_back(integer());
  CodedInputStream in = stream_of(bytes());
  while (in.CurrentPosition() < std::ssize(payload))
    values.push_back(static_cast<std::int64_t>(read_varint(in)));
}

std::string_view Field::elements(Type element) const {
  if (type != element && bytes().size() % width_of(element) != 0)
    malformed("field ", number, " ends inside an element");
  return payload;
}

std::vector<Field> fields_of(std::string_view message) {
  // They are counted first, because a field of two bytes takes fifty in memory.
  std::int64_t count = 0;
  for (CodedInputStream in = stream_of(message); in.CurrentPosition() < std::ssize(message);) {
    read_field(in, message);
    if (++count > kMaxFields)
      fail(ErrorCode::unsupported, "a message has more than ", kMaxFields,
           " fields, which is the limit");
  }
  std::vector<Field> fields(count);
  CodedInputStream in = stream_of(message);
  for (Field& field : fields) field = read_field(in, message);
  return fields;
}

void append_field(std::string& message, int number, std::string_view bytes) {
  std::uint8_t head[16];
  const auto tag = static_cast<std::uint32_t>(number) << kTypeBits |
                   static_cast<std::uint32_t>(Field::Type::delimited);
  std::uint8_t* end = CodedOutputStream::WriteTagToArray(tag, head);
  end = CodedOutputStream::WriteVarint64ToArray(bytes.size(), end);
  message.append(head, end).append(bytes);
}

}  // namespace opweave::onnx
