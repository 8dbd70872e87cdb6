// Each element is computed from its own index, so that no error builds up. A thread writes four, a
// block's width apart, so that each store of a warp is contiguous.

#include "kernels/cuda/movement/range.hpp"
#include "kernels/cuda/simd/elements.cuh"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda {
namespace {

constexpr int kPerThread = 4;

template <class T>
struct RangeJob {
  Range range;
  T start;
  T step;
  void* out;
};

template <class T>
__global__ void write_range(const __grid_constant__ RangeJob<T> job) {
  // Every element fits in 64 bits, but its distance from the start may have to wrap around.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  std::int64_t i = (block_index() * kPerThread * kBlockSize) + threadIdx.x;
  for (int turn = 0; turn < kPerThread && i < job.range.count; ++turn, i += kBlockSize) {
    const auto value = static_cast<T>(job.start + (static_cast<Wrapping>(i) * job.step));
    store(job.out, job.range.element, i * job.range.stride, value, job.range.accumulate);
  }
}

template <class T>
void launch_range(const RangeJob<T>& job, StreamHandle stream) {
  launch_each(write_range<T>, ceil_div(job.range.count, kPerThread), stream, job);
}

}  // namespace

void launch(const Range& range, double start, double step, void* out, StreamHandle stream) {
  launch_range<double>({range, start, step, out}, stream);
}

void launch(const Range& range, std::int64_t start, std::int64_t step, void* out,
            StreamHandle stream) {
  launch_range<std::int64_t>({range, start, step, out}, stream);
}

}  // namespace opweave::kernels::cuda
