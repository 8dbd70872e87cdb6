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

/// Input `i`, with the bytes of int4 or uint4 unpacked to s8 or u8. No array if it was left out.
Array unpacked_input(const Call& c, std::size_t i);

/// Expands the scales or zero points of `x`, which have one value for each `block_size` positions
/// on `axis`, so that every position has its block's value.
Array for_each_position(const Array& parameter, const Array& x, int axis, std::int64_t block_size);

/// `quantized_matmul` under ONNX's rules for shapes and types.
Array multiply_quantized(Quantized a, Quantized b, const Array& bias = {}, Quantization to = {});

}  // namespace opweave::onnx
