#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace opweave {

enum class DeviceType : std::uint8_t {
  cpu,
  cuda,
  symbolic,  ///< Of the arrays that a graph's body is called on, which have no elements.
};

struct Device {
  DeviceType type = DeviceType::cpu;
  int index = 0;

  friend bool operator==(const Device&, const Device&) = default;
};

/// "cpu" or "cuda:1".
std::string to_string(Device device);
/// The reverse, in any letter case. "cuda" is the first GPU.
Device parse_device(std::string_view name);

}  // namespace opweave

#pragma GCC visibility pop
