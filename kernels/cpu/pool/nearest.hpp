#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/pool/separable.hpp"

namespace opweave::kernels {

/// A nearest-neighbour resize. It only moves bytes, so it serves every element type.
struct Nearest {
  Separable<ResizeAxis> sampling;
  std::int64_t element_size = 1;
};

std::int64_t workspace_bytes(const Nearest& nearest);
void run(const Nearest& nearest, const std::byte* x, std::byte* y, void* workspace);

}  // namespace opweave::kernels
