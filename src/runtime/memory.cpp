#include "runtime/memory.hpp"

#include <utility>

#include "opweave/extend/text.hpp"

namespace opweave {

Storage Memory::allocate(std::int64_t bytes, Device device) const {
  if (!allocator_ || bytes == 0) return Storage::allocate(bytes, device);
  Storage storage;
  try {
    storage = allocator_(bytes, device);
  } catch (const std::exception& error) {
    fail(ErrorCode::out_of_memory, "the allocator has no ", bytes, " bytes: ", error.what());
  }
  if (!storage) fail(ErrorCode::out_of_memory, "the allocator has no ", bytes, " bytes");
  if (storage.size() < bytes || storage.device() != device ||
      reinterpret_cast<std::uintptr_t>(storage.data()) % kStorageAlignment != 0) {
    fail(ErrorCode::invalid_argument, "the allocator gave ", storage.size(), " bytes on ",
         storage.device(), ", expected ", bytes, " on ", device, " aligned to ", kStorageAlignment);
  }
  return storage;
}

Array Memory::allocate(const Descriptor& descriptor, Device device) const {
  const ByteRange extent = descriptor.extent();
  return {allocate(extent.size(), device), descriptor, -extent.begin};
}

Storage Memory::take_scratch(std::int64_t bytes, Device device) {
  if (scratch_limit_ && bytes > *scratch_limit_) {
    fail(ErrorCode::out_of_memory, "the call needs ", bytes,
         " bytes of scratch memory, expected at most the scratch_limit of ", *scratch_limit_);
  }
  if (scratch_ && scratch_.size() >= bytes && scratch_.device() == device) {
    return std::exchange(scratch_, {});
  }
  trim();
  return allocate(bytes, device);
}

void Memory::give_back(Storage scratch) noexcept {
  if (scratch.size() >= scratch_size()) scratch_ = std::move(scratch);
}

}  // namespace opweave
