#pragma once

#include <array>
#include <vector>

#include "opweave/extend/kernel.hpp"

/// Convolutions and matrix products as loops, and what every backend's plans of them share.
namespace opweave {

/// The loops of `result += left * right`, which are also those of the gradient of either factor.
/// Every array of three here is in the order left, right, result: an operand's place is its role.
struct ProductLoops {
  /// One step of a loop moves an operand by `count` positions along `axis`, if it has one.
  struct Move {
    int axis = -1;
    std::int64_t count = 1;
  };
  struct Loop {
    std::int64_t size;
    std::array<Move, 3> moves;
  };
  /// Positions around an operand, for each of its axes or for none. The loops start at the outer
  /// corner. What they read there is zero, and what they write there is dropped.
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

/// Of matmul, linear or the backward of either.
ProductLoops matrix_loops(const Problem& problem);
/// Of conv, conv_transpose or the backward of either.
ProductLoops convolution_loops(const Problem& problem);

/// The index of the left factor among the inputs, which follows the gradient in a backward
/// operator.
inline int first_factor(const Problem& problem) { return problem.outputs.size() > 1 ? 1 : 0; }

/// Whether it is a forward operator that was given a bias, which is then input 2.
inline bool has_bias(const Problem& problem) {
  return first_factor(problem) == 0 && problem.input_count() > 2 && problem.has(2);
}

/// Whether the output is to be accumulated, and the plan has it in its destination's layout.
bool may_accumulate(const Problem& problem, const Plan& plan, int output);

/// A plan's bias, or its gradient, in a shape that broadcasts to a result with `trailing` axes
/// after its channels. `bias` is made row-major unless it is strided.
Descriptor along_channels(Descriptor& bias, int trailing);

}  // namespace opweave
