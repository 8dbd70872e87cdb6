#pragma once

#include "opweave/storage.hpp"

namespace opweave {

/// For weights and arenas, which live long and are read over and over. They lie side by side on
/// huge pages where the system has those, which spares the TLB and lets prefetching run on.
Storage allocate_on_huge_pages(std::int64_t bytes);

}  // namespace opweave
