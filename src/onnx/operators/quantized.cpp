#include "quantized.hpp"

#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/indexing.hpp"
#include "tensors.hpp"

namespace opweave::onnx {
namespace {

/// A scale or a zero point of `x`, expanded if the node has blocks.
Array unblocked(const Call& c, const Array& x, const Array& parameter) {
  const std::int64_t size = bounded("block_size", c.integer("block_size", 0), 0);
  if (size == 0 || !parameter || parameter.size() == 1) return parameter;
  return for_each_position(parameter, x, checked_axis(c.integer("axis", 1), x.rank()), size);
}

std::optional<DType> output_dtype(const Call& c) {
  const std::int64_t code = c.integer("output_dtype", 0);
  return code == 0 ? std::nullopt : std::optional(dtype_from(code));
}

Results quantize_linear(const Call& c) {
  const Array zero_point = c.has(2) ? c[2] : zero_of(output_dtype(c).value_or(DType::u8));
  const std::int64_t code = c.integer("precision", 0);
  const DType precision = code == 0 ? c[1].dtype() : dtype_from(code);
  const auto rounded = [&](const Array& x) {
    return as(x, is_floating(precision) ? precision : DType::f32);
  };
  const Array x = rounded(c[0]);
  Array scale = unblocked(c, x, rounded(c[1]));
  const QuantizeOptions options{c.integer("axis", 1)};
  if (!is_half(precision)) return {quantize(x, {scale, unblocked(c, x, zero_point)}, options)};
  // The quotient is rounded to the half type first, which `quantize` alone would not do.
  if (scale.size() == 1) {
    scale = scale.reshape({});
  } else if (scale.rank() == 1) {
    Shape along_axis = Shape::filled(x.rank(), 1);
    along_axis[c.axis(1)] = scale.size();
    scale = scale.reshape(along_axis);
  }
  return {quantize(div(x, scale), {scalar_like(x, 1), unblocked(c, x, zero_point)}, options)};
}

Results dequantize_linear(const Call& c) {
  const DType dtype = output_dtype(c).value_or(c[1].dtype());
  const Array x = c.has(0) ? unpacked_input(c, 0) : c[0];
  const Array scale = unblocked(c, x, dtype == c[1].dtype() ? c[1] : widened(c[1]));
  const Array zero_point = unblocked(c, x, unpacked_input(c, 2));
  return {as(dequantize({x, scale, zero_point}, {c.integer("axis", 1)}), dtype)};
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

Array for_each_position(const Array& parameter, const Array& x, int axis, std::int64_t block_size) {
  const Size length = sizes_of(x)[axis];
  const Size blocks = (length + block_size - 1) / block_size;
  if (parameter.rank() != x.rank() || sizes_of(parameter)[axis] != blocks) {
    fail(ErrorCode::shape, "a scale or zero point has shape ", parameter.shape(), ", expected ",
         blocks, " blocks on axis ", axis, " of ", x.shape());
  }
  return index_select(parameter, div(positions(length), scalar(block_size)), {axis});
}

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

Converters quantized_operators() {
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
