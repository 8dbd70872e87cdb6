#pragma once

#include "backends/cuda/cublaslt/gemm.hpp"

/// From a problem to GEMMs. Nothing here needs the library or a device.
namespace opweave::cublaslt {

inline constexpr int kNoInput = -1;

/// What the GEMM of a forward operator does beside the product.
///
/// A ReLU is never among that: cuBLASLt's is specified as max(x, 0), which may turn NaN into 0.
struct Fusion {
  /// The inputs that are the GEMM's bias and its C.
  int bias = kNoInput;
  int addend = kNoInput;
  /// The leading steps of the epilogue that those two stand for.
  std::size_t steps = 0;
  /// The operator's bias is left to a pass.
  bool bias_pass = false;
};

/// A and B are the product's inputs, in that order. D is its output, unless the GEMM has several
/// parts: those are row-major f32 arrays of the output's shape. Without an addend, C is D.
struct Multiplication {
  cuda::Product product;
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
