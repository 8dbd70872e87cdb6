#pragma once

#include <optional>

#include "kernels/common/dynamic_range.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

/// From sums or quantized values to real numbers, and on to the result of a quantized operator.
namespace opweave::kernels {

/// What a matrix's elements stand for. Only s8 and u8 have a scale and a zero point.
struct QuantizationParams {
  Element element = Element::f32;
  float scale = 1;
  float zero_point = 0;
};

/// Its columns are adjacent.
struct QuantizedMatrix {
  std::byte* at(std::int64_t row, std::int64_t column) const {
    return data + (((row * stride) + column) * size_of(code.element));
  }

  std::byte* data = nullptr;
  /// In elements.
  std::int64_t stride = 0;
  QuantizationParams code = {};
};

/// What happens to each real number, in this order.
struct Rescale {
  /// It is quantized and dequantized.
  std::optional<QuantizationParams> product = {};
  /// Is added if it has data. It may be the result.
  QuantizedMatrix residual = {};
  float low = -RegisterEpilogue::kInfinity;
  float high = RegisterEpilogue::kInfinity;
  /// Their operands have the result's rows and columns.
  decltype(TileEpilogue::steps) steps = {};
  QuantizedMatrix result = {};
};

struct Piece {
  std::int64_t row;
  std::int64_t rows;
  std::int64_t column;
  std::int64_t columns;
};

/// A sum's real number is `float(sum + offset) * scale + bias`. Each list indirection at a piece's
/// first column and can be read for a panel's width.
struct ColumnTerms {
  const std::int32_t* offsets;
  const float* scales;
  const float* biases;
};

/// Asks for the cache lines that a piece of at most a panel's width will need.
void fetch_ahead(const Rescale& rescale, const Piece& piece);

/// `sums` has rows of a panel's width, and is overwritten. An i32 result is `sum + offset`. It
/// quantizes by the reciprocal of a scale.
void rescale_sums(std::int32_t* sums, const ColumnTerms& terms, const Rescale& rescale,
                  const Piece& piece);

/// For `count` elements from `x` on, which go to this row and column. It quantizes by division.
void rescale_values(const std::byte* x, const QuantizationParams& code, std::int64_t count,
                    const Rescale& rescale, std::int64_t row, std::int64_t column);

ValueRange range_of(const float* values, std::int64_t count);

}  // namespace opweave::kernels
