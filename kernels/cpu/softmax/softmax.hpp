#pragma once

#include "kernels/cpu/softmax/line_panels.hpp"

/// The softmax family, on one panel of lines.
namespace opweave::kernels {

/// The input is x.
void softmax(const LinePanel& panel);
void log_softmax(const LinePanel& panel);

/// The inputs are the gradient of the result, and the result.
void softmax_backward(const LinePanel& panel);
void log_softmax_backward(const LinePanel& panel);

}  // namespace opweave::kernels
