#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace opweave::cpu {

/// Faults in the pages of new memory, on several threads. It is only a hint: it does nothing for a
/// few pages, or where the system cannot.
void map_pages(std::byte* data, std::int64_t bytes, int threads);

/// See `opweave::parallel_for_bytes`.
void parallel_for_bytes(std::int64_t bytes, int threads,
                        const std::function<void(std::int64_t begin, std::int64_t end)>& work);

}  // namespace opweave::cpu
