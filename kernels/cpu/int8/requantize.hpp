#pragma once

#include <optional>

#include "kernels/common/dynamic_range.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

/// Requantization, the epilogue of quantized operators. It converts i32 sums or quantized values to
/// real numbers, applies the fused operations, and converts to the result's type.
namespace opweave::kernels {

/// The element type of a matrix, and its quantization. Only s8 and u8 have a scale and a zero
/// point.
struct QuantizationParams {
  Element element = Element::f32;
  float scale = 1;
  float zero_point = 0;
};

/// A row-major matrix with its quantization parameters.
struct QuantizedMatrix {
  std::byte* at(std::int64_t row, std::int64_t column) const {
    return data + (((row * stride) + column) * size_of(quantization.element));
  }

  std::byte* data = nullptr;
  /// In elements.
  std::int64_t stride = 0;
  QuantizationParams quantization = {};
};

/// The epilogue's stages, which are applied to each real number in this order.
struct Rescale {
  /// If set, the GEMM's result is quantized with these parameters and dequantized again.
  std::optional<QuantizationParams> product = {};
  /// Added unless its `data` is null. It may be the result.
  QuantizedMatrix residual = {};
  float low = -RegisterEpilogue::kInfinity;
  float high = RegisterEpilogue::kInfinity;
  /// The rest of the epilogue.
  BoundTileProgram steps = {};
  QuantizedMatrix result = {};
};

/// A rectangle of the result.
struct OutputChunk {
  std::int64_t row;
  std::int64_t rows;
  std::int64_t column;
  std::int64_t columns;
};

/// Per-column dequantization: a sum's real number is `float(sum + offset) * scale + bias`. Each
/// list starts at a chunk's first column, and must be readable for a panel's width.
struct ColumnTerms {
  const std::int32_t* offsets;
  const float* scales;
  const float* biases;
};

/// Prefetches the result and the residual for a chunk of at most a panel's width.
void fetch_ahead(const Rescale& rescale, const OutputChunk& chunk);

/// Requantizes a chunk of i32 sums, whose rows are a panel's width apart, and may overwrite them.
/// An i32 result is just `sum + offset`. It quantizes by multiplying with the scale's reciprocal.
void rescale_sums(std::int32_t* sums, const ColumnTerms& terms, const Rescale& rescale,
                  const OutputChunk& chunk);

/// Requantizes `count` elements from `x` on into the result, from this row and column on. It
/// quantizes by dividing by the scale.
void rescale_values(const std::byte* x, const QuantizationParams& code, std::int64_t count,
                    const Rescale& rescale, std::int64_t row, std::int64_t column);

ValueRange range_of(const float* values, std::int64_t count);

}  // namespace opweave::kernels
