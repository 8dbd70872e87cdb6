#include "kernels/common/jobs/grid_sample.hpp"
#include "kernels/common/jobs/nms.hpp"
#include "kernels/common/jobs/roi_align.hpp"
#include "kernels/cuda/threads/items.cuh"

namespace opweave::kernels::cuda {

OW_ITEM_JOB(GridSample<float>);
OW_ITEM_JOB(GridSampleImageGradient<float>);
OW_ITEM_JOB(GridSampleGridGradient<float>);
OW_ITEM_JOB(RoiAlign<float>);
OW_ITEM_JOB(RoiAlignGradient<float>);
OW_TEAM_JOB(SuppressBoxes<float>);
OW_ITEM_JOB(GridSample<double>);
OW_ITEM_JOB(GridSampleImageGradient<double>);
OW_ITEM_JOB(GridSampleGridGradient<double>);
OW_ITEM_JOB(RoiAlign<double>);
OW_ITEM_JOB(RoiAlignGradient<double>);
OW_TEAM_JOB(SuppressBoxes<double>);

}  // namespace opweave::kernels::cuda
