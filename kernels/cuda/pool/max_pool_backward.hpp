#pragma once

#include "kernels/cuda/index/out_of_range.hpp"
#include "kernels/cuda/pool/images.hpp"

/// The gradient of a max pool. In `windows`, the input is the gradient of the pool's result and the
/// output is that of x. Threads do not share windows here.
namespace opweave::kernels::cuda {

inline constexpr std::int64_t kIndexSurveyBytes = 80 << 10;

/// Measures how far the indices lie from their own pixels, and reports any that is out of range.
/// `survey` has kIndexSurveyBytes bytes.
void survey_indices(const ImageWindows& windows, const std::int64_t* indices, void* survey,
                    const ErrorReport& report, StreamHandle stream);

/// Writes nothing if the survey found an index out of range.
void max_pool_backward(const ImageWindows& windows, const void* grad, const std::int64_t* indices,
                       const void* survey, void* grad_x, StreamHandle stream);

}  // namespace opweave::kernels::cuda
