#include "quantized.hpp"

#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/indexing.hpp"
#include "tensors.hpp"

namespace opweave::onnx {
namespace {

/// A scale or a zero point, with the value of each block at each of its positions.
Array unblocked(const Call& c, const Array& parameter) {
  const std::int64_t size = bounded("block_size", c.integer("block_size", 0), 0);
  if (size == 0 || !parameter || parameter.size() == 1) return parameter;
  const int axis = c.axis(1);
  const std::int64_t length = c[0].shape()[axis];
  const std::int64_t blocks = (length + size - 1) / size;
  if (parameter.rank() != c[0].rank() || parameter.shape()[axis] != blocks) {
    fail(ErrorCode::shape, "a scale or zero point has shape ", parameter.shape(), ", expected ",
         blocks, " blocks on axis ", axis, " of ", c[0].shape());
  }
  return index_select(parameter, div(positions(length), scalar(size)), {axis});
}

std::optional<DType> output_dtype(const Call& c) {
  const std::int64_t code = c.integer("output_dtype", 0);
  return code == 0 ? std::nullopt : std::optional(dtype_from(code));
}

Results quantize_linear(const Call& c) {
  const Array zero_point = c.has(2) ? c[2] : zero_of(output_dtype(c).value_or(DType::u8));
  const Array x = is_floating(c[0].dtype()) ? c[0] : as(c[0], DType::f32);
  return {quantize(x, {unblocked(c, c[1]), unblocked(c, zero_point)}, {c.integer("axis", 1)})};
}

Results dequantize_linear(const Call& c) {
  const DType dtype = output_dtype(c).value_or(c[1].dtype());
  const Array scale = unblocked(c, dtype == c[1].dtype() ? c[1] : widened(c[1]));
  return {
      as(dequantize({c[0], scale, unblocked(c, c.optional(2))}, {c.integer("axis", 1)}), dtype)};
}

Results quantize_dynamically(const Call& c) {
  const auto [values, scale, zero_point] = dynamic_quantize(c[0]);
  return {values, scale, zero_point};
}

Results convolve_integers(const Call& c) {
  return {quantized_conv({c[0], {}, c.optional(2)}, {c[1], {}, c.optional(3)}, {}, {},
                         conv_options(c, c.ranked(1, 3)))};
}

Results convolve_quantized(const Call& c) {
  return {quantized_conv(quantized_at(c, 0), quantized_at(c, 3), c.optional(8),
                         {.to = {c[6], c[7]}}, conv_options(c, c.ranked(3, 3)))};
}

Results multiply_integers(const Call& c) {
  return {multiply_quantized({c[0], {}, c.optional(2)}, {c[1], {}, c.optional(3)})};
}

Results multiply_linear(const Call& c) {
  return {multiply_quantized(quantized_at(c, 0), quantized_at(c, 3), {}, {c[6], c[7]})};
}

}  // namespace

Array multiply_quantized(Quantized a, Quantized b, const Array& bias, Quantization to) {
  for (Array* scale : {&a.scale, &b.scale, &to.scale}) {
    if (*scale) *scale = widened(*scale);
  }
  for (const Array* parameter : {&a.scale, &a.zero_point, &to.scale, &to.zero_point}) {
    if (*parameter && parameter->size() != 1) refuse("a scale or zero point for each row");
  }
  for (Array* parameter : {&b.scale, &b.zero_point}) {
    if (!*parameter || parameter->rank() < 2) continue;
    if (parameter->size() != parameter->shape().back())
      refuse("a scale or zero point for each matrix of a stack");
    *parameter = parameter->reshape({parameter->size()});
  }
  if (b.values.rank() != 1) return quantized_matmul(a, b, bias, {.to = to});
  b.values = unsqueezed(b.values, 1);
  return quantized_matmul(a, b, bias, {.to = to}).index(-1, 0);
}

Family quantized_operators() {
  return {
      {"ConvInteger", convolve_integers},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", quantize_dynamically},
      {"MatMulInteger", multiply_integers},
      {"QLinearConv", convolve_quantized},
      {"QLinearMatMul", multiply_linear},
      {"QuantizeLinear", quantize_linear},
  };
}

}  // namespace opweave::onnx
