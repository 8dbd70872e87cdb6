#pragma once

#include "kernels/cpu/int8/requantize.hpp"

namespace opweave::kernels {

/// A list with a value for each of the result's columns. With a stride of 0, one serves all.
template <class T>
struct PerColumn {
  T operator[](std::int64_t column) const { return data != nullptr ? data[column * stride] : 0; }

  const T* data = nullptr;
  std::int64_t stride = 0;
};

/// What is added to an s8 value and its zero point to give the same real number in u8.
inline constexpr std::int32_t kSignOffset = 128;

/// The inputs of an int8 GEMM or convolution, with their quantization parameters.
struct IntegerOperands {
  /// Room for the ColumnTerms of some columns, and for their weights' zero points as s8.
  struct Lists {
    ColumnTerms terms(std::int64_t at) const { return {offsets + at, scales + at, biases + at}; }

    std::int32_t* offsets;
    std::int32_t* zero_points;
    float* scales;
    float* biases;
  };

  std::int32_t as_signed(std::uint8_t weight) const {
    return has_signed_weights ? static_cast<std::int8_t>(weight) : weight - kSignOffset;
  }

  /// Fills the lists for `count` columns, and tells whether any zero point is not 0.
  bool fill_column_params(std::int64_t column, std::int64_t count, const Lists& lists) const {
    bool has_zero_point = false;
    for (std::int64_t c = 0; c < count; ++c) {
      lists.zero_points[c] = as_signed(weights_zero_points[column + c]);
      lists.scales[c] = left_code.scale * weights_scales[column + c];
      lists.biases[c] = real_bias[column + c];
      lists.offsets[c] = whole_bias[column + c];
      has_zero_point |= lists.zero_points[c] != 0;
    }
    return has_zero_point;
  }

  const std::uint8_t* left;
  QuantizationParams left_code;
  const void* weights;
  bool has_signed_weights;
  PerColumn<std::uint8_t> weights_zero_points;
  PerColumn<float> weights_scales;
  PerColumn<float> real_bias;
  PerColumn<std::int32_t> whole_bias;
};

}  // namespace opweave::kernels
