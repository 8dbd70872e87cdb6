#pragma once

#include "backends/common/gemm/loops.hpp"

/// Plans our own convolutions and matmuls, the fallback where the vendors' libraries decline.
namespace opweave::cuda {

/// Loops that compute a subset of an output's elements completely, such as one phase of a strided
/// convolution's gradient. A factor reads as zero outside its shape.
struct ContractionPart {
  std::vector<GemmLoops::Loop> loops;
  /// For each role, the index at which the loops start. Missing axes start at 0.
  std::array<Dims, 3> origins = {};
};

/// Plans an operator with the inputs (left, right, bias), or its backward. If the output is the
/// operand with a margin (padding), the loops of `product` would scatter to each of its elements
/// several times. That output is computed by the parts in `gathering` instead, and an element that
/// no part reaches gets an empty sum.
Plan plan_contraction(const Problem& problem, const GemmLoops& product,
                      std::span<const ContractionPart> gathering = {});

}  // namespace opweave::cuda
