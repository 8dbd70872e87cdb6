#pragma once

#include "backends/reference/tensor.hpp"

/// The convolution, matmul and pooling that the floating operators and the quantized ones share.
/// Each sets the first output.
namespace opweave::reference {

/// The convolution and the matmul of the first two inputs, without a bias.
void convolve(Real& call);
void multiply(Real& call);

/// Sets each element to `mean(sum, divisor)` of its window.
void sum_windows(Real& call, const std::function<double(double, double)>& mean);

}  // namespace opweave::reference
