#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/common/element.hpp"

/// Rows of any element type and stride, to and from contiguous values of the type that arithmetic
/// is done in. Memory may be misaligned.
namespace opweave::kernels {

/// Strides are in bytes.
using LoadRow = void (*)(const std::byte* from, std::int64_t stride, std::int64_t count,
                         void* values);
using StoreRow = void (*)(const void* values, std::int64_t count, std::byte* to,
                          std::int64_t stride);

LoadRow row_loader(Element element, Domain domain);
/// With `accumulate`, floats are added before rounding, integers wrap around and bools are or-ed.
StoreRow row_storer(Element element, Domain domain, bool accumulate);

/// Convert contiguous rows between float and `half`, which is f16 or bf16.
void widen(Element half, const void* from, std::int64_t count, float* to);
void narrow(Element half, const float* from, std::int64_t count, void* to);

}  // namespace opweave::kernels
