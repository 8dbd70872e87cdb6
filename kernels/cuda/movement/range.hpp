#pragma once

#include "kernels/cuda/threads/launch.hpp"

namespace opweave::kernels::cuda {

struct Range {
  Element element;
  bool accumulate;
  std::int64_t count;
  std::int64_t stride;  ///< In elements.
};

/// Element `i` is `start + i * step`.
void launch(const Range& range, double start, double step, void* out, StreamHandle stream);
void launch(const Range& range, std::int64_t start, std::int64_t step, void* out,
            StreamHandle stream);

}  // namespace opweave::kernels::cuda
