#pragma once

#include "backends/common/elementwise/mapper.hpp"
#include "backends/common/gemm/loops.hpp"
#include "backends/cuda/planning.hpp"
#include "kernels/cuda/gemm/contraction.hpp"

/// What the plans of convolutions and matmuls share.
namespace opweave::cuda {

using kernels::cuda::LoopGroups;

/// An array that the loops index in the same way as the operand with this role, but with its own
/// strides. With no strides, its offset stays 0.
struct Walked {
  int role = 0;
  Dims strides = {};
};

/// Groups the loops into GEMM dimensions, and gives each loop a stride for each array. The first
/// three arrays are the two factors and the result. Each group is simplified.
LoopGroups group_loops(std::span<const GemmLoops::Loop> loops, std::span<const Walked> arrays);

/// `strided_layouts`, for any dtype but f64.
Plan gemm_layouts(const Problem& problem);

/// Decides whether the plan accumulates into an output, whose layout is already chosen. A half
/// output that the dispatcher must add to its destination becomes f32, as does one for which the
/// kernel `needs_f32`. The epilogue's steps after the `fused_steps` that the kernel does itself
/// get the rounded result.
void settle_output(const Problem& problem, Plan& plan, int output, std::size_t fused_steps = 0,
                   bool needs_f32 = false);

/// The most bytes that the policy leaves for one more WorkspacePart.
std::int64_t workspace_left(const Problem& problem, const Plan& plan);

/// What follows a GEMM or a convolution, as one pass over its result: the bias, if the kernel did
/// not add it, and the epilogue's steps from `fused_steps` on.
class FinishingPass {
 public:
  /// `bias` is empty, or a view of the plan's bias that broadcasts to the result.
  FinishingPass(const Problem& problem, Plan& plan, const Descriptor& bias,
                std::size_t fused_steps);

  explicit operator bool() const { return pass_.has_value(); }
  void run(const Arguments& arguments) const {
    if (pass_) pass_->run(arguments, arguments.outputs.first(1));
  }

 private:
  std::optional<TapePass> pass_;
};

/// Sums a plan's first input, which is strided, into the gradient of the bias, if that is wanted.
class BiasGradient {
 public:
  BiasGradient(const Problem& problem, Plan& plan, int bias_axis);

  void run(const Arguments& arguments) const;

 private:
  SumPass sum_;
  WorkspacePart workspace_;
};

}  // namespace opweave::cuda
