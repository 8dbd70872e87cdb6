#pragma once

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

/// Discrete Fourier transforms of any length, over one or more axes.
///
/// Complex values are *pairs*: an array of floats whose last axis has size 2, and holds the real
/// and the imaginary part. `axes` does not count that axis, so -1 is the one before it. Half types
/// are transformed in f32. A NaN or an infinity may turn all results of its own transform into NaN.
namespace opweave {

/// The direction that is divided by the number of points, as in NumPy. `ortho` divides both by its
/// square root.
enum class FftNorm : std::uint8_t { backward, ortho, forward };
std::span<const std::string_view> choices(FftNorm);

struct FftOptions {
  /// At least one axis, and none twice. None of them may be empty.
  Dims axes = {-1};
  FftNorm norm = FftNorm::backward;
};

/// `y[k] = sum(x[j] * exp(-2 pi i j k / n))` along each axis, from pairs to pairs.
Array fft(const Array& x, const FftOptions& options = {}, const Output& out = {});
/// The inverse of fft with the same options.
Array ifft(const Array& x, const FftOptions& options = {}, const Output& out = {});

/// The fft of real values, as pairs. Of the last of `axes` it keeps the first `n / 2 + 1` results,
/// since the others are their conjugates.
Array rfft(const Array& x, const FftOptions& options = {}, const Output& out = {});

struct IrfftOptions {
  Dims axes = {-1};
  FftNorm norm = FftNorm::backward;
  /// The result's size along the last of `axes`, where `x` has `length / 2 + 1` pairs. It is even
  /// if not given.
  std::optional<std::int64_t> length = {};
};

/// The inverse of rfft, from pairs to real values. The last of `axes` is transformed last, and
/// ignores the imaginary parts at 0 and at `length / 2` of an even length.
Array irfft(const Array& x, const IrfftOptions& options = {}, const Output& out = {});

/// Each backward takes the gradient of the result and gives that of `x`. The two parts of a pair
/// count as two real numbers.
Array fft_backward(const Array& grad, const FftOptions& options = {}, const Output& out = {});
Array ifft_backward(const Array& grad, const FftOptions& options = {}, const Output& out = {});
Array rfft_backward(const Array& grad, const Shape& x_shape, const FftOptions& options = {},
                    const Output& out = {});
Array irfft_backward(const Array& grad, const IrfftOptions& options = {}, const Output& out = {});

}  // namespace opweave

#pragma GCC visibility pop
