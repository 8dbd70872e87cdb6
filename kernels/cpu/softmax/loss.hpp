#pragma once

#include "kernels/common/class_targets.hpp"
#include "kernels/cpu/elementwise/row_functions.hpp"
#include "kernels/cpu/softmax/line_panels.hpp"

/// Each line of the scores has one target, one loss and one gradient of that loss.
namespace opweave::kernels {

/// The panel's inputs are the logits, and the targets if those are soft. It has no output.
void cross_entropy(const LinePanel& panel, const ClassTargets& targets, float* losses);
void cross_entropy_backward(const LinePanel& panel, const ClassTargets& targets,
                            const float* grads);

void nll_loss(const AxisLines& lines, Element element, const void* x, const ClassTargets& targets,
              float* losses, int threads);
/// The panel has no input.
void nll_loss_backward(const LinePanel& panel, const ClassTargets& targets, const float* grads);

/// The number of elements in each partial sum of `sum_squared_differences`.
inline constexpr std::int64_t kSquaresPerSum = 1024;

/// Partial sums of (a - b)^2 over `count` contiguous elements.
void sum_squared_differences(Element element, const void* a, const void* b, std::int64_t count,
                             float* sums, int threads);

}  // namespace opweave::kernels
