#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace opweave::onnx {

/// A regular file that is open for reading. It is not mapped into memory, because the process would
/// then get SIGBUS if someone truncated it.
class File {
 public:
  /// A file's size and modification time. Writing to the file changes at least one of them.
  struct Version {
    bool operator==(const Version&) const = default;

    std::int64_t size = 0;
    /// The time of the last write.
    std::int64_t seconds = 0;
    std::int64_t nanoseconds = 0;
  };

  /// Throws unless it is a regular file that can be read.
  explicit File(std::filesystem::path path);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  /// The version that was opened.
  const Version& version() const { return version_; }
  /// Throws unless the version that was opened is `expected`.
  void expect_version(const Version& expected) const;
  /// Throws if the file has been written to since it was opened.
  void expect_unchanged() const;

  /// Reads exactly `size` bytes, or throws. Several threads may call it at once.
  void read(std::int64_t offset, std::int64_t size, void* destination) const;
  /// As `read`, but not thread-safe. It reads ahead, so that most short reads make no system call.
  void read_buffered(std::int64_t offset, std::int64_t size, char* destination) const;

 private:
  [[noreturn]] void reject(std::string_view why) const;
  Version current_version() const;

  std::filesystem::path path_;
  int descriptor_;
  Version version_;
  mutable std::string buffer_;
  mutable std::int64_t buffer_offset_ = 0;
};

/// A range of bytes in memory or in a file. It owns neither, and reads nothing until it is asked.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::string_view memory) : memory_(memory.data()), size_(std::ssize(memory)) {}
  explicit Bytes(const File& file) : file_(&file), size_(file.version().size) {}

  std::int64_t size() const { return size_; }
  /// The part must lie inside this range.
  Bytes part(std::int64_t offset, std::int64_t size) const;

  /// Several threads may call this at once.
  void copy_to(std::byte* destination) const;
  void append_to(std::string& destination) const;

 private:
  const char* memory_ = nullptr;
  const File* file_ = nullptr;
  std::int64_t offset_ = 0;
  std::int64_t size_ = 0;
};

}  // namespace opweave::onnx
