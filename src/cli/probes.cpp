#include "probes.hpp"

#include <algorithm>
#include <map>
#include <random>

#include "opweave/context.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::cli {
namespace {

using Operand = Probe::Operand;

Operand floats(const Shape& shape) { return {shape}; }
Operand positive(const Shape& shape) { return {shape, 0.25}; }
Operand indices(const Shape& shape, std::int64_t below) { return {shape, 0, below, DType::i64}; }

Array generate(const Operand& operand, DType dtype, std::minstd_rand& random) {
  std::uniform_real_distribution<double> uniform(
      operand.low, operand.below > 0 ? static_cast<double>(operand.below) : 1);
  std::vector<double> values(operand.shape.product());
  std::ranges::generate(values, [&] { return uniform(random); });
  return Array::from_values(operand.shape, values).astype(operand.dtype.value_or(dtype));
}

/// Builds the backward call for `forward`. A backward operator's operands and options have the same
/// names as in the forward call, so they are matched by name.
ProbeCall backward_call(const OpDef& op, ProbeCall forward, std::minstd_rand& random) {
  // Copy the inputs, because the forward call updates state such as running statistics in place.
  for (Array& input : forward.inputs) input = input.to(input.descriptor());
  const std::vector<Output> outputs(forward.op->outputs.size());
  std::vector<Array> results(outputs.size());
  invoke(forward.view(outputs), results);

  std::map<std::string, Array> arrays = {
      {"result", results[0]},
      {"grad", generate(floats(results[0].shape()), results[0].dtype(), random)}};
  for (std::size_t i = 0; i < forward.inputs.size(); ++i)
    arrays[forward.op->inputs[i].name] = forward.inputs[i];
  for (std::size_t i = 1; i < results.size(); ++i) arrays[forward.op->outputs[i].name] = results[i];

  ProbeCall call{&op, {}, Options(op)};
  for (const InputDef& input : op.inputs) call.inputs.push_back(arrays[input.name]);
  const std::vector<Field>& known = forward.op->options.fields;
  for (const Field& field : op.options.fields) {
    if (const auto same = std::ranges::find(known, field.name, &Field::name); same != known.end()) {
      call.options.set(field.name, same->get(forward.options.data()));
    } else if (field.name.ends_with("_shape")) {
      call.options.set(field.name, arrays.at(field.name.substr(0, field.name.rfind('_'))).shape());
    }
  }
  return call;
}

}  // namespace

