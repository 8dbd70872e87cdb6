// Unary elementwise functions, and the gated activations that are built from them.

#include <cmath>

#include "call.hpp"
#include "opweave/ops/elementwise.hpp"

namespace opweave::onnx {
namespace {

template <Array (*function)(const Array&, const Output&)>
Results unary(const Call& c) {
  return {function(c[0], {})};
}

using Formula = Array (*)(const Call&, const Array& x);

template <Formula function>
Results direct(const Call& c) {
  return {function(c, c[0])};
}

/// For a formula of several operators. A half type is computed in f32 and rounded once.
template <Formula function>
Results in_steps(const Call& c) {
  return {as(function(c, widened(c[0])), c[0].dtype())};
}

template <Formula function>
Results gated(const Call& c) {
  return {as(mul(function(c, widened(c[0])), widened(c[1])), c[0].dtype())};
}

Array times(const Array& x, double factor) { return mul(x, scalar_like(x, factor)); }
Array plus(const Array& x, double term) { return add(x, scalar_like(x, term)); }

/// ONNX keeps a NaN, whereas `sign` follows PyTorch and gives 0.
Array signum(const Call&, const Array& x) {
  return is_floating(x.dtype()) ? where(is_nan(x), x, sign(x)) : sign(x);
}
Array soft_sign(const Call&, const Array& x) { return div(x, plus(abs(x), 1)); }
Array soft_plus(const Call&, const Array& x) { return softplus(x, {.threshold = 40}); }
Array leaky(const Call& c, const Array& x) { return leaky_relu(x, {c.real("alpha", 0.01F)}); }
Array exponential(const Call& c, const Array& x) { return elu(x, {c.real("alpha", 1)}); }

Array scaled_exponential(const Call& c, const Array& x) {
  return elu(x, {c.real("alpha", 1.67326319F), c.real("gamma", 1.05070102F)});
}

Array continuous_exponential(const Call& c, const Array& x) {
  const double alpha = c.real("alpha", 1);
  return elu(x, {.alpha = alpha, .input_scale = 1 / alpha});
}

Array gaussian(const Call& c, const Array& x) {
  return gelu(x, {static_cast<GeluApproximation>(c.choice("approximate", {"none", "tanh"}))});
}

Array swish(const Call& c, const Array& x) {
  const double alpha = c.real("alpha", 1);
  return alpha == 1 ? silu(x) : mul(x, sigmoid(times(x, alpha)));
}

Array hard_sigmoid(const Call& c, const Array& x) {
  const double alpha = c.real("alpha", 0.2F);
  const double beta = c.real("beta", 0.5);
  if (alpha == 1.0F / 6 && beta == 0.5) return hardsigmoid(x);
  return clamp(plus(times(x, alpha), beta), {0, 1});
}

Array thresholded(const Call& c, const Array& x) {
  return where(greater(x, scalar_like(x, c.real("alpha", 1))), x, scalar_like(x, 0));
}

Array shrink(const Call& c, const Array& given) {
  const Array real = as_real(given);
  const double bias = c.real("bias", 0);
  // f64 cannot hold every i64, so a whole bias is added to the integers themselves.
  const Array x = given.dtype() == DType::i64 && bias == std::trunc(bias) ? given : real;
  const Array limit = scalar_like(real, c.real("lambd", 0.5));
  return where(less(real, neg(limit)), plus(x, bias),
               where(greater(real, limit), plus(x, -bias), scalar_like(x, 0)));
}

Array infinite(const Call& c, const Array& x) {
  const bool positive = c.flag("detect_positive", true);
  const bool negative = c.flag("detect_negative", true);
  if (positive != negative) return equal(x, extreme_like(x, positive));
  return positive ? is_inf(x) : broadcast_to(as(scalar(0), DType::boolean), sizes_of(x));
}

/// Before opset 13, Erf took integers too.
Results error_function(const Call& c) {
  return {is_floating(c[0].dtype()) ? erf(c[0]) : as(erf(as_real(c[0])), c[0].dtype())};
}

}  // namespace

Converters activation_operators() {
  return {
      {"Abs", unary<abs>},
      {"Acos", unary<acos>},
      {"Acosh", unary<acosh>},
      {"Asin", unary<asin>},
      {"Asinh", unary<asinh>},
      {"Atan", unary<atan>},
      {"Atanh", unary<atanh>},
      {"BitwiseNot", unary<bitwise_not>},
      {"Ceil", unary<ceil>},
      {"Celu", direct<continuous_exponential>},
      {"Cos", unary<cos>},
      {"Cosh", unary<cosh>},
      {"Elu", direct<exponential>},
      {"Erf", error_function},
      {"Exp", unary<exp>},
      {"Expm1", unary<expm1>},
      {"Floor", unary<floor>},
      {"GeGLU", gated<gaussian>},
      {"Gelu", direct<gaussian>},
      {"HardSigmoid", in_steps<hard_sigmoid>},
      {"HardSwish", unary<hardswish>},
      {"IsInf", direct<infinite>},
      {"IsNaN", unary<is_nan>},
      {"LeakyRelu", direct<leaky>},
      {"Log", unary<log>},
      {"Log1p", unary<log1p>},
      {"Mish", unary<mish>},
      {"Neg", unary<neg>},
      {"Not", unary<logical_not>},
      {"Reciprocal", unary<reciprocal>},
      {"Relu", unary<relu>},
      {"Round", unary<round>},
      {"Selu", direct<scaled_exponential>},
      {"Shrink", in_steps<shrink>},
      {"Sigmoid", unary<sigmoid>},
      {"Sign", direct<signum>},
      {"Sin", unary<sin>},
      {"Sinh", unary<sinh>},
      {"Softplus", direct<soft_plus>},
      {"Softsign", in_steps<soft_sign>},
      {"Sqrt", unary<sqrt>},
      {"SwiGLU", gated<swish>},
      {"Swish", in_steps<swish>},
      {"Tan", unary<tan>},
      {"Tanh", unary<tanh>},
      {"ThresholdedRelu", direct<thresholded>},
  };
}

}  // namespace opweave::onnx
