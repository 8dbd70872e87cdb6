#pragma once

#include <cmath>

#include "kernels/common/element.hpp"

/// From the sums over a set of elements to the terms that normalize it.
///
/// Sums are of `x - pivot`, with the pivot among the data or at its mean. Far from zero, sums of
/// `x` itself would lose the variance to cancellation.
namespace opweave::kernels::norms {

struct Moments {
  double mean;
  double variance;
};

/// `share` is one over the number of elements.
OW_HOST_DEVICE inline Moments moments_of(double pivot, double deviations, double squares,
                                         double share) {
  const double shift = deviations * share;
  const double variance = (squares * share) - (shift * shift);
  return {deviations == 0 ? pivot : pivot + shift, variance < 0 ? 0 : variance};
}

OW_HOST_DEVICE inline double rstd_of(double variance, double epsilon) {
  return 1 / std::sqrt(variance + epsilon);
}

/// `(x - pivot) * gain + offset`.
struct Affine {
  float pivot;
  float gain;
  float offset;
};

/// `(x - mean) * gain + bias`, with the part of the mean that f32 cannot hold in the offset.
OW_HOST_DEVICE inline Affine affine_of(double mean, double gain, double bias) {
  const auto pivot = static_cast<float>(mean);
  const double offset = pivot == mean ? bias : bias + ((pivot - mean) * gain);
  return {pivot, static_cast<float>(gain), static_cast<float>(offset)};
}

}  // namespace opweave::kernels::norms
