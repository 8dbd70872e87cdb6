#pragma once

#include <cmath>

#include "kernels/common/element.hpp"

namespace opweave::kernels {

/// The least and the greatest of 0 and some values, and the u8 quantization that fits them. Both
/// are NaN if a value is.
struct ValueRange {
  OW_HOST_DEVICE void join(const ValueRange& other) {
    if (other.low < low || std::isnan(other.low)) low = other.low;
    if (other.high > high || std::isnan(other.high)) high = other.high;
  }

  OW_HOST_DEVICE float scale() const { return high == low ? 1 : (high - low) / 255; }
  OW_HOST_DEVICE std::uint8_t zero_point() const {
    return convert<std::uint8_t>(std::nearbyint(-low / scale()));
  }

  float low = 0;
  float high = 0;
};

}  // namespace opweave::kernels
