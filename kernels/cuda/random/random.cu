#include "kernels/common/jobs/random.hpp"
#include "kernels/cuda/threads/items.cuh"

namespace opweave::kernels::cuda {

OW_ITEM_JOB(RandomUniform<float>);
OW_ITEM_JOB(RandomUniform<double>);
OW_ITEM_JOB(RandomNormal<float>);
OW_ITEM_JOB(RandomNormal<double>);
OW_ITEM_JOB(RandomIntegers);
OW_ITEM_JOB(SumWeights<float>);
OW_ITEM_JOB(SumWeights<double>);
OW_CHECK_JOB(CheckWeightSums);
OW_ITEM_JOB(RandomCategorical);

}  // namespace opweave::kernels::cuda
