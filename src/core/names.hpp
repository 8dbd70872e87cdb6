#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "opweave/dtype.hpp"

namespace opweave {

/// Whether two names differ at most in the case of their letters.
bool is_same_name(std::string_view a, std::string_view b);

/// The position of the same name in `names`.
std::optional<std::size_t> find_name(std::span<const std::string_view> names,
                                     std::string_view name);

/// As `parse_dtype`.
std::optional<DType> find_dtype(std::string_view name);

bool is_utf8(std::string_view text);

}  // namespace opweave
