#pragma once

#include "opweave/extend/problem.hpp"

namespace opweave {

constexpr bool is_8_bit(DType dtype) { return dtype == DType::s8 || dtype == DType::u8; }

/// Which inputs of a quantized operator play each part.
struct QuantizedOperands {
  static constexpr int kAbsent = -1;

  struct Part {
    int values = kAbsent;
    int scale = kAbsent;
    int zero_point = kAbsent;
  };

  /// As the operator defines them.
  explicit QuantizedOperands(const OpDef& op);
  /// Without those that the call leaves out.
  explicit QuantizedOperands(const Problem& problem);

  /// Of `quantized_add`, this is `a`.
  Part x;
  Part weights;
  int bias = kAbsent;
  /// It has no values, and neither has `out`.
  Part product;
  /// Of `quantized_add`, this is `b`.
  Part residual;
  Part out;
};

/// The shape in which a scale or a zero point of quantize, dequantize, requantize or quantized_add
/// broadcasts to the result.
Shape parameter_shape(const Problem& problem, int input);

/// The axis of a quantized product's result that has a position for each filter.
int filter_axis(const OpDef& op, int rank);

}  // namespace opweave
