#pragma once

#include <cublasLt.h>

#include <cstddef>
#include <cstdint>

/// What cuBLASLt's descriptors say, and what its documentation says of them.
namespace opweave::emulation {

/// GELU's tanh form, which both vendors have.
double gelu_tanh(double x);

struct MatrixLayout {
  explicit MatrixLayout(cublasLtMatrixLayout_t layout);

  std::int64_t element_size() const;
  /// Whether the leading dimension and the batch stride are multiples of this many bytes.
  bool keeps_alignment(std::int64_t bytes) const;

  friend bool operator==(const MatrixLayout&, const MatrixLayout&) = default;

  cudaDataType type;
  cublasLtOrder_t order;
  std::int64_t rows, columns, leading, batch, batch_stride;
};

struct HostGemm {
  struct Data {
    double alpha, beta;
    const void *a, *b, *c;
    void* d;
  };

  HostGemm(cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
           cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d);

  std::int64_t terms() const { return transposes_a ? a.rows : a.columns; }
  bool is_integer() const { return a.type == CUDA_R_8I; }
  /// An alpha or a beta.
  double scalar_at(const void* at) const;
  /// Success, or what cuBLASLt answers to such descriptors.
  cublasStatus_t check() const;
  /// Inputs keep `input_bits` of their significands. With `rounds_halfway` the sum is rounded to
  /// D's type at its middle.
  void run(const Data& data, int input_bits, bool rounds_halfway) const;

  MatrixLayout a, b, c, d;
  cublasComputeType_t compute;
  cudaDataType scale;
  bool transposes_a, transposes_b;
  cublasLtEpilogue_t epilogue;
  const void* bias;
  std::int32_t bias_type;
  std::int64_t bias_batch_stride;
};

}  // namespace opweave::emulation
