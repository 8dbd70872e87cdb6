#pragma once

#include "opweave/descriptor.hpp"
#include "opweave/stream.hpp"

/// Zeroes memory on the stream's device, in the stream's order.
namespace opweave {

/// Every byte of the descriptor's extent, gaps included.
void zero_extent(const Descriptor& descriptor, void* data, const Stream& stream);

/// The unused end of the last block of a blocked array.
void clear_padding(const Descriptor& descriptor, void* data, const Stream& stream);

}  // namespace opweave
