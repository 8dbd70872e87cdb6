#pragma once

#include "backends/common/elementwise/mapper.hpp"
#include "backends/common/gemm/loops.hpp"
#include "backends/cuda/planning.hpp"
#include "kernels/cuda/gemm/contraction.hpp"

/// What the plans of convolutions and matrix products share.
namespace opweave::cuda {

using kernels::cuda::LoopGroups;

/// An output that is a product of two inputs.
struct Product {
  std::array<int, 2> inputs;
  int output;
  /// The roles that the two inputs and the output have in the operator's ProductLoops.
  std::array<int, 3> roles;

  Product commuted() const {
    return {{inputs[1], inputs[0]}, output, {roles[1], roles[0], roles[2]}};
  }
};

/// Those that are wanted: the result, or the gradients of the factors.
std::vector<Product> products_of(const Problem& problem);

/// An array that the loops walk as they walk the operand with this role. Without strides it stays
/// in place.
struct Walked {
  int role = 0;
  Dims strides = {};
};

/// Gives each loop a stride for each array, of which the first three are the factors and the
/// result. Each group is simplified.
LoopGroups group_loops(std::span<const ProductLoops::Loop> loops, std::span<const Walked> arrays);

/// A plan whose factors and outputs are strided, and otherwise as the problem has them.
Plan strided_layouts(const Problem& problem);

/// Says whether a plan accumulates into an output whose layout is chosen. A half output becomes f32
/// if the kernel `needs_f32`, or if it would be rounded again: by an add back, or by the epilogue
/// after the `fused_steps` that the kernel does itself.
void settle_output(const Problem& problem, Plan& plan, int output, std::size_t fused_steps = 0,
                   bool needs_f32 = false);

/// The most bytes that the policy leaves for one more WorkspacePart.
std::int64_t workspace_left(const Problem& problem, const Plan& plan);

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
