#pragma once

#include <functional>
#include <string>

#pragma GCC visibility push(default)

namespace opweave {

/// Receives warnings, such as one about a damaged cache entry, on the thread that caused them.
using WarningHandler = std::function<void(const std::string& message)>;

/// An empty handler restores the default, which writes to standard error.
void set_warning_handler(WarningHandler handler);

}  // namespace opweave

#pragma GCC visibility pop
