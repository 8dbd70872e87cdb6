#pragma once

#include "backends/cuda/elementwise/maps.hpp"
#include "backends/cuda/planning.hpp"
#include "kernels/cuda/int8/requantize.hpp"
#include "ops/int8/quantized.hpp"

/// Turns the operands of a quantized operator into the structs that kernels take. Scales and zero
/// points stay on the device. Each constructor makes its operands strided in the plan.
namespace opweave::cuda {

/// An input with one value, or with one for each filter. It may be absent.
class ListInput {
 public:
  ListInput(Plan& plan, int input);

  template <class T>
  kernels::cuda::PerFilter<T> in(const Arguments& arguments) const {
    return {input_ == QuantizedOperands::kAbsent ? nullptr : arguments.input<T>(input_), stride_};
  }

 private:
  int input_;
  std::int64_t stride_ = 0;
};

/// The inputs that hold a per-tensor scale and zero point.
class QuantizationInputs {
 public:
  QuantizationInputs(Plan& plan, const QuantizedOperands::Part& part);

  kernels::cuda::QuantizationParams in(const Arguments& arguments) const;

 private:
  ListInput scale_;
  ListInput zero_point_;
  kernels::Element element_ = kernels::Element::f32;
};

/// Plans the epilogue of an int8 GEMM: everything between its i32 sums and the result. A result
/// without a destination is laid out with its filters innermost.
class Int8Epilogue {
 public:
  Int8Epilogue(const Problem& problem, Plan& plan);

  kernels::cuda::Rescale in(const Arguments& arguments) const;
  /// After the kernel, does the steps that it could not do in registers.
  void complete(const Arguments& arguments) const {
    if (rest_) rest_->run(arguments);
  }

 private:
  Int8Epilogue(const Problem& problem, Plan& plan, const QuantizedOperands& operands);

  kernels::cuda::Rescale rescale_;
  /// The index of the input for each Rescale::Slot.
  std::array<int, kernels::cuda::Rescale::kSlots> inputs_;
  bool has_integer_bias_;
  ListInput bias_;
  ListInput x_scale_;
  ListInput weights_scale_;
  QuantizationInputs product_;
  QuantizationInputs residual_;
  QuantizationInputs result_;
  std::optional<WorkspaceEpilogue> rest_;
};

}  // namespace opweave::cuda
