// Plans the f32 GEMM, whose rows are output pixels or matrix rows and whose columns are filters. It
// reads the activations through an indirection buffer, and the weights in panels of the
// microkernel's width. Those panels are an ordinary blocked layout, so the dispatcher and engines
// pack and keep them.

#include "backends/cpu/gemm/gemm.hpp"

#include <limits>

#include "backends/cpu/conv/window.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/planning.hpp"
#include "core/checked.hpp"
#include "kernels/cpu/gemm/gemm.hpp"
#include "kernels/cpu/gemm/microkernel.hpp"

namespace opweave::cpu {
namespace {

constexpr std::int64_t kLargestOffset = std::numeric_limits<std::int32_t>::max();
/// With fewer channels the inner loop over one tap is too short, so the whole window is treated as
/// a single tap.
constexpr std::int64_t kFewChannels = 8;

/// A GEMM that treats the whole window as one tap, and reads each element at a fixed offset from
/// the first. The images may have any strides, but must already hold their padding.
kernels::Gemm whole_windows(const Descriptor& images, const Convolution& c, int threads) {
  kernels::Sliding window = sliding_over(images, c.window);
  std::vector<std::int32_t> offsets;
  for (std::int64_t i = 0; i < window.down.taps; ++i) {
    for (std::int64_t j = 0; j < window.across.taps; ++j) {
      for (std::int64_t channel = 0; channel < c.weights[1]; ++channel) {
        const std::int64_t offset = (i * window.down.dilation * window.down.stride) +
                                    (j * window.across.dilation * window.across.stride) +
                                    (channel * images.strides()[1]);
        if (std::abs(offset) > kLargestOffset) decline("its images are too large");
        offsets.push_back(static_cast<std::int32_t>(offset));
      }
    }
  }
  for (kernels::SlidingAxis* axis : {&window.down, &window.across}) {
    axis->input = axis->source(axis->output - 1, 0) + axis->before + 1;
    axis->taps = 1;
    axis->before = 0;
  }
  return {window, std::move(offsets), c.weights[0], threads};
}

/// Gives the plan its workspace and `run`. With `padded`, the GEMM reads that copy in place of x.
Plan with_gemm(Plan plan, const kernels::Gemm& gemm, const GemmEpilogue& result,
               const std::optional<PaddedImages>& padded = {}) {
  const std::int64_t own = round_up(gemm.workspace(), kStorageAlignment);
  plan.workspace = checked_add(own, padded ? padded->descriptor().extent().size() : 0);
  plan.footprint = gemm.footprint();
  plan.run = [=](const Arguments& a) {
    const auto* left = a.input<float>(0);
    if (padded) {
      auto* const copy = reinterpret_cast<float*>(static_cast<std::byte*>(a.workspace) + own);
      constexpr float kZero = 0;
      padded->fill(std::exchange(left, copy), &kZero, copy);
    }
    gemm.run(left, a.inputs[1], result.bind(a), {}, a.workspace);
  };
  return plan;
}

}  // namespace

std::int64_t checked_depth(std::int64_t count) {
  if (count > kLargestOffset) decline("its sums are too long");
  return count;
}

Dims packing_order(const Problem& problem) {
  if (problem.op->name == "matmul") return {1, 0};
  Dims order = taps_then(problem.input(1).shape(), {1});
  order.insert(0, 0);
  return order;
}

Descriptor in_panels(const Shape& shape, const Dims& order) {
  return Descriptor::dense(DType::f32, shape, order,
                           {static_cast<int>(order[0]), kernels::panel_shape().width});
}

kernels::Sliding rows_of(const Descriptor& matrix) {
  const std::int64_t rows = matrix.size() / matrix.shape().back();
  const std::int64_t stride = row_stride_of(matrix, matrix.rank() - 1).value();
  return {.down = {}, .across = {.input = rows, .output = rows, .stride = stride}};
}

Plan plan_packed_matmul(const Problem& problem) {
  require_dtype(problem, 0, {DType::f32});
  Plan plan(problem);
  plan.inputs[1] = in_panels(problem.input(1).shape(), packing_order(problem));
  Descriptor& x = plan.inputs[0];
  const int last = x.rank() - 1;
  if (!row_stride_of(x, last)) x = {DType::f32, x.shape()};
  const kernels::Gemm gemm(rows_of(x), checked_depth(x.shape()[last]),
                           problem.result().shape.back(), problem.threads());
  const GemmEpilogue result(problem, plan, last);
  return with_gemm(std::move(plan), gemm, result);
}

Plan plan_direct_conv(const Problem& problem) {
  const Convolution c = plain_convolution(problem);
  if (c.groups > 1) decline("it has groups");
  Plan plan(problem);
  plan.inputs[1] = in_panels(c.weights, packing_order(problem));
  const GemmEpilogue result(problem, plan, 1);
  Descriptor& x = plan.inputs[0];
  if (c.weights[1] >= kFewChannels || is_mostly_padding(c.window)) {
    x = with_adjacent_channels(x);
    const kernels::Gemm gemm(sliding_over(x, c.window), checked_depth(c.weights[1]), c.weights[0],
                             problem.threads());
    return with_gemm(std::move(plan), gemm, result);
  }
  x = addressable(x);
  // The kernel can read the padded copy in any axis order, so use the one that is cheaper to make.
  const bool is_planar = x.is_blocked() || x.shape()[1] == 1 || std::abs(x.strides()[1]) > 1;
  const Dims order = is_planar ? Dims::iota(x.rank()) : order_ending_in(1, x.rank());
  std::optional<PaddedImages> padded;
  if (!x.is_strided() || std::ranges::max(c.window.padding) > 0 ||
      std::ranges::max(c.window.padding_end) > 0)
    padded.emplace(x, order, c.window.padding, c.window.padding_end, problem.threads());
  const kernels::Gemm gemm = whole_windows(padded ? padded->descriptor() : x, c, problem.threads());
  return with_gemm(std::move(plan), gemm, result, padded);
}

}  // namespace opweave::cpu
