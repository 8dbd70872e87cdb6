#include "wire.hpp"

#include <algorithm>
#include <bit>
#include <climits>
#include <utility>

#include "opweave/extend/text.hpp"
#include "opweave/graph.hpp"

namespace opweave::onnx {
namespace {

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

/// A varint has seven bits in each byte, the lowest first. The eighth is set in all but its last.
constexpr int kVarintBits = 7;
constexpr std::uint64_t kMoreFollows = 1U << kVarintBits;

/// Takes a varint from the front of `in`.
std::uint64_t read_varint(std::string_view& in) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && !in.empty(); shift += kVarintBits) {
    const auto byte = static_cast<std::uint8_t>(in.front());
    in.remove_prefix(1);
    value |= byte % kMoreFollows << shift;
    if (byte < kMoreFollows) return value;
  }
  truncated("a number has no end");
}

void append_varint(std::string& out, std::uint64_t value) {
  for (; value >= kMoreFollows; value >>= kVarintBits)
    out += static_cast<char>(value | kMoreFollows);
  out += static_cast<char>(value);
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

/// Takes a field up to its payload from the front of `in`, and also returns the payload's size. The
/// message goes on for `beyond` bytes after the end of `in`.
std::pair<Field, std::int64_t> read_head(std::string_view& in, std::int64_t beyond = 0) {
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
  const auto left = static_cast<std::uint64_t>(std::ssize(in) + beyond);
  if (size > left) truncated("a field needs ", size, " bytes, and ", left, " are left");
  return {field, static_cast<std::int64_t>(size)};
}

Field read_field(std::string_view& in) {
  const std::string_view start = in;
  auto [field, size] = read_head(in);
  field.payload = in.substr(0, size);
  in.remove_prefix(size);
  field.whole = start.substr(0, start.size() - in.size());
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
  for (std::string_view in = bytes(); !in.empty();)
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
  check_size(std::ssize(message));
  std::int64_t count = 0;
  for (std::string_view in = message; !in.empty();) {
    read_field(in);
    check_count(++count);
  }
  std::vector<Field> fields(count);
  for (Field& field : fields) field = read_field(message);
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
    std::string_view in = head;
    const auto [field, size] = read_head(in, left - std::ssize(head));
    check_count(++count);
    const std::int64_t head_size = std::ssize(head) - std::ssize(in);
    const Bytes whole = message.part(start, head_size + size);
    visit({field.number, field.type, whole.part(head_size, size), whole});
    start += whole.size();
  }
}

void append_field(std::string& message, int number, std::string_view bytes) {
  append_varint(message, static_cast<std::uint64_t>(number) << kTypeBits |
                             static_cast<std::uint64_t>(Field::Type::delimited));
  append_varint(message, bytes.size());
  message.append(bytes);
}

}  // namespace opweave::onnx
