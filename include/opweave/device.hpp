#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace opweave {

enum class DeviceType : std::uint8_t {
  cpu,
  cuda,
  symbolic,  ///< The device of the arrays that a graph's body is traced on. They hold no data.
};

struct Device {
  DeviceType type = DeviceType::cpu;
  int index = 0;

  friend bool operator==(const Device&, const Device&) = default;
};

/// "cpu" or "cuda:1".
std::string to_string(Device device);
/// Parses a device's name, in any letter case. "cuda" is the first GPU.
Device parse_device(std::string_view name);

}  // namespace opweave

#pragma GCC visibility pop
