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

/// What becomes of the exact sums of a quantized product. The result is lines of filters, in any
/// strides, and may be exactly the residual or an operand of the epilogue.
struct Rescale {
  static constexpr int kMostSteps = 4;
  /// What the strides move, in elements. The last ones are the operands of the epilogue's steps.
  enum Slot : std::uint8_t { result, residual, operand };
  static constexpr int kSlots = int{operand} + kMostSteps;
  using Lines = Nest<kSlots>;

  Lines lines;
  std::int64_t filter_strides[kSlots] = {};
  /// Null for an operand that is absent.
  std::byte* data[kSlots] = {};

  PerFilter<std::int32_t> whole_bias;
  /// Without it the result is the sums, and nothing below applies.
  const float* x_scale = nullptr;
  PerFilter<float> weights_scale;
  PerFilter<float> real_bias;
  QuantizationParams product_code;
  QuantizationParams residual_code;
  /// The epilogue, by the numbers of `find_functor`.
  int functors[kMostSteps] = {};
  int steps = 0;
  QuantizationParams result_code;
};

}  // namespace opweave::kernels::cuda
