// The operators of the domain com.microsoft that ONNX Runtime's quantizer writes. Most are a
// floating operator between `dequantize` and `quantize`, which the engine's passes turn into
// integer kernels.

#include "operators/quantized.hpp"
#include "opweave/ops/elementwise.hpp"

namespace opweave::onnx {
namespace {

Array real_at(const Call& c, std::size_t first) { return dequantize(quantized_at(c, first)); }

/// Runs the converter of ONNX's floating-point operator `op`, with this node's attributes.
Array floating(const Call& c, std::string_view op, const Results& inputs) {
  return operators().find(op)->second({c.opset, c.attributes, inputs, c.outputs, c.scope})[0];
}

/// Quantizes `x` by the scale at input `first` and the zero point after it. A missing zero point is
/// 0 in the dtype of `like`.
Results quantized(const Call& c, const Array& x, std::size_t first, const Array& like) {
  return {quantize(x, {c[first], c.has(first + 1) ? c[first + 1] : zero_of(like.dtype())})};
}

Results unary(const Call& c, std::string_view op) {
  return quantized(c, floating(c, op, {real_at(c, 0)}), 3, c[0]);
}

Results binary(const Call& c, std::string_view op) {
  return quantized(c, floating(c, op, {real_at(c, 0), real_at(c, 3)}), 6, c[0]);
}

Results pool(const Call& c, std::string_view op) {
  if (c.flag("channels_last")) refuse("channels_last");
  return unary(c, op);
}

Results join(const Call& c) {
  Results parts;
  for (std::size_t i = 2; i < c.inputs.size(); i += 3) parts.push_back(real_at(c, i));
  return quantized(c, floating(c, "Concat", parts), 0, c[2]);
}

Results choose(const Call& c) {
  return quantized(c, where(c[0], real_at(c, 1), real_at(c, 4)), 7, c[1]);
}

Results normalize(const Call& c) {
  const Array x = real_at(c, 0);
  // Unlike Softmax's, QLinearSoftmax's default axis is the last in every opset.
  const Attributes attributes{{"axis", c.integer("axis", -1)}};
  const Call older{c.integer("opset", c.opset), attributes, {&x, 1}, c.outputs, c.scope};
  return quantized(c, operators().at("Softmax")(older)[0], 3, c[0]);
}

Results gemm(const Call& c) {
  Quantized a = quantized_at(c, 0);
  Quantized b = quantized_at(c, 3);
  if (c.flag("transA")) a.values = c.ranked(0, 2, 2).transpose();
  if (c.flag("transB")) b.values = c.ranked(3, 2, 2).transpose();
  if (const double alpha = c.real("alpha", 1); alpha != 1)
    a.scale = mul(a.scale, scalar_like(a.scale, alpha));
  Array bias = c.optional(6);
  if (bias && bias.rank() > 1 && bias.size() != bias.shape().back()) refuse("a bias for each row");
  if (bias) bias = bias.reshape({bias.size()}).broadcast_to({b.values.shape().back()});
  return {multiply_quantized(a, b, bias, {c.optional(7), c.optional(8)})};
}

Results multiply_dynamically(const Call& c) {
  return {multiply_quantized(dynamic_quantize(c[0]), quantized_at(c, 1), c.optional(4))};
}

Results multiply_to_reals(const Call& c) {
  return {
      multiply_quantized({c[0], c[2], c.optional(4)}, {c[1], c[3], c.optional(5)}, c.optional(6))};
}

}  // namespace

Converters microsoft_quantized_operators() {
  return {
      {"com.microsoft.DynamicQuantizeMatMul", multiply_dynamically},
      {"com.microsoft.MatMulIntegerToFloat", multiply_to_reals},
      {"com.microsoft.QGemm", gemm},
      {"com.microsoft.QLinearAdd", [](const Call& c) { return binary(c, "Add"); }},
      {"com.microsoft.QLinearAveragePool", [](const Call& c) { return pool(c, "AveragePool"); }},
      {"com.microsoft.QLinearConcat", join},
      {"com.microsoft.QLinearGlobalAveragePool",
       [](const Call& c) { return pool(c, "GlobalAveragePool"); }},
      {"com.microsoft.QLinearLeakyRelu", [](const Call& c) { return unary(c, "LeakyRelu"); }},
      {"com.microsoft.QLinearMul", [](const Call& c) { return binary(c, "Mul"); }},
      {"com.microsoft.QLinearSigmoid", [](const Call& c) { return unary(c, "Sigmoid"); }},
      {"com.microsoft.QLinearSoftmax", normalize},
      {"com.microsoft.QLinearWhere", choose},
  };
}

}  // namespace opweave::onnx
