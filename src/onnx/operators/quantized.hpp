#pragma once

#include "call.hpp"
#include "opweave/ops/quantized.hpp"

/// What ONNX's quantized operators and ONNX Runtime's share.
namespace opweave::onnx {

/// The values at input `first`, with the scale and the optional zero point that follow it.
inline Quantized quantized_at(const Call& c, std::size_t first) {
  return {c[first], c[first + 1], c.optional(first + 2)};
}

inline Array zero_of(DType dtype) { return Array::zeros({dtype, Shape{}}); }

/// `quantized_matmul` under ONNX's rules for shapes and types.
Array multiply_quantized(Quantized a, Quantized b, const Array& bias = {}, Quantization to = {});

}  // namespace opweave::onnx
