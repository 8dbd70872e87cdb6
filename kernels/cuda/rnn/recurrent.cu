// The elementwise cell kernels of recurrent layers. A thread has one hidden unit of one sequence,
// so a warp reads and writes adjacent floats in each array. Each time step is its own launch, and
// the stream's order is what makes it wait for the step before.

#include "kernels/cuda/elementwise/functors.cuh"
#include "kernels/cuda/index/out_of_range.cuh"
#include "kernels/cuda/rnn/recurrent.hpp"
#include "kernels/cuda/threads/fold.cuh"
#include "kernels/cuda/threads/items.cuh"

namespace opweave::kernels::cuda {
namespace functors {
#include "kernels/common/recurrent_cells.inc"
}  // namespace functors

namespace {

struct OneFloat {
  OW_HOST_DEVICE float load(const float* from) const { return *from; }
  OW_HOST_DEVICE void store(float value, float* to) const { *to = value; }
};

struct LengthChecker {
  using Value = OutOfRange;

  __device__ OutOfRange item(std::int64_t sequence) const {
    const std::int64_t length = lengths.given(sequence);
    return {!lengths.is_valid(length), sequence, length};
  }
  __device__ void finish(const OutOfRange& bad_index) const { send(bad_index, report); }

  SequenceLengths lengths;
  ErrorReport report;
};

template <class AnySweep>
struct StepJob {
  /// These are valid only for a thread whose index is below `count()`.
  __device__ std::int64_t sequence() const { return global_thread() / sweep.layers.units; }
  __device__ std::int64_t unit() const { return global_thread() % sweep.layers.units; }
  __device__ std::int64_t time() const { return sweep.layers.time_of(sweep.direction, step); }
  __device__ std::int64_t position() const { return (time() * sweep.layers.batch) + sequence(); }
  __device__ bool takes_part_in(std::int64_t other) const {
    return sweep.takes_part(sequence(), other);
  }
  OW_HOST_DEVICE std::int64_t count() const { return sweep.layers.batch * sweep.layers.units; }

  AnySweep sweep;
  std::int64_t step;
};

using ForwardJob = StepJob<ForwardSweep>;
using BackwardJob = StepJob<BackwardSweep>;

/// One unit's results of the matmuls, with their biases. The biases are added here, because
/// cuBLASLt would need them aligned.
struct GateSums {
  static constexpr int kMostGates = 4;

  /// Loads those of the first `gates` gates.
  __device__ GateSums(const ForwardJob& job, std::int64_t gates) {
    const ForwardSweep& s = job.sweep;
    const std::int64_t row = s.layers.gates * s.layers.units;
#pragma unroll
    for (int gate = 0; gate < kMostGates; ++gate) {
      if (gate >= gates) continue;
      const std::int64_t i = (gate * s.layers.units) + job.unit();
      from_input[gate] = s.from_input[(job.position() * row) + i];
      from_state[gate] = s.from_state[(job.sequence() * row) + i];
      if (s.bias != nullptr) from_input[gate] += s.bias[i];
      if (s.recurrent_bias != nullptr) from_state[gate] += s.recurrent_bias[i];
    }
  }

  float from_input[kMostGates] = {};
  float from_state[kMostGates] = {};
};

/// The step's pointers are at the thread's own unit.
__device__ CellStep step_of(const ForwardJob& job, const GateSums& sums) {
  const ForwardSweep& s = job.sweep;
  const std::int64_t in_result = (job.position() * s.layers.width()) + job.unit();
  return {sums.from_input,
          sums.from_state,
          1,
          s.hidden + global_thread(),
          s.cell + global_thread(),
          moved(s.peepholes, job.unit()),
          s.result + in_result,
          moved(s.trace, in_result)};
}

__device__ CellGradientStep step_of(const BackwardJob& job) {
  return job.sweep.step_of(job.sequence(), job.step);
}

__global__ void reset_each(const __grid_constant__ ForwardJob job) {
  if (global_thread() >= job.count()) return;
  const GateSums sums(job, 1);
  functors::reset_state(job.sweep.layers, step_of(job, sums), 0, OneFloat());
}

__global__ void forward_each(const __grid_constant__ ForwardJob job) {
  if (global_thread() >= job.count()) return;
  const RecurrentLayers& r = job.sweep.layers;
  const GateSums sums(job, r.gates);
  const CellStep step = step_of(job, sums);
  if (job.takes_part_in(job.step)) {
    functors::forward_step(r, step, 0, OneFloat());
    job.sweep.hidden[global_thread()] = *step.hidden;
    return;
  }
  *step.hidden = 0;
  for (std::int64_t plane = 0; step.trace != nullptr && plane < r.planes; ++plane)
    step.trace[plane * r.plane()] = 0;
}

__global__ void backward_each(const __grid_constant__ BackwardJob job) {
  if (global_thread() >= job.count()) return;
  const BackwardSweep& s = job.sweep;
  if (job.takes_part_in(job.step + 1))
    s.grad_hidden[global_thread()] += s.from_weights[global_thread()];
  if (job.step < 0) return;
  const CellGradientStep step = step_of(job);
  if (job.takes_part_in(job.step))
    return functors::backward_step(s.layers, step, job.unit(), OneFloat());
  for (std::int64_t slot = 0; slot < s.layers.slots(); ++slot)
    step.slots[(slot * s.layers.units) + job.unit()] = 0;
}

__global__ void backward_each_reset(const __grid_constant__ BackwardJob job) {
  if (global_thread() >= job.count() || !job.takes_part_in(job.step)) return;
  functors::backward_through_reset(job.sweep.layers, step_of(job), job.unit(), OneFloat());
}

template <class AnySweep>
void launch_step(void (*kernel)(StepJob<AnySweep>), const AnySweep& sweep, std::int64_t step,
                 StreamHandle stream) {
  const StepJob<AnySweep> job{sweep, step};
  launch_each(kernel, job.count(), stream, job);
}

}  // namespace

void check_lengths(const SequenceLengths& lengths, std::int64_t batch, const ErrorReport& report,
                   void* workspace, StreamHandle stream) {
  fold(LengthChecker{lengths, report}, batch, workspace, stream);
}

void reset_states(const ForwardSweep& sweep, std::int64_t step, StreamHandle stream) {
  launch_step(reset_each, sweep, step, stream);
}

void forward_cells(const ForwardSweep& sweep, std::int64_t step, StreamHandle stream) {
  launch_step(forward_each, sweep, step, stream);
}

void backward_cells(const BackwardSweep& sweep, std::int64_t step, StreamHandle stream) {
  launch_step(backward_each, sweep, step, stream);
}

void backward_through_resets(const BackwardSweep& sweep, std::int64_t step, StreamHandle stream) {
  launch_step(backward_each_reset, sweep, step, stream);
}

OW_ITEM_JOB(SelectRows);
OW_ITEM_JOB(CopyOrZero);
OW_ITEM_JOB(KeepProjected);
OW_ITEM_JOB(SumProjectedGradient);

}  // namespace opweave::kernels::cuda
