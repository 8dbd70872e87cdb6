#include "plan/cache/record.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

constexpr std::string_view kMagic = "opweave\n";
constexpr std::size_t kNumberSize = 8;

std::uint64_t checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

ByteWriter heading(const Record& record) {
  ByteWriter writer{std::string(kMagic)};
  writer.number(kRecordVersion);
  writer.string(record.kind);
  writer.string(record.fingerprint);
  writer.string(record.key);
  return writer;
}

}  // namespace

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  ByteWriter writer;
  writer.number(hash.high64);
  writer.number(hash.low64);
  return writer.bytes;
}

void ByteWriter::number(std::uint64_t value) {
  for (std::size_t i = 0; i < kNumberSize; ++i) bytes += static_cast<char>(value >> (8 * i));
}

void ByteWriter::string(std::string_view value) {
  number(value.size());
  bytes += value;
}

std::string_view ByteReader::take(std::uint64_t count) {
  if (count > rest_.size()) fail(ErrorCode::store, "it is cut short");
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

std::uint64_t ByteReader::number() {
  const std::string_view bytes = take(kNumberSize);
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < kNumberSize; ++i)
    value |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  return value;
}

std::string Record::name() const {
  const std::string bytes = heading(*this).bytes;
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  std::string digits;
  for (const std::uint64_t half : {hash.high64, hash.low64}) {
    for (int shift = 60; shift >= 0; shift -= 4) digits += "0123456789abcdef"[(half >> shift) % 16];
  }
  return digits;
}

std::string Record::encode() const {
  ByteWriter writer = heading(*this);
  writer.string(payload);
  writer.number(checksum(writer.bytes));
  return writer.bytes;
}

Record Record::decode(std::string_view bytes) {
  if (!bytes.starts_with(kMagic)) fail(ErrorCode::store, "it is not an opweave entry");
  ByteReader reader(bytes.substr(kMagic.size()));
  if (const std::uint64_t version = reader.number(); version != kRecordVersion) {
    fail(ErrorCode::unsupported, "it has format version ", version, ", expected ", kRecordVersion);
  }
  Record record;
  for (std::string* part : {&record.kind, &record.fingerprint, &record.key, &record.payload})
    *part = reader.string();
  if (reader.number() != checksum(bytes.substr(0, bytes.size() - kNumberSize)) ||
      !reader.at_end()) {
    fail(ErrorCode::store, "its checksum is wrong");
  }
  return record;
}

}  // namespace opweave
