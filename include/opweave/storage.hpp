#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "opweave/stream.hpp"

namespace opweave {
class DriverMemory;
class PackedWeights;
}  // namespace opweave

#pragma GCC visibility push(default)

namespace opweave {

/// Every allocation of ours starts at a multiple of this, and an Allocator's must too.
inline constexpr std::int64_t kStorageAlignment = 64;

/// Reference-counted bytes on a device. Copies share the bytes.
class Storage {
 public:
  Storage() = default;

  /// Uninitialized memory, freed with the last copy. On a GPU it comes from the device's pool, in
  /// the order of the current context's stream.
  static Storage allocate(std::int64_t bytes, Device device = {});
  /// Page-locked memory on the CPU, which a GPU can copy to and from asynchronously.
  static Storage allocate_pinned(std::int64_t bytes);
  /// The caller's memory. `release`, if given, runs once when the last copy is destroyed; without
  /// it the caller keeps the memory alive. If this throws, the memory is still the caller's.
  static Storage borrow(void* data, std::int64_t bytes, Device device = {},
                        std::function<void()> release = {});

  explicit operator bool() const { return shared_ != nullptr; }
  std::byte* data() const { return shared_->data; }
  std::int64_t size() const { return shared_->size; }
  Device device() const { return shared_->device; }
  /// Whether these are the immutable bytes of an array made by `freeze`.
  bool is_frozen() const { return shared_->snapshot_id != 0; }

  /// Keeps memory from a device's pool from being reused until `stream` has done its work, and for
  /// the lifetime of any CUDA graph that the stream is capturing. Operators do this for their
  /// operands. Memory from elsewhere is its owner's responsibility.
  void note_use(const Stream& stream) const;
  /// Makes `stream` wait for the current context's stream, and for the streams that were passed to
  /// `note_use`.
  void order_before(const Stream& stream) const;

 private:
  friend class PackedWeights;
  /// What tracks the streams that use the memory. It is null for memory that its owner orders.
  friend std::shared_ptr<DriverMemory>& driver_memory(const Storage& storage) {
    return storage.shared_->pooled;
  }

  struct Shared {
    ~Shared();

    std::byte* data = nullptr;
    std::int64_t size = 0;
    Device device;
    /// Identifies a frozen snapshot, and is 0 for other memory. No id is used twice in a process.
    std::uint64_t snapshot_id = 0;
    std::function<void()> release;
    /// Null unless the bytes are from a device's pool.
    std::shared_ptr<DriverMemory> pooled;
  };

  std::shared_ptr<Shared> shared_;
};

/// A framework's own source of memory. It reports failure by throwing or by an empty Storage.
using Allocator = std::function<Storage(std::int64_t bytes, Device device)>;

}  // namespace opweave

#pragma GCC visibility pop
