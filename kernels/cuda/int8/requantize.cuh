#pragma once

#include "kernels/cuda/elementwise/functors.cuh"
#include "kernels/cuda/int8/quantization_params.cuh"
#include "kernels/cuda/int8/requantize.hpp"

namespace opweave::kernels::cuda {

/// Applies a Rescale in one thread, keeping the parameters that all filters share in registers.
class Rescaler {
 public:
  __device__ explicit Rescaler(const Rescale& rescale)
      : r_(rescale),
        x_scale_(rescale.x_scale != nullptr ? *rescale.x_scale : 1),
        product_(LoadedQuantization::of(rescale.product_params)),
        residual_(LoadedQuantization::of(rescale.residual_params)),
        result_(LoadedQuantization::of(rescale.result_params)),
        over_product_scale_(1 / product_.scale),
        over_result_scale_(1 / result_.scale) {}

  /// `sum` is unsigned because it wraps around.
  __device__ void write(const Rescale::Lines::Offsets& line, std::int64_t filter,
                        std::uint32_t sum) const {
    const auto whole = static_cast<std::int32_t>(sum + r_.integer_bias[filter]);
    if (r_.x_scale == nullptr) {
      at<std::int32_t>(Rescale::result, line, filter) = whole;
      return;
    }
    const float value = real(line, filter, whole);
    if (r_.result_params.scale == nullptr) {
      at<float>(Rescale::result, line, filter) = value;
    } else {
      at<std::uint8_t>(Rescale::result, line, filter) =
          narrow_to_byte(result_.element, result_.whole(__fmul_rn(value, over_result_scale_)));
    }
  }

 private:
  template <class T>
  __device__ T& at(int slot, const Rescale::Lines::Offsets& line, std::int64_t filter) const {
    return reinterpret_cast<T*>(r_.data[slot])[line[slot] + (filter * r_.filter_strides[slot])];
  }

  __device__ float real(const Rescale::Lines::Offsets& line, std::int64_t filter,
                        std::int32_t sum) const {
    float value =
        __fmul_rn(static_cast<float>(sum), __fmul_rn(x_scale_, r_.weights_scale[filter])) +
        r_.real_bias[filter];
    if (r_.product_params.scale != nullptr)
      value = product_.real(product_.whole(__fmul_rn(value, over_product_scale_)));
    if (r_.data[Rescale::residual] != nullptr) {
      value += residual_.real(
          widen_byte(residual_.element, at<std::uint8_t>(Rescale::residual, line, filter)));
    }
#pragma unroll 1
    for (int step = 0; step < r_.steps; ++step) {
      functors::with_functor(r_.functors[step], [&]<class Functor>(Functor) {
        if constexpr (functors::kIsShorthand<Functor>) {
          value = functors::apply<Functor>(r_.bounds[step], [&](int i) {
            return i == 0 ? value : at<float>(Rescale::operand + step, line, filter);
          });
        }
      });
    }
    return value;
  }

  const Rescale& r_;
  float x_scale_;
  LoadedQuantization product_;
  LoadedQuantization residual_;
  LoadedQuantization result_;
  float over_product_scale_;
  float over_result_scale_;
};

}  // namespace opweave::kernels::cuda
