#pragma once

#include <unistd.h>

#include <utility>

namespace opweave {

/// Owns the result of `open`, which is negative if that failed.
class FileDescriptor {
 public:
  explicit FileDescriptor(int descriptor) : descriptor_(descriptor) {}
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor() {
    if (descriptor_ >= 0) close();
  }

  int get() const { return descriptor_; }
  /// False on an error. A network file system may report a failed write only here.
  bool close() { return ::close(std::exchange(descriptor_, -1)) == 0; }

 private:
  int descriptor_;
};

}  // namespace opweave
