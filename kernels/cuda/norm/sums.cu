// The first of a norm's three steps (see norm.cu): the Sums of each strip of each line, with the
// data divided as in walk.cuh. A thread sums its few elements in f32, and the threads' sums are
// added in f64. In the forward pass, a thread's pivot is the mean of its own first elements, so
// that no single outlier can make its sums cancel.

#include "kernels/cuda/norm/walk.cuh"

namespace opweave::kernels::cuda::norms {
namespace {

/// One thread's sums for one line in the forward pass. `about` converts them to another pivot.
struct alignas(16) ForwardTally {
  __device__ void add(float x, float /*grad*/) {
    deviations += x - pivot;
    squares.add(x - pivot);
  }

  __device__ Sums<double> about(float new_pivot, int count) const {
    if (pivot == new_pivot) return {deviations, squares.total(), 0};
    const double gap = double{pivot} - new_pivot;
    const double moved = deviations + (count * gap);
    return {moved, squares.total() + (gap * (deviations + moved)), 0};
  }

  float pivot;
  float deviations;
  Squares squares;
};

/// The same for the backward pass, where every thread uses the set's pivot from the start.
struct alignas(16) BackwardTally {
  __device__ void add(float x, float grad) { sums.add(x - pivot, grad); }

  __device__ Sums<double> about(float /*pivot*/, int /*count*/) const {
    return {sums.deviations, sums.products, sums.grads};
  }

  float pivot;
  Sums<float> sums;
};

template <int kWidth, class Tally>
__device__ void combine_along(const WalkJob& job, const Walker<kWidth, false>& walker,
                              const Tally (&tallies)[1], int count) {
  Sums<double> sums = {};
  if (count > 0) sums = tallies[0].about(job.pivot_of(job.norm.set_of(walker.slab)), count);
  sums = combine_in_warp(sums, Plus{}, job.walk.depth);
  if (walker.slab < job.norm.slabs && threadIdx.x % job.walk.depth == 0)
    job.sums[(walker.slab * job.strips) + walker.strip] = sums;
}

template <int kWidth, class Tally>
__device__ void combine_across(const WalkJob& job, const Walker<kWidth, true>& walker,
                               const Tally (&tallies)[kWidth], int count) {
  __shared__ Tally all[kWidth][kBlockSize];
  __shared__ int counts[kBlockSize];
#pragma unroll
  for (int i = 0; i < kWidth; ++i) all[i][threadIdx.x] = tallies[i];
  counts[threadIdx.x] = count;
  __syncthreads();

  // Up to four adjacent threads share the tallies of one line.
  const Walk& walk = job.walk;
  const int items = walk.lanes * kWidth;
  const int sharing = walk.threads >= 4 * items ? 4 : walk.threads >= 2 * items ? 2 : 1;
  const int part = static_cast<int>(threadIdx.x) % sharing;
  for (int first = 0; first < items; first += walk.threads / sharing) {
    const int item = first + (static_cast<int>(threadIdx.x) / sharing);
    const int lane = item % walk.lanes;
    const int i = item / walk.lanes;
    const std::int64_t column = walker.tile_start + (std::int64_t{lane} * kWidth) + i;
    const bool exists = item < items && column < job.norm.inner.value();
    const std::int64_t line = (walker.slab * job.norm.inner.value()) + column;
    Sums<double> sums = {};
    if (exists) {
      const float pivot = job.pivot_of(job.norm.set_of(line));
#pragma unroll 4
      for (int thread = lane + (part * walk.lanes); thread < walk.lanes * walk.depth;
           thread += sharing * walk.lanes)
        sums = sums + all[i][thread].about(pivot, counts[thread]);
    }
    sums = combine_in_warp(sums, Plus{}, sharing);
    if (exists && part == 0) job.sums[(line * job.strips) + walker.strip] = sums;
  }
}

template <int kWidth, bool kAcross, bool kBackward, Known kKnown>
__global__ void __launch_bounds__(kBlockSize, kAcross || kBackward ? 2 : 3)
    sum_strips(const __grid_constant__ WalkJob job) {
  constexpr int kLines = Walker<kWidth, kAcross>::kLines;
  const Norm& norm = job.norm;
  const Walker<kWidth, kAcross> walker(job, block_index());
  auto batch = walker.template start<kKnown, kBackward>();
  std::conditional_t<kBackward, BackwardTally, ForwardTally> tallies[kLines] = {};
  if (kBackward && walker.has_steps()) {
#pragma unroll
    for (int i = 0; i < kLines; ++i)
      tallies[i].pivot = read(job.in.mean, norm.set_of(walker.line() + i));
  } else if (walker.has_steps() && norm.is_centered()) {
    int samples = 0;
    walker.preview(batch, [&](const Chunk<kWidth>& x) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) tallies[i % kLines].pivot += x[i];
      samples += kWidth / kLines;
    });
    const float share = 1 / static_cast<float>(samples);
#pragma unroll
    for (auto& tally : tallies) tally.pivot = std::isfinite(tally.pivot) ? tally.pivot * share : 0;
  }
  int count = 0;
  walker.for_each_step(batch, [&](std::int64_t step, const Chunk<kWidth>& x, Chunk<kWidth> grad) {
    if (kBackward && kKnown == Known::nothing && norm.parameters_by_position) {
      const Chunk<kWidth> scale = walker.at_step(job.in.scale, step, 1);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) grad[i] = scaled(grad[i], scale[i]);
    }
#pragma unroll
    for (int i = 0; i < kWidth; ++i) tallies[i % kLines].add(x[i], grad[i]);
    count += kWidth / kLines;
  });
  if constexpr (kAcross) {
    combine_across(job, walker, tallies, count);
  } else {
    combine_along(job, walker, tallies, count);
  }
}

}  // namespace

void sum_lines(const Job& job, StreamHandle stream) {
  launch_walk(job, stream,
              []<int kWidth, bool kAcross, bool kBackward, Known kKnown>(
                  Form<kWidth, kAcross, kBackward, kKnown>) {
                return &sum_strips<kWidth, kAcross, kBackward, kKnown>;
              });
}

}  // namespace opweave::kernels::cuda::norms
