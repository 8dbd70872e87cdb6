#include "opweave/ops/quantized.hpp"

#include "core/layout/indices.hpp"
#include "ops/conv/convolution.hpp"
#include "ops/gemm/matmul.hpp"
#include "ops/int8/quantized.hpp"
#include "ops/pool/image_backward.hpp"
#include "ops/pool/pool.hpp"

namespace opweave {
namespace {

using Part = QuantizedOperands::Part;
constexpr int kAbsent = QuantizedOperands::kAbsent;

void expect_8_bit(const Problem& p, int input) { Expect(p, input).dtype({DType::s8, DType::u8}); }

void expect_narrow_float(const Problem& p, int input) {
  Expect(p, input).dtype({DType::f32, DType::f16, DType::bf16});
}

void expect_with(const Problem& p, int input, int needed, std::string_view name) {
  if (input != kAbsent && needed == kAbsent) {
    fail(ErrorCode::invalid_argument, p.op->name, ": got ", p.input_name(input), ", expected ",
         name, " with it");
  }
}

/// Checks a quantized operand or result. Its scale and zero point have one element, or one for each
/// of `filters` filters.
void check_part(const Problem& p, const Part& part, std::int64_t filters = 1) {
  if (part.values != kAbsent) expect_8_bit(p, part.values);
  if (part.scale != kAbsent) Expect(p, part.scale).dtype({DType::f32});
  if (part.zero_point != kAbsent) {
    expect_8_bit(p, part.zero_point);
    if (part.values != kAbsent) Expect(p, part.zero_point).dtype_of(part.values);
  }
  for (const int i : {part.scale, part.zero_point}) {
    if (i == kAbsent || p.input(i).size() == 1 || (filters != 1 && p.input(i).shape() == filters))
      continue;
    Expect(p, i).wrong_shape("one element", filters == 1 ? "" : text(" or [", filters, "]"));
  }
}

/// Checks an optional quantization, and gives the dtype that comes of it.
DType check_quantization(const Problem& p, const Part& part) {
  expect_with(p, part.scale, part.zero_point, "a zero point");
  expect_with(p, part.zero_point, part.scale, "a scale");
  check_part(p, part);
  return part.scale == kAbsent ? DType::f32 : p.input(part.zero_point).dtype();
}

Specs infer_conversion(const Problem& p) {
  const QuantizedOperands o(p);
  const bool from_reals = o.x.scale == kAbsent;
  const bool to_reals = o.out.scale == kAbsent;
  if (from_reals) {
    expect_narrow_float(p, 0);
  } else {
    Expect(p, 0).dtype({DType::s8, DType::u8, DType::i32});
    expect_narrow_float(p, o.x.scale);
  }
  if (o.x.zero_point != kAbsent) Expect(p, o.x.zero_point).dtype_of(0);
  if (!to_reals) {
    expect_narrow_float(p, o.out.scale);
    expect_8_bit(p, o.out.zero_point);
  }
  for (int i = 1; i < p.input_count(); ++i) {
    if (p.has(i)) parameter_shape(p, i);
  }
  return {Spec{p.input(to_reals ? o.x.scale : o.out.zero_point).dtype(), p.input(0).shape()}};
}

Specs infer_dynamic(const Problem& p) {
  Expect(p, 0).dtype({DType::f32});
  return {Spec{DType::u8, p.input(0).shape()}, Spec{DType::f32, {}}, Spec{DType::u8, {}}};
}

Specs infer_gemm(const Problem& p, const Shape& shape) {
  const QuantizedOperands o(p);
  const std::int64_t filters = shape[filter_axis(*p.op, shape.size())];
  check_part(p, o.x);
  check_part(p, o.weights, filters);
  check_part(p, o.residual);
  check_quantization(p, o.product);
  const DType dtype = check_quantization(p, o.out);
  expect_with(p, o.x.scale, o.weights.scale, "weights_scale");
  for (const int real : {o.weights.scale, o.product.scale, o.residual.values, o.out.scale})
    expect_with(p, real, o.x.scale, "x_scale");
  expect_with(p, o.residual.values, o.residual.scale, "residual_scale");
  for (const int parameter : {o.residual.scale, o.residual.zero_point})
    expect_with(p, parameter, o.residual.values, "a residual");
  if (o.residual.values != kAbsent) Expect(p, o.residual.values).broadcasts_to(shape);
  const bool gives_sums = o.x.scale == kAbsent;
  if (o.bias != kAbsent) {
    const Expect bias = Expect(p, o.bias).dtype({DType::f32, DType::i32}).shape({filters});
    if (gives_sums) bias.dtype({DType::i32});
  }
  return {Spec{gives_sums ? DType::i32 : dtype, shape}};
}

Specs infer_conv(const Problem& p) { return infer_gemm(p, convolution_of(p).result()); }

Specs infer_matmul(const Problem& p) {
  Expect(p, 1).rank(2);
  return infer_gemm(p, matmul_shape(p, 0));
}

Specs infer_add(const Problem& p) {
  const QuantizedOperands o(p);
  check_part(p, o.x);
  check_part(p, o.residual);
  const std::optional<Shape> shape = broadcast_shapes(p.input(0).shape(), p.input(1).shape());
  if (!shape) Expect(p, 1).wrong_shape("one that broadcasts with ", p.input(0).shape());
  return {Spec{check_quantization(p, o.out), *shape}};
}

Specs infer_avg_pool(const Problem& p) {
  const QuantizedOperands o(p);
  check_part(p, o.x);
  const Shape& x = expect_pixels(p);
  return {Spec{check_quantization(p, o.out), image_shape(x[0], x[1], pooling_of(p).window.output)}};
}

std::vector<InputDef> gemm_inputs() {
  std::vector<InputDef> inputs = {{"x"}, {"weights"}};
  for (const char* name : {"bias", "x_scale", "x_zero_point", "weights_scale", "weights_zero_point",
                           "out_scale", "out_zero_point", "residual", "residual_scale",
                           "residual_zero_point", "product_scale", "product_zero_point"})
    inputs.push_back({name, Arity::optional});
  return inputs;
}

template <OpName name>
Array call_gemm(const Quantized& x, const Quantized& weights, const Array& bias,
                const Requantization& then, OptionsView options, const Output& out,
                const Epilogue& epilogue) {
  const auto& [product, residual, to] = then;
  return call<name>({x.values, weights.values, bias, x.scale, x.zero_point, weights.scale,
                     weights.zero_point, to.scale, to.zero_point, residual.values, residual.scale,
                     residual.zero_point, product.scale, product.zero_point},
                    options, out, &epilogue);
}

}  // namespace

QuantizedOperands::QuantizedOperands(const OpDef& op) {
  const auto find = [&](const std::string& name) {
    const auto found = std::ranges::find(op.inputs, name, &InputDef::name);
    return found == op.inputs.end() ? kAbsent : static_cast<int>(found - op.inputs.begin());
  };
  const auto part = [&](const std::string& name) {
    return Part{find(name), find(name + "_scale"), find(name + "_zero_point")};
  };
  const bool adds = op.name == "quantized_add";
  x = part(adds ? "a" : "x");
  weights = part("weights");
  bias = find("bias");
  product = part("product");
  residual = part(adds ? "b" : "residual");
  out = part("out");
  if (const int scale = find("scale"); scale != kAbsent) {
    Part& only = op.name == "quantize" ? out : x;
    only = {only.values, scale, find("zero_point")};
  }
}

QuantizedOperands::QuantizedOperands(const Problem& problem) : QuantizedOperands(*problem.op) {
  const auto keep_if_given = [&](int& input) {
    if (input != kAbsent && !problem.has(input)) input = kAbsent;
  };
  keep_if_given(bias);
  for (Part* part : {&x, &weights, &product, &residual, &out}) {
    for (int* input : {&part->values, &part->scale, &part->zero_point}) keep_if_given(*input);
  }
}

Shape parameter_shape(const Problem& problem, int input) {
  const Shape& given = problem.input(input).shape();
  if (given.product() == 1) return {};
  const Shape& x = problem.input(0).shape();
  if (given.size() != 1) {
    Expect(problem, input).rank(x.size(), x.size()).broadcasts_to(x);
    return given;
  }
  const int axis = expect_axis(problem.op->name, problem.options<QuantizeOptions>().axis, x.size());
  if (given[0] != x[axis])
    Expect(problem, input).wrong_shape("one element, or the ", x[axis], " of axis ", axis);
  Shape shape = Shape::filled(x.size(), 1);
  shape[axis] = given[0];
  return shape;
}

int filter_axis(const OpDef& op, int rank) { return op.name == "quantized_conv" ? 1 : rank - 1; }

std::vector<OpDef> int8_operators() {
  constexpr Arity kOptional = Arity::optional;
  const Schema axis = schema_of(field("axis", &QuantizeOptions::axis));
  return {
      {.name = "quantize",
       .summary = "round(x / scale) + zero_point, saturated to the zero point's dtype.",
       .inputs = {{"x"}, {"scale"}, {"zero_point"}},
       .outputs = {{"out"}},
       .options = axis,
       .infer = infer_conversion},
      {.name = "dequantize",
       .summary = "(x - zero_point) * scale, in the scale's dtype.",
       .inputs = {{"x"}, {"scale"}, {"zero_point", kOptional}},
       .outputs = {{"out"}},
       .options = axis,
       .infer = infer_conversion,
       .takes_epilogue = true},
      {.name = "requantize",
       .summary = "dequantize and then quantize.",
       .inputs =
           {{"x"}, {"x_scale"}, {"x_zero_point", kOptional}, {"out_scale"}, {"out_zero_point"}},
       .outputs = {{"out"}},
       .options = axis,
       .infer = infer_conversion,
       .takes_epilogue = true,
       .quantizes = true},
      {.name = "dynamic_quantize",
       .summary = "x as u8, with the scale and zero point that fit its range.",
       .inputs = {{"x"}},
       .outputs = {{"out"}, {"scale"}, {"zero_point"}},
       .options = no_options(),
       .infer = infer_dynamic},
      {.name = "quantized_conv",
       .summary = "conv of 8-bit values with exact sums, as i32, f32 or 8-bit values again.",
       .inputs = gemm_inputs(),
       .outputs = {{"out"}},
       .options = conv_options(),
       .infer = infer_conv,
       .flops = conv_flops,
       .takes_epilogue = true,
       .quantizes = true},
      {.name = "quantized_matmul",
       .summary = "matmul of 8-bit values with exact sums, as i32, f32 or 8-bit values again.",
       .inputs = gemm_inputs(),
       .outputs = {{"out"}},
       .options = no_options(),
       .infer = infer_matmul,
       .flops = matmul_flops,
       .takes_epilogue = true,
       .quantizes = true},
      {.name = "quantized_add",
       .summary = "The sum of the real numbers that a and b stand for, as f32 or 8-bit values.",
       .inputs = {{"a"},
                  {"b"},
                  {"a_scale"},
                  {"a_zero_point", kOptional},
                  {"b_scale"},
                  {"b_zero_point", kOptional},
                  {"out_scale", kOptional},
                  {"out_zero_point", kOptional}},
       .outputs = {{"out"}},
       .options = no_options(),
       .infer = infer_add,
       .takes_epilogue = true,
       .quantizes = true},
      {.name = "quantized_avg_pool",
       .summary = "avg_pool of the real numbers that x stands for, as f32 or 8-bit values.",
       .inputs = {{"x"},
                  {"x_scale"},
                  {"x_zero_point", kOptional},
                  {"out_scale", kOptional},
                  {"out_zero_point", kOptional}},
       .outputs = {{"out"}},
       .options = avg_pool_options(),
       .infer = infer_avg_pool,
       .quantizes = true},
  };
}

Array quantize(const Array& x, const Quantization& to, const QuantizeOptions& options,
               const Output& out) {
  return call<"quantize">({x, to.scale, to.zero_point}, options, out);
}

Array dequantize(const Quantized& x, const QuantizeOptions& options, const Output& out,
                 const Epilogue& epilogue) {
  return call<"dequantize">({x.values, x.scale, x.zero_point}, options, out, &epilogue);
}

Array requantize(const Quantized& x, const Quantization& to, const QuantizeOptions& options,
                 const Output& out, const Epilogue& epilogue) {
  return call<"requantize">({x.values, x.scale, x.zero_point, to.scale, to.zero_point}, options,
                            out, &epilogue);
}

Quantized dynamic_quantize(const Array& x, const QuantizedOf<Output>& out) {
  const auto [values, scale, zero_point] =
      call_for_all<"dynamic_quantize">({x}, NoOptions{}, {out.values, out.scale, out.zero_point});
  return {values, scale, zero_point};
}

Array quantized_conv(const Quantized& x, const Quantized& weights, const Array& bias,
                     const Requantization& then, const ConvOptions& options, const Output& out,
                     const Epilogue& epilogue) {
  return call_gemm<"quantized_conv">(x, weights, bias, then, options, out, epilogue);
}

Array quantized_matmul(const Quantized& x, const Quantized& weights, const Array& bias,
                       const Requantization& then, const Output& out, const Epilogue& epilogue) {
  return call_gemm<"quantized_matmul">(x, weights, bias, then, NoOptions{}, out, epilogue);
}

Array quantized_add(const Quantized& a, const Quantized& b, const Quantization& to,
                    const Output& out, const Epilogue& epilogue) {
  return call<"quantized_add">(
      {a.values, b.values, a.scale, a.zero_point, b.scale, b.zero_point, to.scale, to.zero_point},
      NoOptions{}, out, &epilogue);
}

Array quantized_avg_pool(const Quantized& x, const Quantization& to, const AvgPoolOptions& options,
                         const Output& out) {
  return call<"quantized_avg_pool">({x.values, x.scale, x.zero_point, to.scale, to.zero_point},
                                    options, out);
}

}  // namespace opweave
