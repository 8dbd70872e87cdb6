#pragma once

#include "opweave/extend/problem.hpp"
#include "opweave/ops/fft.hpp"

namespace opweave {

/// What a call of any FFT operator computes. A gradient is a transform in the other direction.
struct Fourier {
  /// A *half* is the first `n / 2 + 1` pairs along the last of the axes.
  enum class Kind : std::uint8_t { pairs, real_to_half, half_to_real };

  /// Checks the input and the options.
  explicit Fourier(const Problem& problem);

  /// The shape of the half, or of both operands if there is none, without the pairs' axis.
  Shape spectrum() const;

  Kind kind = Kind::pairs;
  /// Whether the exponent is positive.
  bool is_inverse;
  /// The number of points on each axis.
  Shape points;
  /// Counted from the front.
  Dims axes;
  /// What all results are multiplied by.
  double scale = 1;
  /// What the pairs of a half that also stand for their conjugates are multiplied by.
  double interior = 1;
};

inline constexpr const char* kFourierNames[] = {"fft",           "ifft",          "rfft",
                                                "irfft",         "fft_backward",  "ifft_backward",
                                                "rfft_backward", "irfft_backward"};

}  // namespace opweave
