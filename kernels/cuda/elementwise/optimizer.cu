// Optimizer steps, which read and write each operand once. A thread takes a pack of eight elements
// if all operands are contiguous, and otherwise one element. It loads all its inputs before it
// stores anything, so an output may overwrite any input.

#include "kernels/common/scalar_math.hpp"
#include "kernels/cuda/elementwise/optimizer.hpp"
#include "kernels/cuda/simd/packed_loops.cuh"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda {
namespace {

using scalar::constant, scalar::sqrt;

#include "kernels/common/optimizer_steps.inc"

constexpr int kInputs = StepWalk::kInputs;
constexpr int kOperands = StepWalk::kOperands;

template <class Step>
struct StepJob {
  Step step;
  Nest<kOperands> nest;
  std::byte* data[kOperands];
  Element elements[kOperands];
  bool accumulates[kOperands];
};

/// The input that an output is the new value of.
__device__ constexpr int updated_by(int output) {
  return output == kInputs ? 0 : output - kInputs + 1;
}

template <class Step>
__device__ void apply(const Step& step, float& parameter, float grad, float& first, float& second) {
  if constexpr (std::is_same_v<Step, SgdStep>) {
    update(step, grad, parameter, first);
  } else {
    update(step, grad, parameter, first, second);
  }
}

template <class Step>
__global__ void __launch_bounds__(kBlockSize)
    step_packs(const __grid_constant__ StepJob<Step> job) {
  if (global_thread() >= job.nest.count) return;
  const auto offsets = job.nest.offsets(global_thread());
  PackBits bits[kInputs] = {};
#pragma unroll
  for (int i = 0; i < kInputs; ++i) {
    if (job.data[i] != nullptr) bits[i] = fetch(job.data[i] + offsets[i], job.elements[i]);
  }
  Pack packs[kInputs];
#pragma unroll
  for (int i = 0; i < kInputs; ++i) packs[i] = unpack(bits[i], job.elements[i]);
#pragma unroll
  for (int j = 0; j < kPackSize; ++j)
    apply(job.step, packs[0][j], packs[1][j], packs[2][j], packs[3][j]);
#pragma unroll
  for (int i = kInputs; i < kOperands; ++i) {
    if (job.data[i] == nullptr) continue;
    store_pack(job.data[i] + offsets[i], job.elements[i], 0, packs[updated_by(i)],
               job.accumulates[i]);
  }
}

template <class Step>
__global__ void __launch_bounds__(kBlockSize)
    step_elements(const __grid_constant__ StepJob<Step> job) {
  if (global_thread() >= job.nest.count) return;
  const auto offsets = job.nest.offsets(global_thread());
  float values[kInputs] = {};
#pragma unroll
  for (int i = 0; i < kInputs; ++i) {
    if (job.data[i] != nullptr)
      values[i] = load_float(job.data[i] + offsets[i], job.elements[i], 0);
  }
  apply(job.step, values[0], values[1], values[2], values[3]);
#pragma unroll
  for (int i = kInputs; i < kOperands; ++i) {
    if (job.data[i] == nullptr) continue;
    store_float(job.data[i] + offsets[i], job.elements[i], 0, values[updated_by(i)],
                job.accumulates[i]);
  }
}

template <class Step>
void launch_step(const StepWalk& walk, const Step& step, const Pointers& data,
                 StreamHandle stream) {
  const auto job_for = [&](const LoopList& loops, const Steps& starts) {
    StepJob<Step> job{step, Nest<kOperands>(loops.all()), {}, {}, {}};
    for (int i = 0; i < kOperands; ++i) {
      job.data[i] = data[i] == nullptr ? nullptr : data[i] + starts[i];
      job.elements[i] = walk.elements[i];
      job.accumulates[i] = walk.accumulates[i];
    }
    return job;
  };
  for (const Box& box : walk.boxes) {
    LoopList loops(box.loops);
    Steps starts = box.offsets;
    bool packed = repays_packs(loops);
    for (int i = 0; i < kOperands; ++i) {
      if (data[i] == nullptr) continue;
      packed = packed && lies_in_packs(loops, i, data[i] + starts[i], walk.elements[i]);
    }
    if (packed) {
      const auto job = job_for(take_packs(loops, starts), box.offsets);
      launch_each(step_packs<Step>, job.nest.count, stream, job);
    }
    const auto job = job_for(loops, starts);
    launch_each(step_elements<Step>, job.nest.count, stream, job);
  }
}

}  // namespace

void launch(const StepWalk& walk, const SgdStep& step, const Pointers& data, StreamHandle stream) {
  launch_step(walk, step, data, stream);
}

void launch(const StepWalk& walk, const AdamWStep& step, const Pointers& data,
            StreamHandle stream) {
  launch_step(walk, step, data, stream);
}

}  // namespace opweave::kernels::cuda
