#include "kernels/common/jobs/ctc.hpp"
#include "kernels/cuda/threads/items.cuh"

namespace opweave::kernels::cuda {

OW_CHECK_JOB(CtcBatch);
OW_TEAM_JOB(CtcPaths<float>);
OW_TEAM_JOB(CtcPaths<double>);
OW_ITEM_JOB(CtcResult<float>);
OW_ITEM_JOB(CtcResult<double>);
OW_ITEM_JOB(CtcGradient<float>);
OW_ITEM_JOB(CtcGradient<double>);

}  // namespace opweave::kernels::cuda
