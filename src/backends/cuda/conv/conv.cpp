// The convolutions for which cuDNN has no engine.

#include <algorithm>
#include <numeric>

#include "backends/cuda/gemm/contraction.hpp"
#include "backends/cuda/planning.hpp"
#include "core/checked.hpp"
#include "ops/conv/convolution.hpp"

namespace opweave::cuda {
namespace {

constexpr int kWeights = 1;

/// The phase decomposition of a transposed convolution or an input gradient, along spatial axis
/// `i`. Source positions that are a stride apart are reached by the same taps, so each such phase
/// is a convolution of the target with those taps alone. Splits each of `parts` into its phases.
std::vector<ContractionPart> phases_of(const std::vector<ContractionPart>& parts,
                                       const Convolution& c, int i) {
  const Window& w = c.window;
  const int source = c.transposed ? 2 : 0;
  const int target = 2 - source;
  const int axis = i + 2;
  const std::int64_t stride = w.stride[i];
  const std::int64_t common = std::gcd(stride, w.dilation[i]);
  const std::int64_t tap_step = stride / common;

  std::vector<ContractionPart> phases;
  for (std::int64_t tap = 0; tap < std::min(tap_step, w.kernel[i]); ++tap) {
    const std::int64_t reach = (tap * w.dilation[i]) - w.padding[i];
    const std::int64_t first = (reach % stride) + (reach % stride < 0 ? stride : 0);
    if (first >= w.input[i]) continue;
    GemmLoops::Loop positions{ceil_div(w.input[i] - first, stride), {}};
    positions.moves[source] = {axis, stride};
    positions.moves[target] = {axis};
    GemmLoops::Loop taps{ceil_div(w.kernel[i] - tap, tap_step), {}};
    taps.moves[kWeights] = {axis, tap_step};
    taps.moves[target] = {axis, -w.dilation[i] / common};
    for (ContractionPart part : parts) {
      part.loops.insert(part.loops.end(), {positions, taps});
      part.origins[source].push_back(first);
      part.origins[kWeights].push_back(tap);
      part.origins[target].push_back((first - reach) / stride);
      phases.push_back(std::move(part));
    }
  }
  return phases;
}

Plan plan_conv(const Problem& problem) {
  const Convolution c = convolution_of(problem);
  const GemmLoops product = convolution_loops(problem);
  ContractionPart channels{product.loops};
  channels.origins.fill({0, 0});
  std::erase_if(channels.loops, [](const GemmLoops::Loop& loop) {
    return std::ranges::any_of(loop.moves, [](GemmLoops::Move move) { return move.axis >= 2; });
  });
  std::vector<ContractionPart> parts = {channels};
  for (int i = 0; i < c.window.rank(); ++i) parts = phases_of(parts, c, i);
  return plan_contraction(problem, product, parts);
}

}  // namespace

void add_conv_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"conv", "conv_backward", "conv_transpose", "conv_transpose_backward"})
    kernels.emplace_back(own_kernel(op, plan_conv)).widens = true;
}

}  // namespace opweave::cuda
