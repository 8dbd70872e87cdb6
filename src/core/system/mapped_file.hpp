#pragma once

#include <filesystem>
#include <memory>

#include "opweave/storage.hpp"

namespace opweave {

/// A regular file that is mapped for reading, so that processes share its pages.
///
/// A plain mapping raises SIGBUS if someone truncates the file, and shows whatever they write to
/// it. This one holds a read lease, with which Linux makes such a writer wait. A thread of ours
/// then puts a private copy in the mapping's place, and lets the writer go on. Only a file's owner
/// gets a lease. Without one, the file is mapped only if nobody has permission to write it, and is
/// otherwise read into private memory.
class MappedFile {
 public:
  /// Throws unless it is a regular file that can be read.
  explicit MappedFile(const std::filesystem::path& path);

  std::int64_t size() const;
  /// Bytes that never change and may not be written. They stay valid when this object is destroyed.
  /// Throws if the file lacks them.
  Storage part(std::int64_t offset, std::int64_t bytes) const;

 private:
  class Mapping;

  std::shared_ptr<Mapping> mapping_;
};

}  // namespace opweave
