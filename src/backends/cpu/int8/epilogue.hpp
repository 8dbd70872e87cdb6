#pragma once

#include <vector>

#include "backends/cpu/elementwise/maps.hpp"
#include "kernels/cpu/int8/requantize.hpp"
#include "ops/int8/quantized.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave::cpu {

/// The quantization parameters of an operand of this dtype, read from the call's arguments. Its
/// scale and zero point have one element each.
kernels::QuantizationParams quantization_of(DType dtype, const QuantizedOperands::Part& part,
                                            const Arguments& arguments);

/// The result of a quantized operator, with its residual and epilogue.
class Int8Epilogue {
 public:
  /// Chooses the layouts of the plan's first output, the residual and the epilogue's operands. The
  /// kernel sees each as a matrix: the last axis in `order` gives the columns, and the others the
  /// rows. A residual whose broadcast no row stride can express is expanded into the workspace.
  Int8Epilogue(const Problem& problem, Plan& plan, const Dims& order);

  /// Whether no such matrix has gaps between its rows, so that each can be treated as one long row.
  bool has_adjacent_rows() const { return has_adjacent_rows_; }
  /// The kernel's epilogue for one call. This also expands a broadcast residual into the workspace.
  kernels::Rescale bind(const Arguments& arguments) const;

 private:
  struct Operand {
    int input = QuantizedOperands::kAbsent;
    DType dtype = DType::f32;
    std::int64_t stride = 0;
    std::optional<kernels::Map> spread = {};
    std::int64_t offset = 0;
  };

  Operand lay_out_residual(Plan& plan, const Dims& order, int input, int threads);
  static std::byte* data_of(const Operand& operand, const Arguments& arguments);

  QuantizedOperands parts_;
  kernels::Rescale rescale_;
  DType dtype_;
  DType product_dtype_ = DType::f32;
  Operand residual_;
  TileSteps steps_;
  bool has_adjacent_rows_;
};

}  // namespace opweave::cpu
