// Local response normalization. The data is seen as rows, one for each channel of each image. A
// block takes a tile of [rows][width] elements, which is up to a warp wide for row-major data, and
// one long column for channels-last. Windows are summed in shared memory, so the rows at both ends
// of a tile are only a margin (a halo) for the rows between them.

#include "kernels/cuda/norm/lrn.hpp"

#include <algorithm>

#include "kernels/cuda/norm/chunks.cuh"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda::norms {
namespace {

constexpr int kHeld = 8;
constexpr int kTileSize = kHeld * kBlockSize;
static_assert(4 * Lrn::kMostReach <= kTileSize, "margins take at most half of a tile");

struct LrnJob {
  Lrn lrn;
  Source x;
  Source grad;
  Destination result;
  /// The width is 2 to this power.
  int width_bits;
  /// The number of rows in the leading margin, and the number between the margins.
  int margin;
  int rows;
  Divisor tiles_across;
};

/// An element of a tile.
struct Cell {
  /// Its place in memory, or -1 outside the data.
  std::int64_t offset;
  /// How many channels of its image lie on either side of it, up to the longest reach of a window.
  int below;
  int above;
};

/// `base ^ -beta`.
__device__ float inverse_power(float base, float beta) {
  if (beta != 0.75F) return std::pow(base, -beta);
  const float root = rsqrtf(base);
  return root * std::sqrt(root);
}

/// The sum from `before` rows before element `i` to `after` rows after it, within the tile.
__device__ float window_sum(const float* tile, int i, int width_bits, int before, int after) {
  const int first = i - (std::min(before, i >> width_bits) << width_bits);
  const int last = std::min(i + (after << width_bits), kTileSize - 1);
  float sum = 0;
  for (int j = first; j <= last; j += 1 << width_bits) sum += tile[j];
  return sum;
}

template <bool kBackward>
__global__ void __launch_bounds__(kBlockSize) normalize_tiles(const __grid_constant__ LrnJob job) {
  __shared__ float squares[kTileSize];
  __shared__ float ratios[kBackward ? kTileSize : 1];
  const Lrn& lrn = job.lrn;
  const int bits = job.width_bits;
  const auto index_of = [](int k) { return (k * kBlockSize) + static_cast<int>(threadIdx.x); };
  std::int64_t tile = block_index();
  const std::int64_t column = (job.tiles_across.split(tile) << bits) + (index_of(0) % (1 << bits));

  Cell cells[kHeld];
  Fetched<1> xs[kHeld];
  Fetched<1> grads[kHeld];
#pragma unroll
  for (int k = 0; k < kHeld; ++k) {
    const std::int64_t row = (tile * job.rows) - job.margin + (index_of(k) >> bits);
    cells[k] = {-1, 0, 0};
    if (row < 0 || row >= lrn.images * lrn.channels.value() || column >= lrn.inner) continue;
    const auto within_reach = [](std::int64_t count) {
      return static_cast<int>(count < Lrn::kMostReach ? count : Lrn::kMostReach);
    };
    std::int64_t image = row;
    const std::int64_t channel = lrn.channels.split(image);
    cells[k] = {(row * lrn.inner) + column, within_reach(channel),
                within_reach(lrn.channels.value() - 1 - channel)};
    xs[k].start(job.x, cells[k].offset);
    if (kBackward) grads[k].start(job.grad, cells[k].offset);
  }
  float x[kHeld];
#pragma unroll
  for (int k = 0; k < kHeld; ++k) {
    x[k] = xs[k].get(job.x)[0];
    squares[index_of(k)] = x[k] * x[k];
  }
  __syncthreads();

  const auto sum_around = [&](const float* values, int k, int before, int after) {
    return window_sum(values, index_of(k), bits, std::min(before, cells[k].below),
                      std::min(after, cells[k].above));
  };
  float results[kHeld];
#pragma unroll
  for (int k = 0; k < kHeld; ++k) {
    const float base = lrn.k + (lrn.weight * sum_around(squares, k, lrn.before, lrn.after));
    results[k] = (kBackward ? grads[k].get(job.grad)[0] : x[k]) * inverse_power(base, lrn.beta);
    if constexpr (kBackward) ratios[index_of(k)] = results[k] * x[k] / base;
  }
  if (kBackward) __syncthreads();

#pragma unroll
  for (int k = 0; k < kHeld; ++k) {
    const int row = (index_of(k) >> bits) - job.margin;
    if (cells[k].offset < 0 || row < 0 || row >= job.rows) continue;
    // The contribution of the channels whose windows contain this one.
    if (kBackward)
      results[k] -= 2 * lrn.weight * lrn.beta * x[k] * sum_around(ratios, k, lrn.after, lrn.before);
    write(job.result, cells[k].offset, results[k]);
  }
}

}  // namespace

void run(const Lrn& lrn, const Source& x, const Source& grad, const Destination& result,
         StreamHandle stream) {
  const bool backward = grad.data != nullptr;
  const int reach = lrn.before + lrn.after;
  const int margins = backward ? 2 * reach : reach;
  int bits = 0;
  while ((1 << bits) < std::min<std::int64_t>(lrn.inner, kWarpSize) &&
         (kTileSize >> (bits + 1)) >= 2 * margins)
    ++bits;
  const int rows = (kTileSize >> bits) - margins;
  const std::int64_t across = ceil_div(lrn.inner, 1 << bits);
  launch(backward ? normalize_tiles<true> : normalize_tiles<false>,
         across * ceil_div(lrn.images * lrn.channels.value(), rows), kBlockSize, stream,
         LrnJob{lrn, x, grad, result, bits, backward ? reach : lrn.before, rows, across});
}

}  // namespace opweave::kernels::cuda::norms
