#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "opweave/dtype.hpp"

namespace opweave {

/// Whether two names differ at most in the case of their letters.
bool is_same_name(std::string_view a, std::string_view b);

/// The position of `name` in `names`, ignoring letter case.
std::optional<std::size_t> find_name(std::span<const std::string_view> names,
                                     std::string_view name);

/// Like `parse_dtype`, but gives nothing for an unknown name instead of throwing.
std::optional<DType> find_dtype(std::string_view name);

bool is_utf8(std::string_view text);

}  // namespace opweave
