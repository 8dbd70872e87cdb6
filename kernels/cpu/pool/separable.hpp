#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "kernels/common/pool_window.hpp"
#include "kernels/common/resize_taps.hpp"

/// Pools and weighted sums whose window is the product of a window on each spatial axis.
namespace opweave::kernels {

/// Work on dense [images][depth][height][width][lanes] arrays. Row-major data has one lane,
/// channels-last data has a lane for each channel, and blocked data one for each place in a block.
template <class Axis>
struct Separable {
  std::int64_t images = 1;
  std::array<Axis, 3> axes = {};
  std::int64_t lanes = 1;
  int threads = 1;
};

/// Indices are found in 32 bits, so `max_with_indices` takes images of fewer than 2^31 pixels.
enum class PoolKind : std::uint8_t { average, max, max_with_indices };

struct Pool {
  PoolKind kind = PoolKind::max;
  Separable<PoolAxis> windows;
};

std::int64_t workspace_bytes(const Pool& pool);
/// With indices, `y` may be null.
void run(const Pool& pool, const float* x, float* y, std::int64_t* indices, void* workspace);

/// The taps of one output position, in a list that other positions may share.
struct TapRange {
  std::int64_t first;
  std::int64_t count;
};

/// A sparse matrix from `input` positions to `output` ones. Its table is written anew by each run,
/// which is cheap beside the sums and keeps cached plans small whatever their sizes.
struct WeightedAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t taps = 1;
  /// Writes `output` ranges and `taps` taps.
  std::function<void(TapRange*, WeightedTap*)> fill = [](TapRange* ranges, WeightedTap* list) {
    *ranges = {0, 1};
    *list = {0, 1};
  };
};

WeightedAxis resize_weights(const ResizeAxis& axis);
/// The transposed matrices, which take the gradient of a result to that of its input.
WeightedAxis backward_weights(const ResizeAxis& axis);
WeightedAxis backward_weights(const PoolAxis& average);

using WeightedSum = Separable<WeightedAxis>;

std::int64_t workspace_bytes(const WeightedSum& sum);
void run(const WeightedSum& sum, const float* x, float* y, void* workspace);

}  // namespace opweave::kernels
