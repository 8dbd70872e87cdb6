#pragma once

#include <array>
#include <cstdint>

namespace opweave::kernels {

struct PoolAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t padding = 0;
  std::int64_t padding_end = 0;
};

/// Pooling of dense [images][depth][height][width][lanes] arrays. Row-major data has one lane,
/// channels-last data has a lane for each channel, and blocked data one for each place in a block.
struct Pool {
  enum class Kind : std::uint8_t { max, average_with_padding, average };

  Kind kind = Kind::max;
  std::int64_t images = 1;
  std::array<PoolAxis, 3> axes = {};
  std::int64_t lanes = 1;
  int threads = 1;
};

std::int64_t workspace_bytes(const Pool& pool);
void run(const Pool& pool, const float* x, float* y, void* workspace);

}  // namespace opweave::kernels
