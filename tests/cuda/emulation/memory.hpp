#pragma once

namespace opweave::emulation {

/// Device memory can be read and written only while one of these lives.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

bool is_device_memory(const void* pointer);
/// Whether a device can reach this device memory without going through the host.
bool is_mapped_for(const void* pointer, int device);
/// Shrinks each pool to its release threshold, as a synchronization does.
void release_spare_memory();

}  // namespace opweave::emulation
