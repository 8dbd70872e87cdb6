#include "opweave/ops/unary.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/define.hpp"
#include "ops/elementwise/operand_dtypes.hpp"

namespace opweave {
namespace {

/// What the backward operator reads beside `grad`, if there is one.
enum class Backward : std::uint8_t { none, from_grad, from_x, from_result };

/// What passes need to know of a function.
enum class Curve : std::uint8_t {
  smooth,
  /// Its slope is bounded, and its values are precise enough in bf16.
  activation,
  /// An activation whose gradient jumps.
  kinked,
  steps,
};

using Scalars = std::array<double, 3>;
using Limits = std::numeric_limits<double>;

/// Narrow integers are computed in 64 bits, where a bound outside their range would wrap around.
double saturated(double bound, DType dtype) {
  if (is_floating(dtype) || dtype == DType::i64) return bound;
  const double count = std::ldexp(1.0, static_cast<int>(8 * size_of(dtype)));
  const double lowest = dtype == DType::u8 ? 0 : -count / 2;
  return std::isnan(bound) ? 0 : std::clamp(bound, lowest, lowest + count - 1);
}

Scalars bounds(OptionsView options, DType dtype) {
  const auto& [min, max] = options.as<ClampOptions>();
  return {saturated(min.value_or(-Limits::infinity()), dtype),
          saturated(max.value_or(Limits::infinity()), dtype)};
}

/// An infinite x would reach an infinite bound, and lose its gradient.
Scalars bounds_or_nan(OptionsView options, DType /*dtype*/) {
  const auto& [min, max] = options.as<ClampOptions>();
  return {min.value_or(Limits::quiet_NaN()), max.value_or(Limits::quiet_NaN())};
}

template <class T, double T::*... kMembers>
Scalars members(OptionsView options, DType /*dtype*/) {
  return {(options.as<T>().*kMembers)...};
}

template <OpName functor>
std::string_view if_approximate(OptionsView options, DType /*dtype*/) {
  return options.as<GeluOptions>().approximate == GeluApproximation::tanh ? functor.letters.data()
                                                                          : "";
}

std::string_view logical_for_bools(OptionsView /*options*/, DType dtype) {
  return dtype == DType::boolean ? "logical_not" : "";
}

struct Unary {
  std::string name;
  Operands operands;
  Backward backward;
  std::string summary;
  Curve curve = Curve::smooth;
  Schema options = no_options();
  /// The `variant` and `scalars` of the function, and those of its gradient if they differ.
  ElementwiseDef functor = {};
  std::optional<ElementwiseDef> gradient_functor = {};
};

std::vector<Unary> table() {
  using enum Operands;
  using enum Backward;
  using enum Curve;
  using Elu = EluOptions;
  using Softplus = SoftplusOptions;
  return {
      {"relu", numbers, from_result, "max(x, 0), keeping NaN.", kinked},
      {"clamp",
       numbers,
       from_x,
       "x held between the bounds that are given, keeping NaN.",
       kinked,
       schema_of(run_time("min", &ClampOptions::min), run_time("max", &ClampOptions::max)),
       {.scalars = bounds},
       ElementwiseDef{.scalars = bounds_or_nan}},
      {"leaky_relu",
       floats,
       from_x,
       "x if it is positive, otherwise slope * x.",
       kinked,
       schema_of(run_time("slope", &LeakyReluOptions::slope)),
       {.scalars = members<LeakyReluOptions, &LeakyReluOptions::slope>}},
      {"elu",
       floats,
       from_x,
       "scale * (x if it is positive, else alpha * expm1(input_scale * x)).",
       kinked,
       schema_of(run_time("alpha", &Elu::alpha), run_time("scale", &Elu::scale),
                 run_time("input_scale", &Elu::input_scale)),
       {.scalars = members<Elu, &Elu::alpha, &Elu::scale, &Elu::input_scale>}},
      {"gelu",
       floats,
       from_x,
       "x times the normal distribution function, exact or through tanh.",
       activation,
       schema_of(field("approximate", &GeluOptions::approximate)),
       {.variant = if_approximate<"gelu_tanh">},
       ElementwiseDef{.variant = if_approximate<"gelu_tanh_backward">}},
      {"softplus",
       floats,
       from_x,
       "log(1 + exp(beta * x)) / beta, or x above the threshold.",
       activation,
       schema_of(run_time("beta", &Softplus::beta), run_time("threshold", &Softplus::threshold)),
       {.scalars = members<Softplus, &Softplus::beta, &Softplus::threshold>}},
      {"sigmoid", floats, from_result, "1 / (1 + exp(-x)).", activation},
      {"silu", floats, from_x, "x * sigmoid(x).", activation},
      {"hardsigmoid", floats, from_x, "x / 6 + 1 / 2, held between 0 and 1.", kinked},
      {"hardswish", floats, from_x, "x * hardsigmoid(x).", kinked},
      {"mish", floats, from_x, "x * tanh(softplus(x)).", activation},
      {"exp", floats, from_result, "e to the power of x."},
      {"expm1", floats, from_result, "exp(x) - 1, accurate near 0."},
      {"log", floats, from_x, "The natural logarithm."},
      {"log1p", floats, from_x, "log(1 + x), accurate near 0."},
      {"sqrt", floats, from_result, "The square root."},
      {"erf", floats, from_x, "The error function."},
      {"sin", floats, from_x, "The sine."},
      {"cos", floats, from_x, "The cosine."},
      {"tanh", floats, from_result, "The hyperbolic tangent.", activation},
      {"exp2", floats, from_result, "2 to the power of x."},
      {"log2", floats, from_x, "The logarithm to base 2."},
      {"log10", floats, from_x, "The logarithm to base 10."},
      {"tan", floats, from_result, "The tangent."},
      {"sinh", floats, from_x, "The hyperbolic sine."},
      {"cosh", floats, from_x, "The hyperbolic cosine."},
      {"asinh", floats, from_x, "The inverse hyperbolic sine."},
      {"acosh", floats, from_x, "The inverse hyperbolic cosine."},
      {"atanh", floats, from_x, "The inverse hyperbolic tangent."},
      {"asin", floats, from_x, "The inverse sine."},
      {"acos", floats, from_x, "The inverse cosine."},
      {"atan", floats, from_x, "The inverse tangent."},
      {"rsqrt", floats, from_result, "1 / sqrt(x)."},
      {"reciprocal", floats, from_result, "1 / x."},
      {"neg", numbers, from_grad, "-x.", activation},
      {"abs", numbers, from_x, "The absolute value.", kinked},
      {"sign", numbers, none, "-1, 0 or 1, and 0 for NaN.", steps},
      {"floor", numbers, none, "x rounded down.", steps},
      {"ceil", numbers, none, "x rounded up.", steps},
      {"round", numbers, none, "The nearest whole number, and the even one of two.", steps},
      {"trunc", numbers, none, "x rounded toward zero.", steps},
      {"is_nan", predicate, none, "Whether x is NaN.", steps},
      {"is_inf", predicate, none, "Whether x is infinite.", steps},
      {"logical_not", predicate, none, "Whether x is zero.", steps},
      {"bitwise_not",
       bits,
       none,
       "x with every bit flipped, or not x for bool.",
       steps,
       no_options(),
       {.variant = logical_for_bools}},
  };
}

OpDef forward_of(const Unary& unary) {
  using enum ElementwiseDef::Conditioning;
  const bool is_activation = unary.curve == Curve::activation || unary.curve == Curve::kinked;
  ElementwiseDef traits = unary.functor;
  traits.terms = {{unary.name, {0}}};
  traits.conditioning = is_activation ? good : unary.curve == Curve::steps ? discontinuous : poor;
  return {
      .name = unary.name,
      .summary = unary.summary,
      .inputs = {{"x"}},
      .outputs = {{"out"}},
      .options = unary.options,
      .infer = [operands = unary.operands](const Problem& p) -> Specs {
        return {Spec{expect_operands(p, 0, operands), p.input(0).shape()}};
      },
      .takes_epilogue = may_give_floats(unary.operands),
      .elementwise = std::move(traits),
      .narrowing = {is_activation ? Narrowing::When::if_data_is_narrow : Narrowing::When::never}};
}

OpDef backward_of(const Unary& unary) {
  std::vector<InputDef> inputs = {{"grad"}};
  ElementwiseDef traits = unary.gradient_functor.value_or(unary.functor);
  traits.terms = {{unary.name + "_backward", {0}}};
  if (unary.curve == Curve::kinked)
    traits.conditioning = ElementwiseDef::Conditioning::discontinuous;
  if (unary.backward != Backward::from_grad) {
    traits.terms[0].inputs.push_back(1);
    inputs.push_back({unary.backward == Backward::from_x ? "x" : "result"});
  }
  return {.name = unary.name + "_backward",
          .summary = text("The gradient of ", unary.name, "."),
          .inputs = std::move(inputs),
          .outputs = {{"grad_x"}},
          .options = unary.options,
          .infer = [](const Problem& p) -> Specs {
            const int last = p.input_count() - 1;
            Expect(p, last).floating();
            Expect(p, 0).dtype_of(last).shape(p.input(last).shape());
            return {spec_of(p.input(0))};
          },
          .takes_epilogue = true,
          .elementwise = std::move(traits)};
}

}  // namespace

std::vector<OpDef> unary_operators() {
  std::vector<OpDef> operators;
  for (const Unary& unary : table()) {
    operators.push_back(forward_of(unary));
    if (unary.backward != Backward::none) operators.push_back(backward_of(unary));
  }
  return operators;
}

std::span<const std::string_view> choices(GeluApproximation) {
  static constexpr std::string_view kNames[] = {"none", "tanh"};
  return kNames;
}

Array relu(const Array& x, const Output& out) { return call<"relu">({x}, NoOptions{}, out); }
Array clamp(const Array& x, const ClampOptions& options, const Output& out) {
  return call<"clamp">({x}, options, out);
}
Array leaky_relu(const Array& x, const LeakyReluOptions& options, const Output& out) {
  return call<"leaky_relu">({x}, options, out);
}
Array elu(const Array& x, const EluOptions& options, const Output& out) {
  return call<"elu">({x}, options, out);
}
Array gelu(const Array& x, const GeluOptions& options, const Output& out) {
  return call<"gelu">({x}, options, out);
}
Array softplus(const Array& x, const SoftplusOptions& options, const Output& out) {
  return call<"softplus">({x}, options, out);
}
Array sigmoid(const Array& x, const Output& out) { return call<"sigmoid">({x}, NoOptions{}, out); }
Array silu(const Array& x, const Output& out) { return call<"silu">({x}, NoOptions{}, out); }
Array hardsigmoid(const Array& x, const Output& out) {
  return call<"hardsigmoid">({x}, NoOptions{}, out);
}
Array hardswish(const Array& x, const Output& out) {
  return call<"hardswish">({x}, NoOptions{}, out);
}
Array mish(const Array& x, const Output& out) { return call<"mish">({x}, NoOptions{}, out); }
Array exp(const Array& x, const Output& out) { return call<"exp">({x}, NoOptions{}, out); }
Array expm1(const Array& x, const Output& out) { return call<"expm1">({x}, NoOptions{}, out); }
Array log(const Array& x, const Output& out) { return call<"log">({x}, NoOptions{}, out); }
Array log1p(const Array& x, const Output& out) { return call<"log1p">({x}, NoOptions{}, out); }
Array sqrt(const Array& x, const Output& out) { return call<"sqrt">({x}, NoOptions{}, out); }
Array erf(const Array& x, const Output& out) { return call<"erf">({x}, NoOptions{}, out); }
Array sin(const Array& x, const Output& out) { return call<"sin">({x}, NoOptions{}, out); }
Array cos(const Array& x, const Output& out) { return call<"cos">({x}, NoOptions{}, out); }
Array tanh(const Array& x, const Output& out) { return call<"tanh">({x}, NoOptions{}, out); }
Array exp2(const Array& x, const Output& out) { return call<"exp2">({x}, NoOptions{}, out); }
Array log2(const Array& x, const Output& out) { return call<"log2">({x}, NoOptions{}, out); }
Array log10(const Array& x, const Output& out) { return call<"log10">({x}, NoOptions{}, out); }
Array tan(const Array& x, const Output& out) { return call<"tan">({x}, NoOptions{}, out); }
Array sinh(const Array& x, const Output& out) { return call<"sinh">({x}, NoOptions{}, out); }
Array cosh(const Array& x, const Output& out) { return call<"cosh">({x}, NoOptions{}, out); }
Array asinh(const Array& x, const Output& out) { return call<"asinh">({x}, NoOptions{}, out); }
Array acosh(const Array& x, const Output& out) { return call<"acosh">({x}, NoOptions{}, out); }
Array atanh(const Array& x, const Output& out) { return call<"atanh">({x}, NoOptions{}, out); }
Array asin(const Array& x, const Output& out) { return call<"asin">({x}, NoOptions{}, out); }
Array acos(const Array& x, const Output& out) { return call<"acos">({x}, NoOptions{}, out); }
Array atan(const Array& x, const Output& out) { return call<"atan">({x}, NoOptions{}, out); }
Array rsqrt(const Array& x, const Output& out) { return call<"rsqrt">({x}, NoOptions{}, out); }
Array reciprocal(const Array& x, const Output& out) {
  return call<"reciprocal">({x}, NoOptions{}, out);
}
Array neg(const Array& x, const Output& out) { return call<"neg">({x}, NoOptions{}, out); }
Array abs(const Array& x, const Output& out) { return call<"abs">({x}, NoOptions{}, out); }
Array sign(const Array& x, const Output& out) { return call<"sign">({x}, NoOptions{}, out); }
Array floor(const Array& x, const Output& out) { return call<"floor">({x}, NoOptions{}, out); }
Array ceil(const Array& x, const Output& out) { return call<"ceil">({x}, NoOptions{}, out); }
Array round(const Array& x, const Output& out) { return call<"round">({x}, NoOptions{}, out); }
Array trunc(const Array& x, const Output& out) { return call<"trunc">({x}, NoOptions{}, out); }
Array is_nan(const Array& x, const Output& out) { return call<"is_nan">({x}, NoOptions{}, out); }
Array is_inf(const Array& x, const Output& out) { return call<"is_inf">({x}, NoOptions{}, out); }
Array logical_not(const Array& x, const Output& out) {
  return call<"logical_not">({x}, NoOptions{}, out);
}
Array bitwise_not(const Array& x, const Output& out) {
  return call<"bitwise_not">({x}, NoOptions{}, out);
}

Array relu_backward(const Array& grad, const Array& result, const Output& out) {
  return call<"relu_backward">({grad, result}, NoOptions{}, out);
}
Array clamp_backward(const Array& grad, const Array& x, const ClampOptions& options,
                     const Output& out) {
  return call<"clamp_backward">({grad, x}, options, out);
}
Array leaky_relu_backward(const Array& grad, const Array& x, const LeakyReluOptions& options,
                          const Output& out) {
  return call<"leaky_relu_backward">({grad, x}, options, out);
}
Array elu_backward(const Array& grad, const Array& x, const EluOptions& options,
                   const Output& out) {
  return call<"elu_backward">({grad, x}, options, out);
}
Array gelu_backward(const Array& grad, const Array& x, const GeluOptions& options,
                    const Output& out) {
  return call<"gelu_backward">({grad, x}, options, out);
}
Array softplus_backward(const Array& grad, const Array& x, const SoftplusOptions& options,
                        const Output& out) {
  return call<"softplus_backward">({grad, x}, options, out);
}
Array sigmoid_backward(const Array& grad, const Array& result, const Output& out) {
  return call<"sigmoid_backward">({grad, result}, NoOptions{}, out);
}
Array silu_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"silu_backward">({grad, x}, NoOptions{}, out);
}
Array hardsigmoid_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"hardsigmoid_backward">({grad, x}, NoOptions{}, out);
}
Array hardswish_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"hardswish_backward">({grad, x}, NoOptions{}, out);
}
Array mish_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"mish_backward">({grad, x}, NoOptions{}, out);
}
Array exp_backward(const Array& grad, const Array& result, const Output& out) {
  return call<"exp_backward">({grad, result}, NoOptions{}, out);
}
Array expm1_backward(const Array& grad, const Array& result, const Output& out) {
  return call<"expm1_backward">({grad, result}, NoOptions{}, out);
}
Array log_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"log_backward">({grad, x}, NoOptions{}, out);
}
Array log1p_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"log1p_backward">({grad, x}, NoOptions{}, out);
}
Array sqrt_backward(const Array& grad, const Array& result, const Output& out) {
  return call<"sqrt_backward">({grad, result}, NoOptions{}, out);
}
Array erf_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"erf_backward">({grad, x}, NoOptions{}, out);
}
Array sin_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"sin_backward">({grad, x}, NoOptions{}, out);
}
Array cos_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"cos_backward">({grad, x}, NoOptions{}, out);
}
Array tanh_backward(const Array& grad, const Array& result, const Output& out) {
  return call<"tanh_backward">({grad, result}, NoOptions{}, out);
}
Array exp2_backward(const Array& grad, const Array& result, const Output& out) {
  return call<"exp2_backward">({grad, result}, NoOptions{}, out);
}
Array log2_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"log2_backward">({grad, x}, NoOptions{}, out);
}
Array log10_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"log10_backward">({grad, x}, NoOptions{}, out);
}
Array tan_backward(const Array& grad, const Array& result, const Output& out) {
  return call<"tan_backward">({grad, result}, NoOptions{}, out);
}
Array sinh_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"sinh_backward">({grad, x}, NoOptions{}, out);
}
Array cosh_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"cosh_backward">({grad, x}, NoOptions{}, out);
}
Array asinh_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"asinh_backward">({grad, x}, NoOptions{}, out);
}
Array acosh_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"acosh_backward">({grad, x}, NoOptions{}, out);
}
Array atanh_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"atanh_backward">({grad, x}, NoOptions{}, out);
}
Array asin_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"asin_backward">({grad, x}, NoOptions{}, out);
}
Array acos_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"acos_backward">({grad, x}, NoOptions{}, out);
}
Array atan_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"atan_backward">({grad, x}, NoOptions{}, out);
}
Array rsqrt_backward(const Array& grad, const Array& result, const Output& out) {
  return call<"rsqrt_backward">({grad, result}, NoOptions{}, out);
}
Array reciprocal_backward(const Array& grad, const Array& result, const Output& out) {
  return call<"reciprocal_backward">({grad, result}, NoOptions{}, out);
}
Array neg_backward(const Array& grad, const Output& out) {
  return call<"neg_backward">({grad}, NoOptions{}, out);
}
Array abs_backward(const Array& grad, const Array& x, const Output& out) {
  return call<"abs_backward">({grad, x}, NoOptions{}, out);
}

}  // namespace opweave
