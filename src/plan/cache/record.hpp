#pragma once

#include <cstdint>
#include <string>
#include <string_view>

/// The envelope of a stored entry, whatever it holds. docs/formats.md has the format.
namespace opweave {

inline constexpr std::uint64_t kRecordVersion = 1;

/// A 128-bit hash of `bytes`, as a string of 16 bytes.
std::string digest(std::string_view bytes);

/// Writes numbers as 8 little-endian bytes, and strings as their length and then their bytes.
class ByteWriter {
 public:
  void number(std::uint64_t value);
  void string(std::string_view value);

  std::string bytes;
};

/// Reads what a ByteWriter wrote. Throws when the bytes run out.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::uint64_t number();
  std::string_view string() { return take(number()); }
  bool at_end() const { return rest_.empty(); }

 private:
  std::string_view take(std::uint64_t count);

  std::string_view rest_;
};

struct Record {
  std::string kind;
  std::string fingerprint;
  std::string key;
  std::string payload = {};

  /// The record's name in a store: a hash of the format version, kind, fingerprint and key. With
  /// the fingerprint in it, different machines can share a store.
  std::string name() const;
  std::string encode() const;
  /// Throws if the bytes are damaged, foreign or of another version.
  static Record decode(std::string_view bytes);
};

}  // namespace opweave
