// Elementwise operators of several operands, and casts.

#include "call.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/reduce.hpp"

namespace opweave::onnx {
namespace {

using Binary = Array (*)(const Array&, const Array&, const Output&);

/// `b`, ready to broadcast with its first axis on this axis of `a`.
Array aligned(const Array& a, const Array& b, int axis) {
  Shape shape = b.shape();
  while (shape.size() < a.rank() - axis) shape.push_back(1);
  return b.reshape(shape);
}

/// Before opset 7 an attribute could say where the second operand lies in the first.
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

Results average(const Call& c) {
  Array total = widened(c[0]);
  for (const Array& next : c.from(1)) total = add(total, widened(next));
  return {as(div(total, scalar_like(total, static_cast<double>(c.inputs.size()))), c[0].dtype())};
}

/// The exponent may have a dtype of its own.
Results power(const Call& c) {
  const Array exponent = second(c);
  const DType dtype = c[0].dtype();
  DType working = dtype;
  if (exponent.dtype() != dtype) {
    if (is_floating(dtype)) {
      working = is_half(dtype) ? DType::f32 : dtype;
    } else {
      working = is_floating(exponent.dtype()) ? DType::f64 : DType::i64;
    }
  }
  return {as(pow(as(c[0], working), as(exponent, working)), dtype)};
}

Results modulo(const Call& c) {
  return {c.flag("fmod") ? fmod(c[0], c[1]) : remainder(c[0], c[1])};
}

Results parametric_relu(const Call& c) {
  const Array& x = c[0];
  // Before opset 7 a vector had a slope for each channel.
  const Array slope = c.opset < 7 && c[1].rank() == 1 ? aligned(x, c[1], 1) : c[1];
  if (is_floating(x.dtype())) return {prelu(x, slope)};
  return {where(less(x, scalar_like(x, 0)), mul(x, slope), x)};
}

Results clip(const Call& c) {
  if (c.opset < 11) return {clamp(c[0], {c.find<double>("min"), c.find<double>("max")})};
  const auto is_fixed = [&](int i) { return !c.has(i) || c.scope.is_constant(c[i]); };
  // The options of `clamp` cannot hold every i64.
  if (is_fixed(1) && is_fixed(2) && c[0].dtype() != DType::i64 && (c.has(1) || c.has(2))) {
    const auto bound = [&](int i) {
      return c.has(i) ? std::optional(read_real(c[i])) : std::nullopt;
    };
    return {clamp(c[0], {bound(1), bound(2)})};
  }
  const Array raised = c.has(1) ? maximum(c[0], c[1].reshape({})) : c[0];
  return {c.has(2) ? minimum(raised, c[2].reshape({})) : raised};
}

/// A condition that the trace knows to be the same everywhere, as guards mostly are, leaves no
/// step.
Results select(const Call& c) {
  const Array result = where(c[0], c[1], c[2]);
  if (is_symbolic(c[0]) || !is_symbolic(result)) return {result};
  const bool always = read_integer(all(c[0])) != 0;
  const Array& chosen = c[always ? 1 : 2];
  const bool is_uniform = always || read_integer(any(c[0])) == 0;
  return {is_uniform && chosen.shape() == result.shape() ? chosen : result};
}

Results cast_to(const Call& c) { return {as(c[0], dtype_from(c.required<std::int64_t>("to")))}; }
Results cast_like(const Call& c) { return {as(c[0], c[1].dtype())}; }

}  // namespace

Family arithmetic_operators() {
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
      {"Sum", variadic<add>},
      {"Where", select},
      {"Xor", binary<logical_xor>},
  };
}

}  // namespace opweave::onnx
