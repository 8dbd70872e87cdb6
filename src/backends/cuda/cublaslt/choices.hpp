#pragma once

#include "backends/cuda/cublaslt/library.hpp"

/// A variant names an algorithm for each of the plan's GEMMs, joined by "+". The heuristic is quick
/// and its answers are remembered, so a serialized plan would save nothing.
namespace opweave::cublaslt {

/// An algorithm for each GEMM. They run in turn, and share their workspace.
struct Choice {
  std::vector<Algorithm> algorithms;
  WorkspacePart workspace;
};

// For these functions, `plan` must already have all its other workspace. They decline if cuBLASLt
// has no algorithm.

std::string best_guess_for(const Problem& problem, const Plan& plan, std::span<const Gemm> gemms);
std::vector<std::string> variants_for(const Problem& problem, const Plan& plan,
                                      std::span<const Gemm> gemms);
/// Finds the variant's algorithms, adds their workspace to the plan, and describes the GEMMs in
/// `plan.detail`.
Choice choose(const Problem& problem, Plan& plan, std::span<const Gemm> gemms,
              const std::string& variant);

}  // namespace opweave::cublaslt
