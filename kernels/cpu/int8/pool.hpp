#pragma once

#include <array>

#include "kernels/common/pool_window.hpp"
#include "kernels/cpu/int8/requantize.hpp"

namespace opweave::kernels {

/// A pool of 8-bit values, from and to dense images whose channels are adjacent.
struct BytePool {
  void maxima(const std::uint8_t* x, bool is_signed, std::uint8_t* result) const;
  /// The result has a row for each position.
  void means(const std::uint8_t* x, const QuantizationParams& code, const Rescale& rescale) const;

  std::int64_t images;
  std::array<PoolAxis, 3> axes;
  std::int64_t channels;
  int threads;
};

}  // namespace opweave::kernels
