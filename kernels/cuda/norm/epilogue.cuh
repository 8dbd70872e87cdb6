#pragma once

#include "kernels/cuda/elementwise/functors.cuh"
#include "kernels/cuda/norm/job.cuh"

/// The steps of an epilogue that a norm does in registers: an addition and then an activation.
namespace opweave::kernels::cuda::norms {

/// It is not inlined, since the kernels' unrolled loops would hold dozens of copies of each
/// functor.
template <int kWidth>
__device__ __attribute__((noinline)) Chunk<kWidth> activated(int functor, double low, double high,
                                                             Chunk<kWidth> chunk) {
  const double bounds[] = {low, high};
  functors::with_functor(functor, [&]<class Functor>(Functor) {
    if constexpr (functors::kIsShorthand<Functor> && Functor::kInputs == 1) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) chunk[i] = Functor::apply(bounds, chunk[i]);
    }
  });
  return chunk;
}

/// `addend` counts only if the job has one.
template <int kWidth>
__device__ Chunk<kWidth> finished(const Job& job, Chunk<kWidth> chunk,
                                  const Chunk<kWidth>& addend) {
  if (job.in.addend.data != nullptr) chunk = chunk + addend;
  const auto& [functor, bounds] = job.norm.activation;
  if (functor == functors::relu_number) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) chunk[i] = functors::relu_functor::apply(nullptr, chunk[i]);
  } else if (functor != Activation::kNone) {
    chunk = activated(functor, bounds[0], bounds[1], chunk);
  }
  return chunk;
}

}  // namespace opweave::kernels::cuda::norms
