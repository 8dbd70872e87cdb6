#pragma once

#include <cstdint>

#include "opweave/device.hpp"

#pragma GCC visibility push(default)

/// The two caches that all threads share. Each drops what was least recently used when it is over
/// its limit, and may be cleared at any time without changing an answer.
namespace opweave {

struct CacheUsage {
  std::int64_t entries = 0;
  /// `used` and `limit` are in bytes.
  std::int64_t used = 0;
  std::int64_t limit = 0;
  std::int64_t evictions = 0;
};

/// The cache of kernels' plans. A plan's size in bytes is an estimate.
namespace plan_cache {
CacheUsage usage();
void set_limit(std::int64_t bytes);
void clear();
}  // namespace plan_cache

/// The cache of packed copies of frozen arrays. A packed copy is also freed when its array is.
namespace packed_weights {
CacheUsage usage();
void set_limit(std::int64_t bytes);
void clear();
}  // namespace packed_weights

/// A GPU's memory pool. It serves every allocation that no Allocator does, and keeps freed memory
/// for reuse, up to about a quarter of the device's.
namespace device_pool {
struct Usage {
  /// Both are bytes.
  std::int64_t used = 0;
  std::int64_t reserved = 0;
};
Usage usage(Device device);
/// Waits for the device, and gives the unused memory back to it, pinned memory too.
void trim(Device device);
}  // namespace device_pool

}  // namespace opweave

#pragma GCC visibility pop
