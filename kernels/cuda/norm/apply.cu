// The last of a norm's three steps (see norm.cu): normalizes each element by its set's Terms, and
// applies the scale, the bias and the epilogue, or computes the element's gradient. With given
// statistics, the steps before it are not needed for this. Threads divide the data as in walk.cuh.
// Blocks go in reverse order, to start with the data that the first step left in the cache.

#include "kernels/cuda/norm/epilogue.cuh"
#include "kernels/cuda/norm/walk.cuh"

namespace opweave::kernels::cuda::norms {
namespace {

/// All that one line needs, if the parameters are by channel.
struct Coefficients {
  Terms terms;
  float scale;
  float bias;
};

template <bool kBackward>
__device__ Coefficients coefficients_of(const Job& job, std::int64_t line) {
  Coefficients found{job.terms_of(job.norm.set_of(line)), 0, 0};
  if (job.norm.parameters_by_position) return found;
  const std::int64_t channel = job.norm.channel_of(line);
  found.scale = read(job.in.scale, channel, 1);
  if (!kBackward) found.bias = read(job.in.bias, channel);
  return found;
}

/// Many threads of a block have the same lines, so the block finds each line's coefficients once.
template <bool kBackward, int kWidth>
__device__ void find_coefficients(const WalkJob& job, const Walker<kWidth, true>& walker,
                                  Coefficients (&own)[kWidth]) {
  // The odd pitch keeps the lanes' reads in different banks.
  __shared__ Coefficients of_tile[kWidth][Walk::kMostLanes + 1];
  const std::int64_t inner = job.norm.inner.value();
  for (int i = static_cast<int>(threadIdx.x); i < job.walk.lanes * kWidth; i += job.walk.threads) {
    if (walker.tile_start + i < inner) {
      of_tile[i % kWidth][i / kWidth] =
          coefficients_of<kBackward>(job, (walker.slab * inner) + walker.tile_start + i);
    }
  }
  __syncthreads();
  if (!walker.has_steps()) return;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) own[i] = of_tile[i][walker.column_in_tile() / kWidth];
}

template <bool kBackward, int kWidth>
__device__ void find_coefficients(const WalkJob& job, const Walker<kWidth, false>& walker,
                                  Coefficients (&own)[1]) {
  if (walker.has_steps()) own[0] = coefficients_of<kBackward>(job, walker.line());
}

template <int kWidth, bool kAcross, bool kBackward, bool kFused, Known kKnown>
__global__ void __launch_bounds__(kBlockSize, 2)
    apply_to_strips(const __grid_constant__ WalkJob job) {
  constexpr int kLines = Walker<kWidth, kAcross>::kLines;
  const Norm& norm = job.norm;
  Walker<kWidth, kAcross> walker(job, job.walk.blocks - 1 - block_index());
  walker.reads_x = !kBackward || !norm.is_given();
  auto batch = walker.template start<kKnown, kBackward || kFused>();
  Coefficients lines[kLines] = {};
  find_coefficients<kBackward>(job, walker, lines);

  Chunk<kWidth> scale;
  Chunk<kWidth> bias;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    scale[i] = lines[i % kLines].scale;
    bias[i] = lines[i % kLines].bias;
  }
  walker.for_each_step(
      batch, [&](std::int64_t step, const Chunk<kWidth>& x, const Chunk<kWidth>& second) {
        if (kKnown == Known::nothing && norm.parameters_by_position) {
          scale = walker.at_step(job.in.scale, step, 1);
          if (!kBackward) bias = walker.at_step(job.in.bias, step, 0);
        }
        Chunk<kWidth> result;
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          const Terms& own = lines[i % kLines].terms;
          if constexpr (kBackward) {
            const float scaled_grad = scaled(second[i], scale[i]);
            result[i] = walker.reads_x ? own.gradient(x[i], scaled_grad) : scaled_grad * own.rstd;
          } else {
            result[i] = (own.normal(x[i]) * scale[i]) + bias[i];
          }
        }
        if constexpr (kFused) result = finished(job, result, second);
        write<kKnown>(job.out.result, walker.offset_of(step), result);
      });
}

}  // namespace

void apply_terms(const Job& job, StreamHandle stream) {
  launch_walk(job, stream,
              [&]<int kWidth, bool kAcross, bool kBackward, Known kKnown>(
                  Form<kWidth, kAcross, kBackward, kKnown>) {
                return job.is_fused()
                           ? &apply_to_strips<kWidth, kAcross, kBackward, !kBackward, kKnown>
                           : &apply_to_strips<kWidth, kAcross, kBackward, false, kKnown>;
              });
}

}  // namespace opweave::kernels::cuda::norms
