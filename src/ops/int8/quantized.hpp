#pragma once

#include "opweave/extend/problem.hpp"

namespace opweave {

constexpr bool is_8_bit(DType dtype) { return dtype == DType::s8 || dtype == DType::u8; }

/// The position of each operand among a quantized operator's inputs.
struct QuantizedOperands {
  static constexpr int kAbsent = -1;

  struct Part {
    int values = kAbsent;
    int scale = kAbsent;
    int zero_point = kAbsent;
  };

  /// The positions of all the inputs that the operator defines.
  explicit QuantizedOperands(const OpDef& op);
  /// The same, with kAbsent for the inputs that the call leaves out.
  explicit QuantizedOperands(const Problem& problem);

  /// In `quantized_add`, this is `a`.
  Part x;
  Part weights;
  int bias = kAbsent;
  /// A quantization that a convolution's or matmul's result is rounded to before the residual is
  /// added. Like `out`, it has only a scale and a zero point.
  Part product;
  /// In `quantized_add`, this is `b`.
  Part residual;
  Part out;
};

/// The shape in which a scale or a zero point of quantize, dequantize, requantize or quantized_add
/// broadcasts to the result.
Shape parameter_shape(const Problem& problem, int input);

/// The axis of quantized_conv's or quantized_matmul's result that has a position for each filter.
int filter_axis(const OpDef& op, int rank);

}  // namespace opweave
