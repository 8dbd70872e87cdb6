#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/threads/launch.hpp"

/// The parameters of a kernel that NVRTC compiled from a tape. Both compilers read this file.
namespace opweave::kernels::cuda {

inline constexpr int kMaxProgramLoops = 13;
inline constexpr int kMaxProgramScalars = 72;

struct ProgramOperand {
  std::byte* data;
  /// In bytes, with the innermost loop's first.
  std::int64_t strides[kMaxProgramLoops];
};

/// The operands come last, so the job of a kernel with few is the start of a job with more.
template <int kOperands>
struct ProgramJob {
  std::int64_t count;
  int depth;
  Divisor sizes[kMaxProgramLoops];
  double scalars[kMaxProgramScalars];
  ProgramOperand operands[kOperands];
};

/// The alignment that a thread needs to access `width` adjacent elements as vectors.
OW_HOST_DEVICE constexpr std::int64_t vector_alignment(Element element, int width) {
  const std::int64_t bytes = size_of(element) * width;
  return bytes < 16 ? bytes : 16;
}

}  // namespace opweave::kernels::cuda
