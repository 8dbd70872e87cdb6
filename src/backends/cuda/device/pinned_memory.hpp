#pragma once

#include "core/driver.hpp"

/// Page-locked host memory, which every GPU can read and write at the same address.
///
/// Giving it back to the driver waits for the whole device, which would spoil any thread's stream
/// capture. So freed blocks are kept, and are used again once the streams that used them are done.
namespace opweave::cuda {

std::shared_ptr<DriverMemory> allocate_pinned(std::int64_t bytes);

/// Gives the kept blocks back to the driver, and waits for the device if there are any.
void trim_pinned();

}  // namespace opweave::cuda
