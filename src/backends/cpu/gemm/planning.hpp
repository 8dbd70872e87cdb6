#pragma once

#include "backends/common/gemm/loops.hpp"
#include "backends/cpu/planning.hpp"
#include "backends/cpu/reduce/totals.hpp"
#include "opweave/extend/kernel.hpp"

/// What the kernels of convolutions and matrix products share.
namespace opweave::cpu {

/// The plan to start from. A half result that is to be accumulated is written in f32 and added by
/// the dispatcher: if its destination overlapped an input, a half temporary would round it twice.
Plan product_layouts(const Problem& problem);

/// Sums the plan's first input into its third output, and gives the plan the workspace for that.
SumToShape bias_gradient(const Problem& problem, Plan& plan, int trailing);

struct WeightsForm : NativeDescriptor {
  /// Gives a plan of `copy` from addressable weights into this form its workspace and its `run`.
  virtual void plan_making(const Problem& problem, Plan& plan) const = 0;
};

Descriptor describe_form(const Spec& weights, const std::string& name, std::int64_t bytes,
                         std::unique_ptr<WeightsForm> form);

Kernel weights_form_kernel();

}  // namespace opweave::cpu
