#pragma once

#include "opweave/storage.hpp"

namespace opweave {

/// Allocates memory for weights and arenas, which live long and are read over and over. They lie
/// side by side on huge pages where the system has those, which saves TLB misses and interrupts
/// prefetching less often.
Storage allocate_on_huge_pages(std::int64_t bytes);

}  // namespace opweave
