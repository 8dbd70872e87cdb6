#include "core/layout/zeroing.hpp"

#include <cstddef>
#include <cstring>

#include "core/driver.hpp"
#include "core/layout/indices.hpp"

namespace opweave {

[[gnu::hot]] void zero_extent(const Descriptor& descriptor, void* data, const Stream& stream) {
  const ByteRange extent = descriptor.extent();
  if (extent.size() == 0) return;
  std::byte* const first = static_cast<std::byte*>(data) + extent.begin;
  if (driver_of(stream) != nullptr) return driver_of(stream)->zero(first, extent.size());
  std::memset(first, 0, extent.size());
}

void clear_padding(const Descriptor& descriptor, void* data, const Stream& stream) {
  if (!descriptor.is_padded()) return;
  if (driver_of(stream) != nullptr) return driver_of(stream)->clear_padding(descriptor, data);
  const auto [axis, block] = descriptor.block();
  const std::int64_t item = size_of(descriptor.dtype());
  const std::int64_t length = descriptor.shape()[axis];
  Shape others = descriptor.shape();
  others[axis] = 1;
  for_each_index(others, [&](Dims index) {
    index[axis] = length;
    std::memset(static_cast<std::byte*>(data) + (descriptor.offset_of(index) * item), 0,
                (block - (length % block)) * item);
  });
}

}  // namespace opweave
