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

}  // namespace opweave::emulation
