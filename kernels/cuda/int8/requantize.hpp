#pragma once

#include "kernels/cuda/int8/quantization_params.hpp"
#include "kernels/cuda/threads/nest.hpp"

namespace opweave::kernels::cuda {

/// A value for each filter. The stride is 0 if they share one, and `data` is null if there is none.
template <class T>
struct PerFilter {
  OW_HOST_DEVICE T operator[](std::int64_t filter) const {
    return data != nullptr ? data[filter * stride] : 0;
  }

  const T* data = nullptr;
  std::int64_t stride = 0;
};

/// The epilogue of an int8 GEMM: how its exact i32 sums become the result. The result is seen as
/// [lines][filters], with any strides. It may be exactly the residual or an operand of a step.
struct Rescale {
  static constexpr int kMostSteps = 4;
  /// The arrays that each loop has a stride for, in elements. From `operand` on, they are the
  /// operands of the elementwise steps.
  enum Slot : std::uint8_t { result, residual, operand };
  static constexpr int kSlots = int{operand} + kMostSteps;
  using Lines = Nest<kSlots>;

  Lines lines;
  std::int64_t filter_strides[kSlots] = {};
  /// Null for an operand that is absent.
  std::byte* data[kSlots] = {};

  PerFilter<std::int32_t> integer_bias;
  /// If it is null, the result is the i32 sums, and none of the fields below apply.
  const float* x_scale = nullptr;
  PerFilter<float> weights_scale;
  PerFilter<float> real_bias;
  QuantizationParams product_params;
  QuantizationParams residual_params;
  /// The first steps of the epilogue, which are done in registers: their functors' numbers, and the
  /// bounds of any that clamps.
  int functors[kMostSteps] = {};
  double bounds[kMostSteps][2] = {};
  int steps = 0;
  QuantizationParams result_params;
};

}  // namespace opweave::kernels::cuda
