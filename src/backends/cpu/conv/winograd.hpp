#pragma once

#include "kernels/cpu/conv/winograd.hpp"
#include "ops/conv/convolution.hpp"
#include "opweave/extend/kernel.hpp"

/// Winograd's convolution, whose tiles have a `side` of 2 or 4.
namespace opweave::cpu {

/// Declines unless the convolution, which sums over these channels, and the policy allow it.
/// `bytes` is the size of the transformed weights.
void check_winograd(const Problem& problem, const Convolution& c, std::int64_t channels,
                    std::int64_t bytes);

/// The sides that the problem and its policy allow, and 0 for the direct way, by estimated time.
/// For `conv_backward` it is of the gradient of x.
std::vector<int> winograd_sides(const Problem& problem);

/// Of `conv`.
Plan plan_winograd(const Problem& problem, int side);

/// The gradient of x for a plan of `conv_backward`, whose gradient is channels-last. It settles the
/// weights and the first output, and asks for its workspace.
std::function<void(const Arguments&)> winograd_data_gradient(const Problem& problem, Plan& plan,
                                                             int side);

}  // namespace opweave::cpu
