#pragma once

#include <functional>

namespace opweave::testing {

/// The heap allocations that our code makes on this thread while `body` runs. The one numbered
/// `failing`, from 0, throws std::bad_alloc.
int count_allocations(const std::function<void()>& body, int failing = -1);

}  // namespace opweave::testing
