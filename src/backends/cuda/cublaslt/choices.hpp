#pragma once

#include "backends/cuda/cublaslt/library.hpp"

/// A variant names an algorithm for each of the plan's GEMMs, joined by "+". Listing the variants
/// already asks the heuristic, which cuBLASLt caches, so a serialized plan would save nothing.
namespace opweave::cublaslt {

/// An algorithm for each GEMM. They run in turn, and share their workspace.
struct Choice {
  std::vector<Algorithm> algorithms;
  cuda::WorkspacePart workspace;
};

// `plan` has all its other workspace by now. Both decline if cuBLASLt has nothing to offer.

std::vector<std::string> variants_for(const Problem& problem, const Plan& plan,
                                      std::span<const Gemm> gemms);
/// Gives the plan the variant's workspace, and its detail.
Choice choose(const Problem& problem, Plan& plan, std::span<const Gemm> gemms,
              const std::string& variant);

}  // namespace opweave::cublaslt
