#pragma once

#include <optional>

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

/// Functions of one element. A result has the shape and layout of `x` and, unless it is bool, its
/// dtype. Functions take floats only, except where they say otherwise.
///
/// A backward function gives the gradient of `x` from `grad`, the gradient of the result. If it
/// asks for `result` and not for `x`, the forward call may overwrite `x`.
namespace opweave {

/// `max(x, 0)`, keeping NaN. Takes integers.
Array relu(const Array& x, const Output& out = {});
Array relu_backward(const Array& grad, const Array& result, const Output& out = {});

/// For integers, a bound is first cast to their dtype.
struct ClampOptions {
  std::optional<double> min = {};
  std::optional<double> max = {};
};

/// `minimum(maximum(x, min), max)`, keeping NaN, which is also hardtanh and ReLU6. Takes integers.
Array clamp(const Array& x, const ClampOptions& options = {}, const Output& out = {});
/// The gradient is 0 at a bound.
Array clamp_backward(const Array& grad, const Array& x, const ClampOptions& options = {},
                     const Output& out = {});

struct LeakyReluOptions {
  double slope = 0.01;
};

/// `x > 0 ? x : slope * x`.
Array leaky_relu(const Array& x, const LeakyReluOptions& options = {}, const Output& out = {});
Array leaky_relu_backward(const Array& grad, const Array& x, const LeakyReluOptions& options = {},
                          const Output& out = {});

struct EluOptions {
  double alpha = 1;
  double scale = 1;
  double input_scale = 1;
};

/// `scale * (x > 0 ? x : alpha * expm1(input_scale * x))`, which is also SELU and CELU.
Array elu(const Array& x, const EluOptions& options = {}, const Output& out = {});
Array elu_backward(const Array& grad, const Array& x, const EluOptions& options = {},
                   const Output& out = {});

enum class GeluApproximation : std::uint8_t { none, tanh };
std::span<const std::string_view> choices(GeluApproximation);

struct GeluOptions {
  GeluApproximation approximate = GeluApproximation::none;
};

/// `x * (1 + erf(x / sqrt(2))) / 2`. The approximation has
/// `tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))` in place of the error function.
Array gelu(const Array& x, const GeluOptions& options = {}, const Output& out = {});
Array gelu_backward(const Array& grad, const Array& x, const GeluOptions& options = {},
                    const Output& out = {});

struct SoftplusOptions {
  double beta = 1;
  double threshold = 20;
};

/// `log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` is above the threshold.
Array softplus(const Array& x, const SoftplusOptions& options = {}, const Output& out = {});
Array softplus_backward(const Array& grad, const Array& x, const SoftplusOptions& options = {},
                        const Output& out = {});

/// `1 / (1 + exp(-x))`.
Array sigmoid(const Array& x, const Output& out = {});
Array sigmoid_backward(const Array& grad, const Array& result, const Output& out = {});

/// `x * sigmoid(x)`.
Array silu(const Array& x, const Output& out = {});
Array silu_backward(const Array& grad, const Array& x, const Output& out = {});

/// `clamp(x / 6 + 1 / 2, 0, 1)`.
Array hardsigmoid(const Array& x, const Output& out = {});
Array hardsigmoid_backward(const Array& grad, const Array& x, const Output& out = {});

/// `x * hardsigmoid(x)`.
Array hardswish(const Array& x, const Output& out = {});
Array hardswish_backward(const Array& grad, const Array& x, const Output& out = {});

/// `x * tanh(softplus(x))`.
Array mish(const Array& x, const Output& out = {});
Array mish_backward(const Array& grad, const Array& x, const Output& out = {});

/// As in the C library.
Array exp(const Array& x, const Output& out = {});
Array expm1(const Array& x, const Output& out = {});
Array log(const Array& x, const Output& out = {});
Array log1p(const Array& x, const Output& out = {});
Array sqrt(const Array& x, const Output& out = {});
Array erf(const Array& x, const Output& out = {});
Array sin(const Array& x, const Output& out = {});
Array cos(const Array& x, const Output& out = {});
Array tanh(const Array& x, const Output& out = {});
Array exp_backward(const Array& grad, const Array& result, const Output& out = {});
Array expm1_backward(const Array& grad, const Array& result, const Output& out = {});
Array log_backward(const Array& grad, const Array& x, const Output& out = {});
Array log1p_backward(const Array& grad, const Array& x, const Output& out = {});
Array sqrt_backward(const Array& grad, const Array& result, const Output& out = {});
Array erf_backward(const Array& grad, const Array& x, const Output& out = {});
Array sin_backward(const Array& grad, const Array& x, const Output& out = {});
Array cos_backward(const Array& grad, const Array& x, const Output& out = {});
Array tanh_backward(const Array& grad, const Array& result, const Output& out = {});

/// As in the C library. `exp2`, `log2` and `log10` are exact at the powers of their base.
Array exp2(const Array& x, const Output& out = {});
Array log2(const Array& x, const Output& out = {});
Array log10(const Array& x, const Output& out = {});
Array tan(const Array& x, const Output& out = {});
Array sinh(const Array& x, const Output& out = {});
Array cosh(const Array& x, const Output& out = {});
Array asinh(const Array& x, const Output& out = {});
Array acosh(const Array& x, const Output& out = {});
Array atanh(const Array& x, const Output& out = {});
Array exp2_backward(const Array& grad, const Array& result, const Output& out = {});
Array log2_backward(const Array& grad, const Array& x, const Output& out = {});
Array log10_backward(const Array& grad, const Array& x, const Output& out = {});
Array tan_backward(const Array& grad, const Array& result, const Output& out = {});
Array sinh_backward(const Array& grad, const Array& x, const Output& out = {});
Array cosh_backward(const Array& grad, const Array& x, const Output& out = {});
Array asinh_backward(const Array& grad, const Array& x, const Output& out = {});
Array acosh_backward(const Array& grad, const Array& x, const Output& out = {});
Array atanh_backward(const Array& grad, const Array& x, const Output& out = {});

/// The inverse sine, in radians from -pi/2 to pi/2. It is NaN outside [-1, 1].
Array asin(const Array& x, const Output& out = {});
Array asin_backward(const Array& grad, const Array& x, const Output& out = {});

/// The inverse cosine, in radians from 0 to pi. It is NaN outside [-1, 1].
Array acos(const Array& x, const Output& out = {});
Array acos_backward(const Array& grad, const Array& x, const Output& out = {});

/// The inverse tangent, in radians from -pi/2 to pi/2.
Array atan(const Array& x, const Output& out = {});
Array atan_backward(const Array& grad, const Array& x, const Output& out = {});

/// `1 / sqrt(x)` and `1 / x`.
Array rsqrt(const Array& x, const Output& out = {});
Array reciprocal(const Array& x, const Output& out = {});
Array rsqrt_backward(const Array& grad, const Array& result, const Output& out = {});
Array reciprocal_backward(const Array& grad, const Array& result, const Output& out = {});

/// These take integers, which wrap around.
Array neg(const Array& x, const Output& out = {});
Array abs(const Array& x, const Output& out = {});
Array neg_backward(const Array& grad, const Output& out = {});
Array abs_backward(const Array& grad, const Array& x, const Output& out = {});

/// Step functions, which take integers and have no gradient. The sign of NaN is 0, and `round`
/// takes a tie to the even number.
Array sign(const Array& x, const Output& out = {});
Array floor(const Array& x, const Output& out = {});
Array ceil(const Array& x, const Output& out = {});
Array round(const Array& x, const Output& out = {});
Array trunc(const Array& x, const Output& out = {});

/// These take any dtype and give bool. Anything but zero is true.
Array is_nan(const Array& x, const Output& out = {});
Array is_inf(const Array& x, const Output& out = {});
Array logical_not(const Array& x, const Output& out = {});

/// Takes integers and bool only.
Array bitwise_not(const Array& x, const Output& out = {});

}  // namespace opweave

#pragma GCC visibility pop
