#pragma once

#include "backends/common/gemm/loops.hpp"

/// Our own convolutions and matrix products: the way out where the vendors' libraries decline.
namespace opweave::cuda {

/// Loops that give some of an output's elements their whole sums. A factor reads as zero outside
/// its shape.
struct ProductPiece {
  std::vector<ProductLoops::Loop> loops;
  /// For each role, the index at which the loops start. Missing axes start at 0.
  std::array<Dims, 3> origins = {};
};

/// For an operator with the inputs (left, right, bias), or for its backward. The product's loops
/// reach an element of the operand with a margin in several ways, so that operand is computed by
/// `gathering` instead, and has empty sums wherever no piece reaches.
Plan plan_contraction(const Problem& problem, const ProductLoops& product,
                      std::span<const ProductPiece> gathering = {});

}  // namespace opweave::cuda
