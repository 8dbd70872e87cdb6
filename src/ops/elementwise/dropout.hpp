#pragma once

#include <string_view>

namespace opweave {

/// Checks a run-time option on every call, so it allocates only to fail.
void expect_probability(std::string_view op, std::string_view name, double value);

}  // namespace opweave
