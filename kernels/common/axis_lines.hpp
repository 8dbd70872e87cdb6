#pragma once

#include <cstdint>

namespace opweave::kernels {

/// A dense [outer][length][inner] array, seen as outer * inner lines along its middle axis.
struct AxisLines {
  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
};

}  // namespace opweave::kernels
