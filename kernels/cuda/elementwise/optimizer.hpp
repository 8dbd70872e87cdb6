#pragma once

#include "kernels/common/loops.hpp"
#include "kernels/common/optimizer.hpp"
#include "kernels/cuda/threads/launch.hpp"

namespace opweave::kernels::cuda {

/// The loops and types of an optimizer's step. The operands are the parameter, the gradient and two
/// states, followed by the new parameter and the two new states.
struct StepWalk {
  static constexpr int kInputs = 4;
  static constexpr int kOperands = 7;

  /// Simplified loops over all the operands.
  std::vector<Box> boxes;
  std::array<Element, kOperands> elements = {};
  std::array<bool, kOperands> accumulates = {};
};

/// `data` is null for an absent state and a skipped output. An output may be any input.
void launch(const StepWalk& walk, const SgdStep& step, const Pointers& data, StreamHandle stream);
void launch(const StepWalk& walk, const AdamWStep& step, const Pointers& data, StreamHandle stream);

}  // namespace opweave::kernels::cuda
