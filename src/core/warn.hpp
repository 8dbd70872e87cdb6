#pragma once

#include <string>

namespace opweave {

/// Hands a message to the warning handler.
void warn(const std::string& message) noexcept;

}  // namespace opweave
