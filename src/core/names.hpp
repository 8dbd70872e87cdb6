#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

namespace opweave {

/// Whether two names differ at most in the case of their letters.
bool is_same_name(std::string_view a, std::string_view b);

/// The position of the same name in `names`.
std::optional<std::size_t> find_name(std::span<const std::string_view> names,
                                     std::string_view name);

}  // namespace opweave
