#pragma once

#include "backends/cuda/cublaslt/gemm.hpp"

/// Maps a problem to GEMMs. Nothing here needs cuBLASLt or a device.
namespace opweave::cublaslt {

inline constexpr int kNoInput = -1;

/// What the GEMM of a forward operator computes besides the matmul itself.
struct Fusion {
  /// The inputs that are the GEMM's bias and its C.
  int bias = kNoInput;
  int addend = kNoInput;
  /// The leading steps of the epilogue that those two and the activation stand for.
  std::size_t steps = 0;
  /// Whether a separate elementwise pass adds the operator's bias.
  bool bias_pass = false;
  Activation activation = Activation::none;
};

/// A GemmTask with its GEMM. A and B are the task's inputs, in that order. D is its output, unless
/// the GEMM has several parts: those are row-major f32 arrays of the output's shape. Without an
/// addend, C is D.
struct Multiplication {
  GemmTask task;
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
/// `activation` is the one that the GEMM is to end with, if the steps before it can be fused too.
Mapping map_problem(const Problem& problem, Activation activation = Activation::none);

}  // namespace opweave::cublaslt
