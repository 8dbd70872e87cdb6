#pragma once

#include "kernels/cpu/conv/winograd.hpp"
#include "ops/conv/convolution.hpp"
#include "opweave/extend/kernel.hpp"

/// Winograd's convolutions: F(side x side, 3x3), whose output tiles have a `side` of 2 or 4, and
/// F(4, 4) for windows along one axis.
namespace opweave::cpu {

/// Declines unless the convolution and the policy allow Winograd. `channels` is the number of
/// channels that it sums over, and `bytes` is the size of the transformed weights.
void check_winograd(const Problem& problem, const Convolution& c, std::int64_t channels,
                    std::int64_t bytes);

/// The tile sides that the problem and its policy allow, with 0 for the direct convolution, fastest
/// first by an estimate. For `conv_backward`, the estimate is for the gradient of x.
std::vector<int> winograd_sides(const Problem& problem);

/// For `conv`: whether an estimate puts F(4, 4) along one axis ahead of the direct convolution.
/// Nothing if the problem or its policy does not allow that form.
std::optional<bool> winograd_1d_is_faster(const Problem& problem);

/// These plan `conv`.
Plan plan_winograd(const Problem& problem, int side);
Plan plan_winograd_1d(const Problem& problem);

/// Returns the step that computes the gradient of x in a plan of `conv_backward`, whose incoming
/// gradient must be channels-last. Sets the plan's layouts of the weights and the first output, and
/// makes its workspace large enough.
std::function<void(const Arguments&)> winograd_data_gradient(const Problem& problem, Plan& plan,
                                                             int side);

}  // namespace opweave::cpu
