#pragma once

#include "opweave/ops/conv.hpp"
#include "opweave/ops/pool.hpp"

#pragma GCC visibility push(default)

/// 8-bit inference. A value `q` of s8 or u8 stands for the real number `(q - zero_point) * scale`.
/// Sums of products are exact in 32 bits, and the arithmetic on real numbers is in f32. Quantizing
/// rounds to the nearest even, saturates, and stores 0 for NaN.
///
/// A scale is f32, and a zero point has the dtype of the values. Each has one element unless a
/// function says otherwise. They are arrays, so they may change from call to call.
namespace opweave {

/// How real numbers are to be quantized. The zero point's dtype is the result's.
struct Quantization {
  Array scale = {};
  Array zero_point = {};
};

template <class T>
struct QuantizedOf {
  T values = {};
  T scale = {};
  /// As an input, 0 if left out.
  T zero_point = {};
};
using Quantized = QuantizedOf<Array>;

/// A scale or a zero point may also be a list with a value for each
/// position on `axis`, or have the rank of `x` and broadcast to it.
struct QuantizeOptions {
  std::int64_t axis = 1;
};

/// `round(x / scale) + zero_point`. `x` and the scale may also be of a half type.
Array quantize(const Array& x, const Quantization& to, const QuantizeOptions& options = {},
               const Output& out = {});

/// The real numbers, in the scale's dtype, which may also be a half type. The values may be i32.
Array dequantize(const Quantized& x, const QuantizeOptions& options = {}, const Output& out = {},
                 const Epilogue& epilogue = {});

/// `dequantize`, the epilogue and `quantize`. The epilogue of any quantized operator works on the
/// real numbers, and its operands are f32.
Array requantize(const Quantized& x, const Quantization& to, const QuantizeOptions& options = {},
                 const Output& out = {}, const Epilogue& epilogue = {});

/// Quantizes f32 to u8, with the scale and zero point that fit the range of `x` and 0. The scale is
/// 1 if all elements are 0, and NaN if any is NaN.
Quantized dynamic_quantize(const Array& x, const QuantizedOf<Output>& out = {});

/// The steps applied to the real-valued result of a quantized convolution or matmul, in this order.
/// Each is optional.
struct Requantization {
  /// Quantizes and dequantizes the result, which rounds it as if it were stored for a separate
  /// addition.
  Quantization product = {};
  /// An operand that is broadcast to the result and added. The epilogue follows.
  Quantized residual = {};
  /// The quantization of the final result. Without it, the result is f32.
  Quantization to = {};
};

/// `conv` of 8-bit values. The weights' scale and zero point may have a value for each of the M
/// filters. An f32 bias is added to the real numbers, and an i32 bias to the integer accumulators.
/// If neither `x` nor the weights have a scale, the result is the i32 accumulators. Padding stands
/// for the real number 0.
///
/// Convolutions and matmuls quantize by multiplying with the reciprocal of the scale. That may
/// round differently from `quantize` where a value is within f32's rounding of a tie.
Array quantized_conv(const Quantized& x, const Quantized& weights, const Array& bias = {},
                     const Requantization& then = {}, const ConvOptions& options = {},
                     const Output& out = {}, const Epilogue& epilogue = {});

/// As `quantized_conv`, for `matmul` of `x` [..., K] and `weights` [..., K, M], with the M columns
/// as filters.
Array quantized_matmul(const Quantized& x, const Quantized& weights, const Array& bias = {},
                       const Requantization& then = {}, const Output& out = {},
                       const Epilogue& epilogue = {});

/// The sum of the real numbers, with broadcasting. Without a scale for the result, it is f32.
Array quantized_add(const Quantized& a, const Quantized& b, const Quantization& to = {},
                    const Output& out = {}, const Epilogue& epilogue = {});

/// `avg_pool` of the real numbers. The max pools and `concat` take 8-bit values as they are.
Array quantized_avg_pool(const Quantized& x, const Quantization& to = {},
                         const AvgPoolOptions& options = {}, const Output& out = {});

}  // namespace opweave

#pragma GCC visibility pop
