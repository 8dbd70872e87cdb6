#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "opweave/array.hpp"

namespace opweave {

/// Where a context's results, temporaries and workspace come from.
class Memory {
 public:
  Memory(Allocator allocator, std::optional<std::int64_t> scratch_limit)
      : cpu_allocator_(allocator),
        gpu_allocator_(std::move(allocator)),
        scratch_limit_(scratch_limit) {}

  Storage allocate(std::int64_t bytes, Device device) const;
  /// A new array. Its elements and its padding are uninitialized.
  Array allocate(const Descriptor& descriptor, Device device) const;

  /// For memory that opweave itself may use in other streams than the current one. The allocator
  /// gets it back only in the order of their work.
  Storage allocate_shared(std::int64_t bytes, Device device) const;
  /// The same for what lives long and is read often, such as weights and arenas.
  Storage allocate_lasting(std::int64_t bytes, Device device) const;

  /// The allocator for memory on a GPU, which is empty for the pool. An engine lends its caller's
  /// to the contexts that it compiles under.
  Allocator& gpu_allocator() { return gpu_allocator_; }
  /// An allocator that takes a GPU's memory from here, and the CPU's from the heap. It must not
  /// outlive this object.
  Allocator on_gpus_only() const;

  /// At least `bytes` of scratch memory, which is not handed out again until `give_back`.
  /// A kernel that itself calls an operator therefore gets other memory for that call.
  /// On a device, it is reused only within one stream and one capture, whose order keeps uses
  /// apart.
  Storage take_scratch(std::int64_t bytes, const Stream& stream);
  void give_back(Storage scratch) noexcept;

  std::int64_t scratch_size() const;
  void trim();

 private:
  struct Scratch {
    Device device;
    void* stream = nullptr;
    std::uint64_t capture = 0;
    Storage storage = {};
  };

  Scratch& scratch_on(Device device);

  Allocator cpu_allocator_;
  Allocator gpu_allocator_;
  std::optional<std::int64_t> scratch_limit_;
  Scratch on_cpu_;
  std::vector<Scratch> on_devices_;
};

}  // namespace opweave
