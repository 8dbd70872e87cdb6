#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "core/names.hpp"

namespace opweave {

/// The variable's value, or nothing if it is unset or empty.
inline std::optional<std::string> environment(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr || *value == '\0' ? std::nullopt : std::optional<std::string>(value);
}

/// Parses 1, true, yes or on and their opposites, in any letter case. Gives nothing for other text.
inline std::optional<bool> parse_flag(std::string_view value) {
  static constexpr std::string_view kNames[] = {"0",  "1",   "false", "true",
                                                "no", "yes", "off",   "on"};
  const auto index = find_name(kNames, value);
  return index ? std::optional(*index % 2 == 1) : std::nullopt;
}

}  // namespace opweave
