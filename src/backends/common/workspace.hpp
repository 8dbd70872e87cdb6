#pragma once

#include "core/checked.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave {

/// A part of a plan's workspace, aligned as the vendor libraries want it.
class WorkspacePart {
 public:
  static constexpr std::int64_t kAlignment = 256;

  WorkspacePart() = default;
  /// Grows the plan's workspace by this part.
  WorkspacePart(Plan& plan, std::int64_t bytes);

  std::int64_t size() const { return bytes_; }
  /// Null if the part is empty.
  template <class T = void>
  T* in(const Arguments& arguments) const {
    return static_cast<T*>(address(arguments.workspace));
  }

 private:
  void* address(void* workspace) const;

  std::int64_t offset_ = 0;
  std::int64_t bytes_ = 0;
};

/// A WorkspacePart that holds `count` values of T.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(Plan& plan, std::int64_t count)
      : part_(plan, checked_mul(count, std::int64_t{sizeof(T)})) {}

  T* in(const Arguments& arguments) const { return part_.in<T>(arguments); }

 private:
  WorkspacePart part_;
};

}  // namespace opweave
