#pragma once

#include <array>
#include <vector>

#include "opweave/extend/kernel.hpp"

/// Convolutions and matmuls described as loop nests, and planning helpers that all backends share.
namespace opweave {

/// The loop nest of `result += left * right`. The gradient of either factor has the same loops.
/// Every array of three here is in the order left, right, result; an index into one is a "role".
struct GemmLoops {
  /// One step of a loop moves an operand by `count` positions along `axis`, if it has one.
  struct Move {
    int axis = -1;
    std::int64_t count = 1;
  };
  struct Loop {
    std::int64_t size;
    std::array<Move, 3> moves;
  };
  /// Padding around an operand, with a value for each of its axes or empty. The loops start at the
  /// padding's first corner. They read zeros in the padding, and what they write there is dropped.
  struct Margin {
    Dims before = {};
    Dims after = {};
  };

  std::vector<Loop> loops = {};
  std::array<Margin, 3> margins = {};
  /// The axis of the result along which a bias runs.
  int bias_axis = 0;
  /// The left factor and the result are [batch, channels, spatial...].
  bool images = false;
};

/// The loops of matmul, linear or the backward of either.
GemmLoops matrix_loops(const Problem& problem);
/// The loops of conv, conv_transpose or the backward of either.
GemmLoops convolution_loops(const Problem& problem);

/// The left factor's index among the inputs: 0, or 1 in a backward operator, whose first input is
/// the gradient.
inline int first_factor(const Problem& problem) {
  return problem.outputs.size() > 1 && !problem.op->outputs[1].saved ? 1 : 0;
}

/// Whether the problem is of a forward operator with a bias, which is then input 2.
inline bool has_bias(const Problem& problem) {
  return first_factor(problem) == 0 && problem.input_count() > 2 && problem.has(2);
}

/// One matmul or convolution within an operator: the two inputs that it multiplies, and the output
/// that it writes.
struct GemmTask {
  std::array<int, 2> inputs;
  int output;
  /// The roles that the two inputs and the output have in the operator's GemmLoops.
  std::array<int, 3> roles;

  GemmTask commuted() const {
    return {{inputs[1], inputs[0]}, output, {roles[1], roles[0], roles[2]}};
  }
};

/// The tasks for the outputs that the call wants: the result, or the gradients of the factors.
std::vector<GemmTask> gemm_tasks(const Problem& problem);

/// A plan whose factors and outputs are strided, and otherwise as the problem has them.
Plan strided_layouts(const Problem& problem);

/// Whether the output is to be accumulated, and the plan has it in its destination's layout.
bool may_accumulate(const Problem& problem, const Plan& plan, int output);

/// A view of a plan's bias, or of its gradient, that broadcasts to a result with `trailing` axes
/// after its channels. `bias` is made row-major unless it is strided.
Descriptor along_channels(Descriptor& bias, int trailing);

}  // namespace opweave
