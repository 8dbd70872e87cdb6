// Elementwise operators of several operands, and casts.

#include <cfloat>
#include <cmath>

#include "call.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/reduce.hpp"

namespace opweave::onnx {
namespace {

using Binary = Array (*)(const Array&, const Array&, const Output&);

/// `b`, reshaped so that it broadcasts with its first axis aligned to axis `axis` of `a`.
Array aligned(const Array& a, const Array& b, int axis) {
  Sizes shape = sizes_of(b);
  while (shape.size() < a.rank() - axis) shape.push_back(1);
  return reshape(b, shape);
}

/// The second operand. Before opset 7, an attribute could say which axis of the first it is aligned
/// to.
Array second(const Call& c) {
  const bool has_axis = c.opset < 7 && c.flag("broadcast") && c.attributes.contains("axis");
  return has_axis ? aligned(c[0], c[1], c.axis(0)) : c[1];
}

template <Binary function>
Results binary(const Call& c) {
  return {function(c[0], second(c), {})};
}

template <Binary function>
Results variadic(const Call& c) {
  Array result = c[0];
  for (const Array& next : c.from(1)) result = function(result, next, {});
  return {result};
}

Array sum_of_inputs(const Call& c, DType working) {
  Array total = as(c[0], working);
  for (const Array& next : c.from(1)) total = add(total, as(next, working));
  return total;
}

/// Sum. A half type is rounded only once.
Results total(const Call& c) {
  const DType dtype = c[0].dtype();
  return {as(sum_of_inputs(c, is_half(dtype) && c.inputs.size() > 2 ? DType::f32 : dtype), dtype)};
}

Results average(const Call& c) {
  const DType dtype = c[0].dtype();
  const Array total = sum_of_inputs(c, is_half(dtype) ? DType::f32 : dtype);
  return {as(div(total, scalar_like(total, static_cast<double>(c.inputs.size()))), dtype)};
}

/// Whether converting the exponent to f32 is known to leave it as it is.
bool fits_f32(const Call& c, const Array& exponent) {
  if (exponent.dtype() == DType::f32 || size_of(exponent.dtype()) < size_of(DType::f32))
    return true;
  if (!c.scope.is_constant(exponent) || exponent.size() != 1) return false;
  const double value = read_real(exponent);
  return std::abs(value) <= 0x1p24 && static_cast<float>(value) == value;
}

/// The exponent may have a dtype of its own, and must not be rounded to that of the base.
Results power(const Call& c) {
  const Array exponent = second(c);
  const DType dtype = c[0].dtype();
  const auto power_in = [&](DType working, const Array& to) {
    return pow(as(c[0], working), as(to, working));
  };
  if (exponent.dtype() == dtype) return {power_in(dtype, exponent)};
  if (!is_floating(dtype))
    return {as(power_in(is_floating(exponent.dtype()) ? DType::f64 : DType::i64, exponent), dtype)};
  if (fits_f32(c, exponent))
    return {as(power_in(is_half(dtype) ? DType::f32 : dtype, exponent), dtype)};
  Array result = power_in(DType::f64, exponent);
  if (exponent.dtype() == DType::i64) {
    // Beyond 2^53 an odd exponent becomes an even f64, which would lose a negative base's sign.
    const Array rounded = as(exponent, DType::f64);
    const Array was_odd = fmod(exponent, scalar(2));
    const Array is_odd = as(fmod(rounded, scalar_like(rounded, 2)), DType::i64);
    result = mul(result, power_in(DType::f64, sub(was_odd, is_odd)));
  }
  return {as(result, dtype)};
}

Results modulo(const Call& c) {
  if (c.flag("fmod")) return {fmod(c[0], c[1])};
  const Array result = remainder(c[0], c[1]);
  if (!is_floating(result.dtype())) return {result};
  // ONNX gives a zero the sign of the divisor too.
  const Array zero = scalar_like(result, 0);
  return {where(equal(result, zero), mul(sign(c[1]), zero), result)};
}

Results parametric_relu(const Call& c) {
  const Array& x = c[0];
  // Before opset 7 a vector had a slope for each channel.
  const Array slope = c.opset < 7 && c[1].rank() == 1 ? aligned(x, c[1], 1) : c[1];
  if (is_floating(x.dtype())) return {prelu(x, slope)};
  return {where(less(x, scalar_like(x, 0)), mul(x, slope), x)};
}

/// The greatest finite value of a floating dtype.
double finite_limit(DType dtype) {
  switch (dtype) {
    case DType::f16: return 0x1.ffcp15;
    case DType::bf16: return 0x1.fep127;
    case DType::f32: return FLT_MAX;
    default: return DBL_MAX;
  }
}

/// A bound that is left out is the greatest or the least finite value, so infinities are clipped.
Results clip(const Call& c) {
  if (c.opset < 11) return {clamp(c[0], {c.real("min", -FLT_MAX), c.real("max", FLT_MAX)})};
  const DType dtype = c[0].dtype();
  const auto bound = [&](int i, double side) {
    if (c.has(i)) return c[i].reshape({});
    return is_floating(dtype) ? scalar_like(c[0], side * finite_limit(dtype))
                              : extreme_like(c[0], side > 0);
  };
  const Array least = bound(1, -1);
  const Array greatest = bound(2, 1);
  const auto is_fixed = [&](int i) { return !c.has(i) || c.scope.is_constant(c[i]); };
  // The options of `clamp` are doubles, which cannot hold every i64.
  if (is_fixed(1) && is_fixed(2) && dtype != DType::i64)
    return {clamp(c[0], {read_real(least), read_real(greatest)})};
  return {minimum(maximum(c[0], least), greatest)};
}

/// Where. If the condition is known at trace time and is all true or all false, as guards mostly
/// are, the chosen operand is returned and the program gets no step.
Results select(const Call& c) {
  const Array result = where(c[0], c[1], c[2]);
  if (is_symbolic(c[0]) || !is_symbolic(result)) return {result};
  const bool always = read_integer(all(c[0])) != 0;
  const Array& chosen = c[always ? 1 : 2];
  const bool is_uniform = always || read_integer(any(c[0])) == 0;
  return {is_uniform && sizes_of(chosen) == sizes_of(result) ? chosen : result};
}

Results cast_to(const Call& c) { return {as(c[0], dtype_from(c.required<std::int64_t>("to")))}; }
Results cast_like(const Call& c) { return {as(c[0], c[1].dtype())}; }

}  // namespace

Converters arithmetic_operators() {
  return {
      {"Add", binary<add>},
      {"And", binary<logical_and>},
      {"BitwiseAnd", binary<bitwise_and>},
      {"BitwiseOr", binary<bitwise_or>},
      {"BitwiseXor", binary<bitwise_xor>},
      {"Cast", cast_to},
      {"CastLike", cast_like},
      {"Clip", clip},
      {"Div", binary<div>},
      {"Equal", binary<equal>},
      {"Greater", binary<greater>},
      {"GreaterOrEqual", binary<greater_equal>},
      {"Less", binary<less>},
      {"LessOrEqual", binary<less_equal>},
      {"Max", variadic<maximum>},
      {"Mean", average},
      {"Min", variadic<minimum>},
      {"Mod", modulo},
      {"Mul", binary<mul>},
      {"Or", binary<logical_or>},
      {"PRelu", parametric_relu},
      {"Pow", power},
      {"Sub", binary<sub>},
      {"Sum", total},
      {"Where", select},
      {"Xor", binary<logical_xor>},
  };
}

}  // namespace opweave::onnx
