#include "opweave/ops/unary.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/reference/elementwise/formula.hpp"

namespace opweave::reference {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::ln10;
using std::numbers::ln2;
using std::numbers::sqrt2;

constexpr auto kRelu = []<class T>(T x) { return x < 0 ? T{0} : x; };
constexpr auto kSign = [](auto x) { return (x > 0) - (x < 0); };
constexpr auto kUnchanged = [](std::int64_t x) { return x; };

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double hard_logistic(double x) { return std::clamp((x + 3) / 6, 0.0, 1.0); }
double log_one_plus_exp(double x) { return x > 40 ? x : std::log1p(std::exp(x)); }

/// A bound as the kernels see it: rounded to their arithmetic, or cast to the integers' dtype.
template <class T>
T bound_for(const Call<T>& call, double bound) {
  const DType dtype = call.problem.input(0).dtype();
  if (is_floating(dtype)) return dtype == DType::f64 ? bound : static_cast<float>(bound);
  const long double half = std::ldexp(1.0L, (8 * static_cast<int>(size_of(dtype))) - 1);
  const long double lowest = dtype == DType::u8 ? 0 : -half;
  return std::isnan(bound) ? 0 : std::clamp<long double>(bound, lowest, lowest + (2 * half) - 1);
}

template <class T>
T clamp(const Call<T>& call, const T* values) {
  const auto& [min, max] = call.options.template as<ClampOptions>();
  T x = values[0];
  if (min && !std::isnan(x) && !(x >= bound_for(call, *min))) x = bound_for(call, *min);
  if (max && !std::isnan(x) && !(x <= bound_for(call, *max))) x = bound_for(call, *max);
  return x;
}

double clamp_backward(const Real& call, const double* values) {
  const auto& [min, max] = call.options.as<ClampOptions>();
  const double x = values[1];
  const bool held = (min && x <= bound_for(call, *min)) || (max && x >= bound_for(call, *max));
  return held || std::isnan(x) ? 0 : values[0];
}

/// The factor of x in GELU, and its derivative.
std::pair<double, double> gelu_factor(const GeluOptions& options, double x) {
  if (options.approximate == GeluApproximation::none) {
    return {std::erfc(-x / sqrt2) / 2, std::exp(-x * x / 2) * inv_sqrtpi / sqrt2};
  }
  const double scale = 2 * sqrt2 * inv_sqrtpi;
  const double z = scale * (x + (0.044715 * x * x * x));
  return {logistic(z), logistic(z) * logistic(-z) * scale * (1 + (3 * 0.044715 * x * x))};
}

constexpr auto kLeakyRelu = [](LeakyReluOptions o, double x) { return x > 0 ? x : o.slope * x; };
constexpr auto kLeakyReluBackward = [](LeakyReluOptions o, double g, double x) {
  return x > 0 ? g : o.slope * g;
};

constexpr auto kElu = [](EluOptions o, double x) {
  return o.scale * (x > 0 ? x : o.alpha * std::expm1(o.input_scale * x));
};
constexpr auto kEluBackward = [](EluOptions o, double g, double x) {
  return g * o.scale * (x <= 0 ? o.alpha * o.input_scale * std::exp(o.input_scale * x) : 1);
};

constexpr auto kGelu = [](GeluOptions o, double x) { return x * gelu_factor(o, x).first; };
constexpr auto kGeluBackward = [](GeluOptions o, double g, double x) {
  const auto [factor, slope] = gelu_factor(o, x);
  return g * (factor + (x * slope));
};

constexpr auto kSoftplus = [](SoftplusOptions o, double x) {
  return o.beta * x > o.threshold ? x : log_one_plus_exp(o.beta * x) / o.beta;
};
constexpr auto kSoftplusBackward = [](SoftplusOptions o, double g, double x) {
  return o.beta * x > o.threshold ? g : g * logistic(o.beta * x);
};

std::vector<Formulas> activations() {
  return {
      on_numbers("relu", kRelu),
      on_floats("relu_backward", [](double g, double y) { return y <= 0 ? 0 : g; }),
      {"clamp", {clamp<double>}, clamp<std::int64_t>},
      {"clamp_backward", {clamp_backward}},
      on_floats<LeakyReluOptions>("leaky_relu", kLeakyRelu),
      on_floats<LeakyReluOptions>("leaky_relu_backward", kLeakyReluBackward),
      on_floats<EluOptions>("elu", kElu),
      on_floats<EluOptions>("elu_backward", kEluBackward),
      on_floats<GeluOptions>("gelu", kGelu),
      on_floats<GeluOptions>("gelu_backward", kGeluBackward),
      on_floats<SoftplusOptions>("softplus", kSoftplus),
      on_floats<SoftplusOptions>("softplus_backward", kSoftplusBackward),
      on_floats("sigmoid", [](double x) { return logistic(x); }),
      on_floats("sigmoid_backward", [](double g, double y) { return g * y * (1 - y); }),
      on_floats("silu", [](double x) { return x * logistic(x); }),
      on_floats("silu_backward",
                [](double g, double x) { return g * logistic(x) * (1 + (x * logistic(-x))); }),
      on_floats("hardsigmoid", [](double x) { return hard_logistic(x); }),
      on_floats("hardsigmoid_backward",
                [](double g, double x) { return std::abs(x) < 3 ? g / 6 : 0; }),
      on_floats("hardswish", [](double x) { return x * hard_logistic(x); }),
      on_floats("hardswish_backward",
                [](double g, double x) {
                  if (x <= -3) return 0.0;
                  return x < 3 ? g * ((x / 3) + 0.5) : g;
                }),
      on_floats("mish", [](double x) { return x * std::tanh(log_one_plus_exp(x)); }),
      on_floats("mish_backward",
                [](double g, double x) {
                  const double t = std::tanh(log_one_plus_exp(x));
                  return g * (t + (x * logistic(x) * (1 - (t * t))));
                }),
  };
}

std::vector<Formulas> mathematics() {
  return {
      on_floats("exp", [](double x) { return std::exp(x); }),
      on_floats("exp_backward", [](double g, double y) { return g * y; }),
      on_floats("expm1", [](double x) { return std::expm1(x); }),
      on_floats("expm1_backward", [](double g, double y) { return g * (y + 1); }),
      on_floats("log", [](double x) { return std::log(x); }),
      on_floats("log_backward", [](double g, double x) { return g / x; }),
      on_floats("log1p", [](double x) { return std::log1p(x); }),
      on_floats("log1p_backward", [](double g, double x) { return g / (1 + x); }),
      on_floats("sqrt", [](double x) { return std::sqrt(x); }),
      on_floats("sqrt_backward", [](double g, double y) { return g / (2 * y); }),
      on_floats("erf", [](double x) { return std::erf(x); }),
      on_floats("erf_backward",
                [](double g, double x) { return g * 2 * inv_sqrtpi * std::exp(-x * x); }),
      on_floats("sin", [](double x) { return std::sin(x); }),
      on_floats("sin_backward", [](double g, double x) { return g * std::cos(x); }),
      on_floats("cos", [](double x) { return std::cos(x); }),
      on_floats("cos_backward", [](double g, double x) { return -g * std::sin(x); }),
      on_floats("tanh", [](double x) { return std::tanh(x); }),
      on_floats("tanh_backward", [](double g, double y) { return g * (1 - (y * y)); }),
      on_floats("exp2", [](double x) { return std::exp2(x); }),
      on_floats("exp2_backward", [](double g, double y) { return g * y * ln2; }),
      on_floats("log2", [](double x) { return std::log2(x); }),
      on_floats("log2_backward", [](double g, double x) { return g / (x * ln2); }),
      on_floats("log10", [](double x) { return std::log10(x); }),
      on_floats("log10_backward", [](double g, double x) { return g / (x * ln10); }),
      on_floats("tan", [](double x) { return std::tan(x); }),
      on_floats("tan_backward", [](double g, double y) { return g * (1 + (y * y)); }),
      on_floats("sinh", [](double x) { return std::sinh(x); }),
      on_floats("sinh_backward", [](double g, double x) { return g * std::cosh(x); }),
      on_floats("cosh", [](double x) { return std::cosh(x); }),
      on_floats("cosh_backward", [](double g, double x) { return g * std::sinh(x); }),
      on_floats("asinh", [](double x) { return std::asinh(x); }),
      on_floats("asinh_backward", [](double g, double x) { return g / std::hypot(x, 1); }),
      on_floats("acosh", [](double x) { return std::acosh(x); }),
      on_floats("acosh_backward", [](double g, double x) { return g / std::sqrt((x * x) - 1); }),
      on_floats("atanh", [](double x) { return std::atanh(x); }),
      on_floats("atanh_backward", [](double g, double x) { return g / (1 - (x * x)); }),
      on_floats("asin", [](double x) { return std::asin(x); }),
      on_floats("asin_backward", [](double g, double x) { return g / std::sqrt(1 - (x * x)); }),
      on_floats("acos", [](double x) { return std::acos(x); }),
      on_floats("acos_backward", [](double g, double x) { return -g / std::sqrt(1 - (x * x)); }),
      on_floats("atan", [](double x) { return std::atan(x); }),
      on_floats("atan_backward", [](double g, double x) { return g / (1 + (x * x)); }),
      on_floats("rsqrt", [](double x) { return 1 / std::sqrt(x); }),
      on_floats("rsqrt_backward", [](double g, double y) { return -g * y * y * y / 2; }),
      on_floats("reciprocal", [](double x) { return 1 / x; }),
      on_floats("reciprocal_backward", [](double g, double y) { return -g * y * y; }),
      on_numbers("neg", [](auto x) { return -x; }),
      on_floats("neg_backward", [](double g) { return -g; }),
      on_numbers(
          "abs", [](double x) { return std::abs(x); }, [](std::int64_t x) { return x * kSign(x); }),
      on_floats("abs_backward", [](double g, double x) { return g * kSign(x); }),
      on_numbers("sign", kSign),
      on_numbers(
          "floor", [](double x) { return std::floor(x); }, kUnchanged),
      on_numbers(
          "ceil", [](double x) { return std::ceil(x); }, kUnchanged),
      on_numbers(
          "round", [](double x) { return std::nearbyint(x); }, kUnchanged),
      on_numbers(
          "trunc", [](double x) { return std::trunc(x); }, kUnchanged),
      on_numbers("is_nan", [](auto x) { return std::isnan(x); }),
      on_numbers("is_inf", [](auto x) { return std::isinf(x); }),
      on_numbers("logical_not", [](auto x) { return x == 0; }),
      {"bitwise_not",
       {},
       [](const Exact& call, const std::int64_t* x) {
         return call.problem.result().dtype == DType::boolean ? 1 - *x : ~*x;
       }},
  };
}

}  // namespace

std::vector<Formulas> unary_formulas() {
  std::vector<Formulas> all = activations();
  std::ranges::move(mathematics(), std::back_inserter(all));
  return all;
}

void add_unary_kernels(std::vector<Kernel>& kernels) {
  std::ranges::transform(unary_formulas(), std::back_inserter(kernels), kernel_of);
}

}  // namespace opweave::reference
