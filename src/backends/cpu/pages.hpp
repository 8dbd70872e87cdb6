#pragma once

#include <cstddef>
#include <cstdint>

namespace opweave::cpu {

/// Only a hint: it does nothing for a few pages, or where the system cannot.
void map_pages(std::byte* data, std::int64_t bytes, int threads);

}  // namespace opweave::cpu
