#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "core/names.hpp"

/// The entries of a policy's `only` and `deny`.
namespace opweave {

/// Whether an entry names this kernel as a whole, or its family.
inline bool lists_kernel(const std::vector<std::string>& entries, std::string_view kernel) {
  return std::ranges::any_of(entries, [&](const std::string& entry) {
    const bool ends_a_part = entry.size() == kernel.size() ||
                             (entry.size() < kernel.size() && kernel[entry.size()] == '.');
    return ends_a_part && is_same_name(kernel.substr(0, entry.size()), entry);
  });
}

/// Whether an entry names a single variant of this kernel.
inline bool lists_a_variant(const std::vector<std::string>& entries, std::string_view kernel) {
  return std::ranges::any_of(entries, [&](std::string_view entry) {
    const std::size_t slash = entry.find('/');
    return slash != std::string_view::npos && is_same_name(entry.substr(0, slash), kernel);
  });
}

}  // namespace opweave
