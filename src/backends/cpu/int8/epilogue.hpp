#pragma once

#include <vector>

#include "kernels/cpu/elementwise/map.hpp"
#include "kernels/cpu/int8/requantize.hpp"
#include "ops/int8/quantized.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave::cpu {

/// What the values of this dtype stand for in a call, by a scale and a zero point of one element.
kernels::QuantizationParams quantization_of(DType dtype, const QuantizedOperands::Part& part,
                                            const Arguments& arguments);

/// The result of a quantized operator, with its residual and epilogue.
class Int8Epilogue {
 public:
  /// Settles the plan's first output and those operands. The kernel writes a matrix whose rows are
  /// the result's axes in this order, but for the last, which gives its columns. An operand that is
  /// broadcast in a way that no matrix is, goes into the plan's workspace.
  Int8Epilogue(const Problem& problem, Plan& plan, const Dims& order);

  /// Whether each row of every matrix follows on from the last.
  bool is_one_run() const { return is_one_run_; }
  /// Fills the workspace.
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
