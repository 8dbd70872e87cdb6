#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace opweave::cuda {

struct DeviceFacts {
  std::string name;
  /// 90 for sm_90.
  int architecture;
  int multiprocessors;
  std::int64_t memory;
};

/// Every GPU. If there is none, the error names the cause.
std::span<const DeviceFacts> devices();
/// Throws for a device that does not exist or is too old for our kernels.
const DeviceFacts& facts_of(int device);

/// The driver's CUDA version, as 13000 for 13.0.
int driver_version();

/// Makes a device the thread's current one, and gives the one that was.
int switch_to(int device);
void switch_back(int device, int previous) noexcept;

/// Makes a device current for as long as this object lives.
class OnDevice {
 public:
  explicit OnDevice(int device) : device_(device), previous_(switch_to(device)) {}
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() { switch_back(device_, previous_); }

 private:
  int device_;
  int previous_;
};

}  // namespace opweave::cuda
