#include "kernels/common/jobs/scatter_reduce.hpp"
#include "kernels/cuda/threads/items.cuh"

namespace opweave::kernels::cuda {

OW_CHECK_JOB(AxisIndices);
OW_ITEM_JOB(ScatterReduce<float>);
OW_ITEM_JOB(ScatterReduce<double>);
OW_ITEM_JOB(ScatterReduce<std::int64_t>);
OW_ITEM_JOB(ScatterReduceBackward<float>);
OW_ITEM_JOB(ScatterReduceBackward<double>);

}  // namespace opweave::kernels::cuda
