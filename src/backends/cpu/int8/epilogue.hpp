#pragma once

#include <vector>

#include "kernels/cpu/elementwise/map.hpp"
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
  /// rows. An operand whose broadcast no row stride can express is expanded into the workspace.
  Int8Epilogue(const Problem& problem, Plan& plan, const Dims& order);

  /// Whether no such matrix has gaps between its rows, so that each can be treated as one long row.
  bool is_one_run() const { return is_one_run_; }
  /// The kernel's epilogue for one call. This also expands broadcast operands into the workspace.
  kernels::Rescale bind(const Arguments& arguments) const;

 private:
  struct Operand {
    int input = QuantizedOperands::kAbsent;
    DType dtype = DType::f32;
    std::int64_t stride = 0;
    std::optional<kernels::Map> spread = {};
    std::int64_t offset = 0;
  };

  Operand settle(Plan& plan, const Dims& order, int input, int threads);
  static std::byte* data_of(const Operand& operand, const Arguments& arguments);

  QuantizedOperands parts_;
  kernels::Rescale rescale_;
  DType dtype_;
  DType product_dtype_ = DType::f32;
  Operand residual_;
  std::vector<Operand> operands_;
  bool is_one_run_;
};

}  // namespace opweave::cpu
