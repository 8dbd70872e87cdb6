// The last of a norm's three steps (see norm.cu): normalizes each element by its set's Terms, and
// applies the scale, the bias and the epilogue, or computes the element's gradient. With given
// statistics, the steps before it are not needed for this. Threads divide the data as in walk.cuh.
// Blocks go in reverse order, to start with the data that the first step left in the cache.

#include "kernels/cuda/norm/epilogue.cuh"
#include "kernels/cuda/norm/walk.cuh"

namespace opweave::kernels::cuda::norms {
namespace {

template <int kWidth, bool kAcross, bool kBackward, bool kFused>
__global__ void __launch_bounds__(kBlockSize, 2)
    apply_to_strips(const __grid_constant__ WalkJob job) {
  constexpr int kLines = Walker<kWidth, kAcross>::kLines;
  const Norm& norm = job.norm;
  const Walker<kWidth, kAcross> walker(job, job.walk.blocks - 1 - block_index());
  if (!walker.has_steps()) return;

  Terms terms[kLines];
#pragma unroll
  for (int i = 0; i < kLines; ++i) terms[i] = job.terms_of(norm.set_of(walker.line() + i));
  Chunk<kWidth> scale = {};
  Chunk<kWidth> bias = {};
  if (!norm.parameters_by_position) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const std::int64_t channel = norm.channel_of(walker.line() + (i % kLines));
      scale[i] = i < kLines ? read(job.in.scale, channel, 1) : scale[0];
      if (!kBackward) bias[i] = i < kLines ? read(job.in.bias, channel) : bias[0];
    }
  }

  const bool reads_x = !kBackward || !norm.is_given();
  walker.template for_each_step<kBackward || kFused>(
      reads_x, [](const Chunk<kWidth>&) {},
      [&](std::int64_t step, const Chunk<kWidth>& x, const Chunk<kWidth>& second) {
        if (norm.parameters_by_position) {
          scale = walker.at_step(job.in.scale, step, 1);
          if (!kBackward) bias = walker.at_step(job.in.bias, step, 0);
        }
        Chunk<kWidth> result;
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          const Terms& own = terms[i % kLines];
          if constexpr (kBackward) {
            const float scaled_grad = scaled(second[i], scale[i]);
            result[i] = reads_x ? own.gradient(x[i], scaled_grad) : scaled_grad * own.rstd;
          } else {
            result[i] = (own.normal(x[i]) * scale[i]) + bias[i];
          }
        }
        if constexpr (kFused) result = finished(job, result, second);
        write(job.out.result, walker.offset_of(step), result);
      });
}

}  // namespace

void apply_terms(const Job& job, StreamHandle stream) {
  launch_walk(job, stream,
              [&]<int kWidth, bool kAcross, bool kBackward>(Form<kWidth, kAcross, kBackward>) {
                return job.is_fused() ? &apply_to_strips<kWidth, kAcross, kBackward, !kBackward>
                                      : &apply_to_strips<kWidth, kAcross, kBackward, false>;
              });
}

}  // namespace opweave::kernels::cuda::norms
