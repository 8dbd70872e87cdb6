#pragma once

#include "backends/common/elementwise/mapper.hpp"
#include "kernels/common/recurrent.hpp"
#include "ops/rnn/recurrent.hpp"

/// Planning helpers for the recurrent operators, shared by all backends.
namespace opweave {

kernels::RecurrentLayers layers_of(const Recurrence& recurrence);

/// A plan whose floating operands are f32, with every operand that it reads row-major. A last state
/// may overwrite the initial one, and the gradient of an initial state that of the last one. The
/// plan has no `run` yet.
Plan recurrent_layouts(const Problem& problem);

/// Finds a call's operands among its arguments.
class RecurrentBinding {
 public:
  explicit RecurrentBinding(const Problem& problem);

  kernels::SequenceLengths lengths(const Arguments& arguments) const;
  kernels::RecurrentData forward(const Arguments& arguments) const;
  kernels::RecurrentGradientData backward(const Arguments& arguments) const;

 private:
  const float* input(const Arguments& arguments, Recurrence::Operand operand) const;
  kernels::RecurrentOperands<const float> operands(const Arguments& arguments) const;

  Recurrence recurrence_;
  kernels::Element lengths_element_;
};

/// The `run` of a plan of `recurrent_layouts` for an empty `x`: states pass through, and all else
/// is zero. It does not check the lengths.
std::function<void(const Arguments&)> run_without_steps(const Problem& problem, const Plan& plan,
                                                        Mapper mapper);

}  // namespace opweave
