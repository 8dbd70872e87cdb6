#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "opweave/device.hpp"

namespace opweave {

/// Every allocation of ours starts at a multiple of this, and an Allocator's must too.
inline constexpr std::int64_t kStorageAlignment = 64;

/// Reference-counted bytes on a device. Copies share the bytes.
class Storage {
 public:
  Storage() = default;

  /// Uninitialized memory, freed with the last copy.
  static Storage allocate(std::int64_t bytes, Device device = {});
  /// The caller's memory. `release`, if given, runs once when the last copy goes; without it the
  /// caller keeps the memory alive. If this throws, the memory is still the caller's.
  static Storage borrow(void* data, std::int64_t bytes, Device device = {},
                        std::function<void()> release = {});

  explicit operator bool() const { return shared_ != nullptr; }
  std::byte* data() const { return shared_->data; }
  std::int64_t size() const { return shared_->size; }
  Device device() const { return shared_->device; }
  /// Non-zero for the immutable bytes behind `freeze`, and never used twice in a process.
  std::uint64_t snapshot_id() const { return shared_->snapshot_id; }

 private:
  friend class PackedWeights;

  struct Shared {
    ~Shared();

    std::byte* data = nullptr;
    std::int64_t size = 0;
    Device device;
    std::uint64_t snapshot_id = 0;
    std::function<void()> release;
  };

  std::shared_ptr<Shared> shared_;
};

/// A framework's own source of memory. It reports failure by throwing or by an empty Storage.
using Allocator = std::function<Storage(std::int64_t bytes, Device device)>;

}  // namespace opweave
