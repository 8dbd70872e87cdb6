#include "kernels/common/jobs/cumprod.hpp"
#include "kernels/cuda/threads/items.cuh"

namespace opweave::kernels::cuda {

OW_ITEM_JOB(Cumprod<float>);
OW_ITEM_JOB(Cumprod<double>);
OW_ITEM_JOB(Cumprod<std::int64_t>);

}  // namespace opweave::kernels::cuda
