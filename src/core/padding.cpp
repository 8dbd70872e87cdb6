#include "core/padding.hpp"

#include <cstddef>
#include <cstring>

#include "core/indices.hpp"

namespace opweave {

void clear_padding(const Descriptor& descriptor, void* data) {
  if (!descriptor.is_padded()) return;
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
