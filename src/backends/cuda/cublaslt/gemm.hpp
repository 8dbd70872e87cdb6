#pragma once

#include <limits>
#include <optional>

#include "backends/cuda/gemm/planning.hpp"

namespace opweave::cublaslt {

/// cuBLASLt's interface takes 64-bit sizes, but its kernels handle only 32-bit ones.
inline constexpr std::int64_t kLargestSize = std::numeric_limits<std::int32_t>::max();

/// A batch is an axis of the launch's grid, so a larger one takes several calls.
inline constexpr std::int64_t kLargestBatch = 65535;

/// What an epilogue of cuBLASLt can do last.
enum class Activation : std::uint8_t { none, relu, gelu_tanh };

/// A batch of column-major matrices, as they lie in memory. Strides count elements.
struct Matrix {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t leading = 0;
  std::int64_t batch_stride = 0;
  bool transposed = false;
  DType dtype = DType::f32;
  /// The alignment, in bytes, that every column has in every call.
  int alignment = kMaxAlignment;
};

/// The arguments of cublasLtMatmul but for its pointers:
/// D = activation(op(A) op(B) + C + bias).
struct Gemm {
  /// The arrays for which loops have strides.
  enum Slot : std::uint8_t { a, b, d, c, bias, slots };

  /// The bias is one column. An operand that is absent has no rows.
  std::array<Matrix, slots> matrices = {};
  std::int64_t batch = 1;
  /// Loops that one strided batch cannot cover. Each of their iterations is a call of cuBLASLt.
  std::vector<kernels::Loop> repeats = {};
  /// If the summed loops do not merge into one k, D holds this many partial results one after
  /// another, which a later pass adds up.
  std::int64_t parts = 1;
  Precision precision = Precision::f32;
  Activation activation = Activation::none;

  bool has(Slot slot) const { return matrices[slot].rows > 0; }
  /// Whether it is an int8 GEMM: s8 by s8, with sums of i32.
  bool is_integer() const { return matrices[a].dtype == DType::s8; }
  std::int64_t calls() const;
  /// Whether it can run on tensor cores at their full rate: its factors are narrower than f32 or
  /// may be read so, and every column is aligned to 16 bytes.
  bool suits_tensor_cores() const;
};

/// The shapes and strides of the GEMM that runs these loops, if cuBLASLt can address every operand.
/// A is the left factor, and a part of D has `part_size` elements.
std::optional<Gemm> gemm_of(cuda::LoopGroups loops, bool with_c, bool with_bias,
                            std::int64_t part_size);

/// Sets an operand's dtype, and derives its columns' alignment from `alignment`, that of its
/// address.
void set_memory(Gemm& gemm, Gemm::Slot slot, DType dtype, int alignment);

}  // namespace opweave::cublaslt
