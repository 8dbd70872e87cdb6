#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

namespace opweave {

/// The position of `name` in `names`, which are lower case, whatever its own letter case.
std::optional<std::size_t> find_name(std::span<const std::string_view> names,
                                     std::string_view name);

}  // namespace opweave
