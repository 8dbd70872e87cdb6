#include "runtime/memory.hpp"

#include <algorithm>
#include <utility>

#include "core/driver.hpp"
#include "core/system/huge_pages.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {

Storage Memory::allocate(std::int64_t bytes, Device device) const {
  const Allocator& allocator = device.type == DeviceType::cpu ? cpu_allocator_ : gpu_allocator_;
  if (!allocator || bytes == 0) return Storage::allocate(bytes, device);
  Storage storage;
  try {
    storage = allocator(bytes, device);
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

Storage Memory::allocate_shared(std::int64_t bytes, Device device) const {
  Storage given = allocate(bytes, device);
  if (device.type == DeviceType::cpu || bytes == 0 || driver_memory(given)) return given;
  Storage storage = Storage::borrow(given.data(), given.size(), device);
  driver_memory(storage) =
      driver_of(device).adopt(std::move(given), *driver_of(current_stream(device)));
  return storage;
}

Storage Memory::allocate_lasting(std::int64_t bytes, Device device) const {
  return cpu_allocator_ || device != Device{} ? allocate_shared(bytes, device)
                                              : allocate_on_huge_pages(bytes);
}

Allocator Memory::on_gpus_only() const {
  return [this](std::int64_t bytes, Device device) {
    return device.type == DeviceType::cpu ? Storage::allocate(bytes) : allocate(bytes, device);
  };
}

Memory::Scratch& Memory::scratch_on(Device device) {
  if (device.type == DeviceType::cpu) return on_cpu_;
  const auto found = std::ranges::find(on_devices_, device, &Scratch::device);
  return found != on_devices_.end() ? *found : on_devices_.emplace_back(device);
}

Storage Memory::take_scratch(std::int64_t bytes, const Stream& stream) {
  if (scratch_limit_ && bytes > *scratch_limit_) {
    fail(ErrorCode::out_of_memory, "the call needs ", bytes,
         " bytes of scratch memory, expected at most the scratch_limit of ", *scratch_limit_);
  }
  DriverStream* const driver = driver_of(stream);
  Scratch& held = driver == nullptr ? on_cpu_ : scratch_on(driver->device);
  if (driver != nullptr) {
    const std::uint64_t capture = driver->capture_id();
    if (held.stream != driver->handle || held.capture != capture)
      held = {driver->device, driver->handle, capture};
  }
  if (held.storage && held.storage.size() >= bytes) return std::exchange(held.storage, {});
  held.storage = {};
  Storage storage = allocate(bytes, held.device);
  if (held.capture != 0) driver->keep_for_graph(std::make_shared<Storage>(storage));
  return storage;
}

void Memory::give_back(Storage scratch) noexcept {
  Storage& held = scratch_on(scratch.device()).storage;
  if (!held || scratch.size() >= held.size()) held = std::move(scratch);
}

std::int64_t Memory::scratch_size() const {
  std::int64_t bytes = on_cpu_.storage ? on_cpu_.storage.size() : 0;
  for (const Scratch& held : on_devices_) bytes += held.storage ? held.storage.size() : 0;
  return bytes;
}

void Memory::trim() {
  on_cpu_.storage = {};
  for (Scratch& held : on_devices_) held.storage = {};
}

}  // namespace opweave
