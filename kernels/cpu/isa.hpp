#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace opweave::kernels {

/// Caps on the instruction set, from the lowest.
enum class IsaCap : std::uint8_t { baseline, avx2, none };

/// Call this before any kernel is chosen.
void cap_isa(IsaCap cap);

/// The instruction set that our kernels use, in Highway's spelling.
std::string_view isa_name();
std::string highway_version();

}  // namespace opweave::kernels
