// Any two gradients of a channel may go to the same pixel, so threads divide the channels, never
// the pixels: by image, and within an image by cache lines of 16 lanes. The scatter is scalar.

#include "kernels/cpu/pool/max_pool_backward.hpp"

#include <algorithm>

#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::kernels {
namespace {

constexpr std::int64_t kLanesPerTask = 16;

/// Negative if the index is out of range. Or-ing these needs no 64-bit comparison, so it
/// vectorizes on every instruction set.
std::int64_t margin(std::int64_t index, std::int64_t pixels) {
  return (index + 1) | (pixels - 1 - index);
}

/// Lanes `first` to `last` of one image.
void scatter(const MaxPoolBackward pool, std::int64_t first, std::int64_t last, const float* grad,
             const std::int64_t* indices, float* grad_x) {
  const std::int64_t lanes = pool.lanes;
  if (last - first == lanes) {
    std::fill_n(grad_x, pool.pixels * lanes, 0.0F);
  } else {
    for (std::int64_t pixel = 0; pixel < pool.pixels; ++pixel) {
      std::fill_n(grad_x + (pixel * lanes) + first, last - first, 0.0F);
    }
  }
  for (std::int64_t out = 0; out < pool.outputs; ++out, grad += lanes, indices += lanes) {
    for (std::int64_t lane = first; lane < last; ++lane) {
      if (indices[lane] >= 0) grad_x[(indices[lane] * lanes) + lane] += grad[lane];
    }
  }
}

}  // namespace

std::int64_t workspace_bytes(const MaxPoolBackward& pool) {
  return pool.threads * std::int64_t{sizeof(std::int64_t)};
}

std::optional<std::int64_t> find_bad_index(const MaxPoolBackward& pool, const std::int64_t* indices,
                                           void* workspace) {
  const std::int64_t count = pool.images * pool.outputs * pool.lanes;
  const std::int64_t pixels = pool.pixels;
  auto* const margins = static_cast<std::int64_t*>(workspace);
  std::fill_n(margins, pool.threads, 0);
  parallel_for(count, threads_for(count, pool.threads),
               [=](std::int64_t begin, std::int64_t end, int thread) {
                 std::int64_t all = 0;
                 for (std::int64_t i = begin; i < end; ++i) all |= margin(indices[i], pixels);
                 margins[thread] = all;
               });
  if (*std::min_element(margins, margins + pool.threads) >= 0) return std::nullopt;
  return *std::find_if(indices, indices + count,
                       [=](std::int64_t index) { return margin(index, pixels) < 0; });
}

void run(const MaxPoolBackward& pool, const float* grad, const std::int64_t* indices,
         float* grad_x) {
  const std::int64_t tasks = (pool.lanes + kLanesPerTask - 1) / kLanesPerTask;
  parallel_for(pool.images * tasks, pool.threads, [&](std::int64_t begin, std::int64_t end, int) {
    for (std::int64_t image = begin / tasks; image * tasks < end; ++image) {
      const auto lane_of = [&](std::int64_t task) {
        return std::clamp<std::int64_t>((task - (image * tasks)) * kLanesPerTask, 0, pool.lanes);
      };
      const std::int64_t from = image * pool.outputs * pool.lanes;
      scatter(pool, lane_of(begin), lane_of(end), grad + from, indices + from,
              grad_x + (image * pool.pixels * pool.lanes));
    }
  });
}

}  // namespace opweave::kernels
