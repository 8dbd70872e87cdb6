#include "kernels/common/jobs/fft.hpp"
#include "kernels/cuda/threads/items.cuh"

namespace opweave::kernels::cuda {

OW_ITEM_JOB(GatherFftLines);
OW_ITEM_JOB(ScatterFftLines);

}  // namespace opweave::kernels::cuda
