#include "wire.hpp"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <utility>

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

void check_size(std::int64_t bytes) {
  if (bytes > INT_MAX)
    malformed("it has ", bytes, " bytes, and a model keeps what is beyond 2 GiB outside");
}

void check_count(std::int64_t fields) {
  if (fields > kMaxFields) {
    fail(ErrorCode::unsupported, "a message has more than ", kMaxFields,
         " fields, which is the limit");
  }
}

CodedInputStream stream_of(std::string_view bytes) {
  check_size(std::ssize(bytes));
  return CodedInputStream(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

std::uint64_t read_varint(CodedInputStream& in) {
  std::uint64_t value = 0;
  if (!in.ReadVarint64(&value)) truncated("a number has no end");
  return value;
}

template <class AnyField>
void expect_type(const AnyField& field, Field::Type type) {
  if (field.type != type) malformed("field ", field.number, " is of the wrong type");
}

std::uint64_t width_of(Field::Type fixed) { return fixed == Field::Type::fixed32 ? 4 : 8; }

template <class AnyField>
void expect_elements(const AnyField& field, Field::Type element) {
  if (field.type != element && field.bytes().size() % width_of(element) != 0)
    malformed("field ", field.number, " ends inside an element");
}

/// Reads a field up to its payload, and also returns the payload's size. The message ends at
/// position `end` of the stream.
std::pair<Field, int> read_head(CodedInputStream& in, std::int64_t end) {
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
  const auto left = static_cast<std::uint64_t>(end - in.CurrentPosition());
  if (size > left) truncated("a field needs ", size, " bytes, and ", left, " are left");
  return {field, static_cast<int>(size)};
}

Field read_field(CodedInputStream& in, std::string_view message) {
  const int start = in.CurrentPosition();
  auto [field, size] = read_head(in, std::ssize(message));
  field.payload = message.substr(in.CurrentPosition(), size);
  if (!in.Skip(size)) truncated("a field has no end");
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
  expect_elements(*this, element);
  return payload;
}

Bytes UnreadField::bytes() const {
  expect_type(*this, Field::Type::delimited);
  return payload;
}

Bytes UnreadField::elements(Field::Type element) const {
  expect_elements(*this, element);
  return payload;
}

std::vector<Field> fields_of(std::string_view message) {
  // Count the fields before allocating any, because two bytes of message become a Field of about
  // fifty bytes.
  std::int64_t count = 0;
  for (CodedInputStream in = stream_of(message); in.CurrentPosition() < std::ssize(message);) {
    read_field(in, message);
    check_count(++count);
  }
  std::vector<Field> fields(count);
  CodedInputStream in = stream_of(message);
  for (Field& field : fields) field = read_field(in, message);
  return fields;
}

void for_each_field(const Bytes& message, const std::function<void(const UnreadField&)>& visit) {
  // A tag and a length have at most ten bytes each.
  constexpr std::int64_t kLongestHead = 20;
  check_size(message.size());
  std::int64_t count = 0;
  std::string head;
  for (std::int64_t start = 0; start < message.size();) {
    const std::int64_t left = message.size() - start;
    head.clear();
    message.part(start, std::min(left, kLongestHead)).append_to(head);
    CodedInputStream in = stream_of(head);
    const auto [field, size] = read_head(in, left);
    check_count(++count);
    const Bytes whole = message.part(start, in.CurrentPosition() + size);
    visit({field.number, field.type, whole.part(in.CurrentPosition(), size), whole});
    start += whole.size();
  }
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
