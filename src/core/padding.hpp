#pragma once

#include "opweave/descriptor.hpp"

namespace opweave {

/// Zeroes the unused end of the last block of a blocked array in host memory.
void clear_padding(const Descriptor& descriptor, void* data);

}  // namespace opweave
