#pragma once

#include "kernels/common/loops.hpp"
#include "kernels/common/optimizer.hpp"
#include "kernels/cuda/threads/launch.hpp"

namespace opweave::kernels::cuda {

/// The walk of an optimizer's step. Its operands are the parameter, the gradient and two states,
/// and then the new parameter and states.
struct StepWalk {
  static constexpr int kInputs = 4;
  static constexpr int kOperands = 7;

  /// Simplified.
  std::vector<Box> boxes;
  std::array<Element, kOperands> elements = {};
  std::array<bool, kOperands> accumulates = {};
};

/// `data` is null for an absent state and a skipped output. An output may be any input.
void launch(const StepWalk& walk, const SgdStep& step, const Pointers& data, StreamHandle stream);
void launch(const StepWalk& walk, const AdamWStep& step, const Pointers& data, StreamHandle stream);

}  // namespace opweave::kernels::cuda
