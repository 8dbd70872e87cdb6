#pragma once

#include "opweave/storage.hpp"

#pragma GCC visibility push(default)

namespace opweave {

/// Lets a framework's caching allocator stand in for a GPU's pool. While one of these lives, what
/// its thread allocates in `stream` comes from `allocator`: results, scratch memory, arenas and
/// packed weights, of any context or engine. Scopes nest.
///
/// The allocator gives memory that is aligned to 256 bytes and ready for later work in `stream`.
/// The memory may outlive the scope. It is treated as the pool's own: before it is released,
/// `stream` is made to wait for every other stream that used it, and a CUDA graph that uses it
/// keeps it alive. So the allocator may reuse it at once in that stream. During a capture the pool
/// still serves, since a framework would then give memory that the graph's replays overwrite.
class LendingScope {
 public:
  LendingScope(Stream stream, Allocator allocator);
  LendingScope(const LendingScope&) = delete;
  LendingScope& operator=(const LendingScope&) = delete;
  ~LendingScope();

  /// For backends: memory from this thread's innermost scope for a stream, or no storage if that
  /// stream has no scope.
  static Storage allocate(std::int64_t bytes, Device device, void* stream_handle);

 private:
  Stream stream_;
  Allocator allocator_;
  const LendingScope* outer_;
};

}  // namespace opweave

#pragma GCC visibility pop