std::vector<ProbeGroup> probe_groups() {
  // The vendors' half-precision kernels need multiples of 8, and the odd sizes exercise tail
  // handling.
  const Operand image = floats({2, 8, 3, 5});
  const Operand channels = floats({8});
  const Operand rows = floats({5, 40});
  const Operand row = floats({40});
  const Operand heads = floats({1, 2, 9, 16});
  const Operand token = floats({1, 2, 1, 16});
  const Operand codes{{8, 20}, 0, 256, DType::u8};
  const Operand bytes{image.shape, 0, 256, DType::u8};
  const Operand scale{{}, 0.25, 0, DType::f32};
  const Operand zero_point{{}, 0, 256, DType::u8};
  const auto int8_operands = [&](const Shape& weights, const Shape& x) -> std::vector<Operand> {
    return {{x, 0, 256, DType::u8},
            {weights, -128, 128, DType::s8},
            {{8}, -1, 0, DType::f32},
            scale,
            zero_point,
            scale};
  };
  const Value one = std::int64_t{1};
  return {
      {"elementwise",
       {{"gelu", {image}},
        {"mul", {image, floats({8, 1, 1})}},
        {"less", {image, image}},
        {"prelu", {image, floats({8, 1, 1})}}}},
      {"movement",
       {{"copy", {image}, {{"dtype", "f32"}}},
        {"concat", {image, image}, {{"axis", one}}},
        {"pad", {image}, {{"before", Dims{1, 2}}, {"after", Dims{2, 0}}, {"mode", "reflect"}}},
        {"fill", {}, {{"shape", Dims{5, 7}}, {"value", 1.5}}}}},
      {"reductions",
       {{"sum", {image}, {{"axes", Dims{0, 2, 3}}}},
        {"variance", {rows}, {{"axes", Dims{1}}}},
        {"argmax", {image}, {{"axes", Dims{1}}}},
        {"cumsum", {rows}},
        {"cumprod", {image}}}},
      {"sorting", {{"sort", {rows}}, {"top_k", {rows}, {{"k", std::int64_t{3}}}}}},
      {"FFTs", {{"rfft", {rows}}, {"fft", {floats({3, 7, 2})}}}},
      {"softmax", {{"softmax", {rows}}, {"log_softmax", {image}, {{"axis", one}}}}},
      {"norms",
       {{"batch_norm", {image, channels, positive({8}), channels, channels}},
        {"batch_norm_training", {image, channels, positive({8}), channels, channels}},
        {"layer_norm", {rows, row, row}},
        {"rms_norm", {rows, row}},
        {"group_norm", {image, channels, channels}, {{"groups", std::int64_t{2}}}},
        {"lrn", {image}}}},
      {"convolutions",
       {{"conv", {image, floats({8, 8, 3, 3}), channels}, {{"padding", Dims{1}}}},
        {"conv", {image, floats({8, 8, 1, 1}), channels}, {}, true},
        {"conv", {image, floats({8, 1, 3, 3})}, {{"groups", std::int64_t{8}}}},
        {"conv_transpose", {image, floats({8, 8, 2, 2})}, {{"stride", Dims{2}}}}}},
      {"matrix products",
       {{"matmul", {floats({2, 9, 16}), floats({2, 16, 16})}},
        {"linear", {rows, floats({8, 40}), channels}},
        {"linear", {rows, floats({40, 40}), row}, {}, true}}},
      {"attention",
       {{"attention", {heads, heads, heads}, {{"causal", true}}},
        {"rotary_embedding", {heads, floats({9, 8}), floats({9, 8})}},
        {"cached_attention", {token, token, token, heads, heads, indices({1}, 10)}}}},
      {"low-bit weights",
       {{"lowbit_linear", {rows, codes, floats({8, 2})}},
        {"lowbit_linear", {rows, codes, floats({8, 2})}, {{"int8_activations", true}}},
        {"lowbit_embedding", {codes, indices({3}, 8), floats({8, 2})}},
        {"lowbit_quantize", {rows}}}},
      {"recurrent", {{"lstm", {floats({3, 2, 8}), floats({2, 4, 5, 8}), floats({1, 2, 4, 5, 5})}}}},
      {"8-bit",
       {{"dynamic_quantize", {{image.shape, -1, 0, DType::f32}}},
        {"requantize", {bytes, scale, zero_point, scale, zero_point}},
        {"quantized_conv", int8_operands({8, 16, 3, 3}, {2, 16, 3, 5}), {{"padding", Dims{1}}}},
        {"quantized_matmul", int8_operands({40, 8}, rows.shape)}}},
      {"pooling",
       {{"max_pool", {image}, {{"kernel", Dims{3}}, {"stride", Dims{2}}, {"padding", Dims{1}}}},
        {"avg_pool", {image}},
        {"global_avg_pool", {image}}}},
      {"resize", {{"resize", {image}, {{"size", Dims{4, 7}}, {"mode", "linear"}}}}},
      {"vision",
       {{"grid_sample", {image, floats({2, 4, 3, 2})}},
        {"roi_align", {image, positive({3, 4}), indices({3}, 2)}, {{"samples", one}}},
        {"nms_padded", {positive({40, 4}), row}}}},
      {"indexing",
       {{"embedding", {rows, indices({2, 4}, 5)}},
        {"gather", {rows, indices({5, 3}, 40)}, {{"axis", one}}},
        {"scatter_reduce", {rows, indices(rows.shape, 5), rows}, {{"reduction", "mean"}}},
        {"index_add", {rows, indices({3}, 5), floats({3, 40})}}}},
      {"losses",
       {{"cross_entropy", {rows, indices({5}, 40)}},
        {"mse_loss", {image, image}},
        {"ctc_loss", {floats({7, 2, 5}), {{2, 3}, 1, 5, DType::i64}}}}},
      {"dropout", {{"dropout", {image}, {{"seed", one}}}}},
      {"random numbers", {{"random_uniform", {}, {{"shape", Dims{5, 7}}, {"seed", one}}}}},
      {"optimizers",
       {{"sgd_step", {image, image, image}, {{"learning_rate", 0.5}, {"momentum", 0.9}}},
        {"adamw_step", {image, image, image, positive(image.shape)}, {{"learning_rate", 0.5}}}}},
  };
}

std::vector<ProbeCall> calls_of(const Probe& probe, DType dtype) {
  Context reference({.only = {"reference"}});
  const Context::Scope scope(reference);
  std::minstd_rand random;
  const OpDef& op = find_operator(probe.op);
  ProbeCall call{&op, {}, Options(op)};
  for (const Operand& input : probe.inputs) call.inputs.push_back(generate(input, dtype, random));
  if (probe.inputs.empty()) call.options.set("dtype", text(dtype));
  for (const auto& [name, value] : probe.options) call.options.set(name, value);
  if (probe.has_epilogue) {
    call.epilogue.add(generate(probe.inputs[0], dtype, random)).relu();
    return {call};
  }
  const std::vector<const OpDef*> all = operators();
  const auto backward = std::ranges::find(all, op.name + "_backward", &OpDef::name);
  if (backward == all.end()) return {call};
  return {call, backward_call(**backward, call, random)};
}

}  // namespace opweave::cli
