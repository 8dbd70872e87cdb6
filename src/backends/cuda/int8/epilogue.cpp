#include "backends/cuda/int8/epilogue.hpp"

#include "backends/common/elementwise/boxes.hpp"
#include "backends/cuda/planning.hpp"
#include "core/layout/layout_tag.hpp"
#include "core/layout/views.hpp"

namespace opweave::cuda {
namespace {

using kernels::cuda::Rescale;
constexpr int kAbsent = QuantizedOperands::kAbsent;

const Descriptor& make_strided(Descriptor& d) {
  if (!d.is_strided()) d = d.strided_like(d.dtype(), d.shape());
  return d;
}

/// Quantizes as the kernels do, by the reciprocal of the scale.
TapeBuilder::Value quantized(TapeBuilder& builder, TapeBuilder::Value real, const Plan& plan,
                             const QuantizedOperands::Part& part) {
  if (part.scale == kAbsent) return real;
  const auto apply = [&](std::string_view functor, std::vector<TapeBuilder::Value> arguments) {
    return builder.apply(functor, kernels::Domain::f32, std::move(arguments));
  };
  const auto single = [&](int input) {
    return builder.load(input, {{plan.inputs[input].dtype(), Shape()}});
  };
  const TapeBuilder::Value quotient =
      apply("mul", {real, apply("reciprocal", {single(part.scale)})});
  return apply("add", {apply("round", {quotient}), single(part.zero_point)});
}

}  // namespace

ListInput::ListInput(Plan& plan, int input) : input_(input) {
  if (input == kAbsent) return;
  const Descriptor& list = make_strided(plan.inputs[input]);
  if (list.size() > 1) stride_ = list.strides()[0];
}

QuantizationInputs::QuantizationInputs(Plan& plan, const QuantizedOperands::Part& part)
    : scale_(plan, part.scale), zero_point_(plan, part.zero_point) {
  const int model = part.values != kAbsent ? part.values : part.zero_point;
  if (model != kAbsent) element_ = element_of(plan.inputs[model].dtype());
}

kernels::cuda::QuantizationParams QuantizationInputs::in(const Arguments& arguments) const {
  return {element_, scale_.in<float>(arguments).data, zero_point_.in<std::uint8_t>(arguments).data};
}

Int8Epilogue::Int8Epilogue(const Problem& problem, Plan& plan)
    : Int8Epilogue(problem, plan, QuantizedOperands(problem)) {}

Int8Epilogue::Int8Epilogue(const Problem& problem, Plan& plan, const QuantizedOperands& o)
    : has_integer_bias_(o.bias != kAbsent && problem.input(o.bias).dtype() == DType::i32),
      bias_(plan, o.bias),
      x_scale_(plan, o.x.scale),
      weights_scale_(plan, o.weights.scale),
      product_(plan, o.product),
      residual_(plan, o.residual),
      result_(plan, o.out) {
  inputs_.fill(kAbsent);
  inputs_[Rescale::residual] = o.residual.values;
  for (const ChainLink& link : leading_links(problem)) {
    const int step = rescale_.steps;
    if (step == Rescale::kMostSteps || !link.step->shorthand()) break;
    if (link.input >= 0) inputs_[Rescale::operand + step] = link.input;
    const std::string_view functor =
        functor_of(link.step->op(), 0, link.step->options(), DType::f32);
    rescale_.functors[rescale_.steps++] = kernels::functor_named(functor).value();
    if (const auto bounds = link.clamp_bounds()) {
      rescale_.bounds[step][0] = bounds->low;
      rescale_.bounds[step][1] = bounds->high;
    }
  }

  const auto& [dtype, shape] = problem.result();
  const int filters = filter_axis(*problem.op, shape.size());
  Plan::Result& output = plan.outputs[0];
  if (!problem.destination() && filters + 1 < shape.size())
    output.descriptor = Descriptor::dense(dtype, shape, channels_last_order(shape.size()));
  Descriptor written = make_strided(output.descriptor);
  if (!is_finished_after(problem, rescale_.steps)) {
    for (Descriptor& operand : std::span(plan.inputs).subspan(problem.input_count()))
      make_strided(operand);
    rest_.emplace(problem, plan, rescale_.steps,
                  [&](TapeBuilder& builder, TapeBuilder::Value real) {
                    return quantized(builder, real, plan, o.out);
                  });
    written = rest_->head_descriptor();
  }
  std::vector<kernels::Loop> loops;
  for (const std::int64_t size : shape) loops.push_back({size});
  for (int slot = 0; slot < Rescale::kSlots; ++slot) {
    const int input = inputs_[slot];
    if (slot != Rescale::result && input == kAbsent) continue;
    if (input != kAbsent) output.may_overwrite.push_back(input);
    Descriptor& operand = input == kAbsent ? written : plan.inputs[input];
    const Dims strides = views::broadcast(make_strided(operand), shape)->descriptor.strides();
    for (int axis = 0; axis < shape.size(); ++axis) loops[axis].strides[slot] = strides[axis];
  }
  std::copy_n(loops[filters].strides.begin(), Rescale::kSlots, rescale_.filter_strides);
  loops.erase(loops.begin() + filters);
  rescale_.lines = Rescale::Lines(joined(loops));
}

Rescale Int8Epilogue::in(const Arguments& a) const {
  Rescale rescale = rescale_;
  rescale.data[Rescale::result] =
      rest_ ? static_cast<std::byte*>(rest_->head(a)) : a.output<std::byte>();
  for (int slot = 0; slot < Rescale::kSlots; ++slot) {
    if (inputs_[slot] != kAbsent) rescale.data[slot] = pointers(a.inputs[inputs_[slot]])[0];
  }
  if (has_integer_bias_) {
    rescale.integer_bias = bias_.in<std::int32_t>(a);
  } else {
    rescale.real_bias = bias_.in<float>(a);
  }
  rescale.x_scale = x_scale_.in<float>(a).data;
  rescale.weights_scale = weights_scale_.in<float>(a);
  rescale.product_params = product_.in(a);
  rescale.residual_params = residual_.in(a);
  if (!rest_) rescale.result_params = result_.in(a);
  return rescale;
}

}  // namespace opweave::cuda
