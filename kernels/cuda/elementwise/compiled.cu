// Launches the kernels that NVRTC compiled from a tape.

#include "kernels/cuda/elementwise/job.cuh"

namespace opweave::kernels::cuda {

static_assert(kMaxProgramLoops == kMaxLoops);

void launch_compiled(const void* kernel, const MapLaunch& launch) {
  const Nest<kMaxOperands> nest(launch.loops);
  if (nest.count == 0) return;
  ProgramJob<kMaxOperands> job = {};
  static_assert(sizeof job <= 4096, "the limit for a kernel's parameters");
  job.count = nest.count;
  job.depth = nest.depth;
  std::ranges::copy(nest.sizes, job.sizes);
  std::ranges::copy(launch.tape.scalars, job.scalars);
  std::copy_n(launch.scalars.begin(), Tape::kRunTimeScalars, job.scalars);
  for (std::size_t k = 0; k < launch.tape.operands.size(); ++k) {
    job.operands[k].data = launch.data[k];
    for (int i = 0; i < nest.depth; ++i) job.operands[k].strides[i] = nest.strides[i][k];
  }

  const std::int64_t blocks = ceil_div(job.count, kBlockSize);
  if (blocks > std::numeric_limits<int>::max())
    throw std::runtime_error("it would need " + std::to_string(blocks) + " blocks");
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(kBlockSize);
  config.stream = launch.stream;
  void* parameters[] = {&job};
  const cudaError_t status = cudaLaunchKernelExC(&config, kernel, parameters);
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("a launch failed: ") + cudaGetErrorString(status));
}

}  // namespace opweave::kernels::cuda
