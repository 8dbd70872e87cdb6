#pragma once

#include "backends/cuda/cublaslt/gemm.hpp"

/// Maps a problem to GEMMs. Nothing here needs cuBLASLt or a device.
namespace opweave::cublaslt {

inline constexpr int kNoInput = -1;

/// What the GEMM of a forward operator computes besides the matmul itself.
///
/// A ReLU is never among that: cuBLASLt's is specified as max(x, 0), which may turn NaN into 0.
struct Fusion {
  /// The inputs that are the GEMM's bias and its C.
  int bias = kNoInput;
  int addend = kNoInput;
  /// The leading steps of the epilogue that those two stand for.
  std::size_t steps = 0;
  /// Whether a separate elementwise pass adds the operator's bias.
  bool bias_pass = false;
};

/// A GemmTask with its GEMM. A and B are the task's inputs, in that order. D is its output, unless
/// the GEMM has several parts: those are row-major f32 arrays of the output's shape. Without an
/// addend, C is D.
struct Multiplication {
  cuda::GemmTask task;
  Gemm gemm;
};

struct Mapping {
  /// Has the layouts, and no `run` yet.
  Plan plan;
  Fusion fusion;
  int bias_axis;
  std::vector<Multiplication> multiplications = {};
};

/// The cheapest way to compute matmul, linear or the backward of either. Declines if there is none.
Mapping map_problem(const Problem& problem);

}  // namespace opweave::cublaslt
