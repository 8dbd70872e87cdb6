#pragma once

#include <array>
#include <vector>

#include "opweave/extend/kernel.hpp"

/// Products so small that calling oneDNN or waking a thread would cost more than the arithmetic.
namespace opweave::cpu {

/// The loops of `result += left * right`, which are also those of the gradient of either factor.
/// Every array of three here is in the order left, right, result.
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
  /// Makes channels-last the layout of a new result and of a new gradient of the left factor.
  bool images = false;
  /// For a problem that oneDNN cannot take.
  bool any_size = false;
};

/// For an operator with the inputs (left, right, bias), or for its backward. Declines if oneDNN
/// would be faster.
Plan plan_small_product(const Problem& problem, const ProductLoops& product);

}  // namespace opweave::cpu
