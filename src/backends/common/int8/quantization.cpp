// quantize, dequantize, requantize and quantized_add, each as one tape with its epilogue.

#include "backends/common/elementwise/mapper.hpp"
#include "core/layout/views.hpp"
#include "ops/int8/quantized.hpp"

namespace opweave {
namespace {

using Part = QuantizedOperands::Part;
constexpr int kAbsent = QuantizedOperands::kAbsent;

Plan plan_conversion(Mapper mapper, const Problem& problem) {
  const QuantizedOperands o(problem);
  Plan plan = elementwise_layouts(problem);
  // A sum would be added before it is saturated.
  plan.outputs[0].accumulates = false;

  TapeBuilder builder;
  const auto apply = [&](std::string_view functor, std::vector<TapeBuilder::Value> arguments) {
    return builder.apply(functor, kernels::Domain::f32, std::move(arguments));
  };
  const auto parameter = [&](int input) {
    Descriptor& given = plan.inputs[input];
    if (!given.is_strided()) given = {given.dtype(), given.shape()};
    return builder.load(input,
                        {views::reshape(given, parameter_shape(problem, input))->descriptor});
  };
  const auto dequantized = [&](const Part& part) {
    TapeBuilder::Value value = builder.load(part.values, {plan.inputs[part.values]});
    if (part.zero_point != kAbsent) value = apply("sub", {value, parameter(part.zero_point)});
    return part.scale != kAbsent ? apply("mul", {value, parameter(part.scale)}) : value;
  };

  TapeBuilder::Value value = dequantized(o.x);
  if (o.residual.values != kAbsent) value = apply("add", {value, dequantized(o.residual)});
  if (!problem.epilogue.empty()) value = builder.add_program(problem, plan, value)[0];
  if (o.out.scale != kAbsent) {
    value = apply("round", {apply("div", {value, parameter(o.out.scale)})});
    value = apply("add", {value, parameter(o.out.zero_point)});
  }
  builder.store(value, {plan.outputs[0].descriptor});
  plan.run = [pass = TapePass(mapper, problem, std::move(builder).finish())](const Arguments& a) {
    pass.run(a, a.outputs);
  };
  return plan;
}

}  // namespace

void add_quantization_planners(Planners& planners, Mapper mapper) {
  for (const char* op : {"quantize", "dequantize", "requantize", "quantized_add"})
    planners.emplace_back(op, std::bind_front(plan_conversion, mapper));
}

}  // namespace opweave
