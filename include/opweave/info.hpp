#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace opweave {

std::string_view version();

struct BackendInfo {
  std::string name;
  /// Why the backend cannot be used. Empty if it can.
  std::string why_absent;
  /// Its devices, instruction sets and libraries' versions, each with a name.
  std::vector<std::pair<std::string, std::string>> facts = {};
};

std::vector<BackendInfo> backends();

}  // namespace opweave

#pragma GCC visibility pop
