#pragma once

#include <cstdint>

#include "kernels/common/element.hpp"

/// Contiguous f16 or bf16 values to floats and back. Narrowing rounds to the nearest even.
namespace opweave::kernels {

void widen(Element half, const void* from, std::int64_t count, float* to);
void narrow(Element half, const float* from, std::int64_t count, void* to);

}  // namespace opweave::kernels
