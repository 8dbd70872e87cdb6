#include "opweave/ops/norm.hpp"

#include <cmath>

#include "ops/define.hpp"
#include "ops/norm/normalization.hpp"

namespace opweave {
namespace {

using Kind = Normalization::Kind;

Normalization check_inputs(const Problem& p) {
  const Normalization n = normalization_of(p);
  const Normalization::Inputs& in = n.inputs;
  for (int i = 0; i < p.input_count(); ++i) {
    if (i == in.x || i == in.grad || i == in.residual) {
      Expect(p, i).dtype_of(in.x).shape(p.input(in.x).shape());
    } else if (n.is_saved(i)) {
      Expect(p, i).dtype({n.statistics.dtype}).shape(n.statistics.shape);
    } else {
      Expect(p, i).parameter_of(in.x).shape(n.parameters);
    }
  }
  return n;
}

Specs infer_forward(const Problem& p) {
  const Normalization n = check_inputs(p);
  const Descriptor& x = p.input(0);
  if (n.kind == Kind::batch_training && n.inputs.variance >= 0 && x.size() > 0 &&
      x.size() == x.shape()[1]) {
    Expect(p, 0).wrong_shape("more than one element per channel, to update running_variance");
  }
  Specs specs;
  for (const OutputDef& output : p.op->outputs) {
    const Descriptor& model = p.input(output.updates.value_or(0));
    specs.push_back(model ? std::optional(output.saved ? n.statistics : spec_of(model))
                          : std::nullopt);
  }
  return specs;
}

Specs infer_backward(const Problem& p) {
  const Normalization n = check_inputs(p);
  const Descriptor& x = p.input(n.inputs.x);
  const DType scale = n.inputs.scale >= 0 ? p.input(n.inputs.scale).dtype() : x.dtype();
  const DType bias = n.inputs.bias >= 0 ? p.input(n.inputs.bias).dtype() : scale;
  Specs specs = {spec_of(x), Spec{scale, n.parameters}, Spec{bias, n.parameters}};
  specs.resize(p.op->outputs.size());
  return specs;
}

/// The backward operator of `forward`. It takes these statistics, and then the same parameters.
OpDef backward_of(const OpDef& forward, std::initializer_list<const char*> statistics,
                  Schema options) {
  OpDef op{.name = forward.name + "_backward",
           .summary = "The gradients of " + forward.name + " for x and its parameters.",
           .inputs = {{"grad"}, {"x"}},
           .outputs = {{"grad_x"}},
           .options = std::move(options),
           .infer = infer_backward};
  for (const char* name : statistics) op.inputs.push_back({name});
  for (const InputDef& input : forward.inputs) {
    if (input.name != "scale" && input.name != "bias") continue;
    op.inputs.push_back(input);
    op.outputs.push_back({"grad_" + input.name});
  }
  return op;
}

/// The operator that applies `norm` to the sum of x and a residual, and gives that sum too.
OpDef after_adding(OpDef norm) {
  norm.summary = "Gives " + norm.name + " of x + residual, and that sum.";
  norm.name = "add_" + norm.name;
  norm.inputs.insert(norm.inputs.begin() + 1, {"residual"});
  norm.outputs.insert(norm.outputs.begin() + Normalization::kSum, {"sum"});
  norm.narrowing.data_inputs = 2;
  return norm;
}

void check_momentum(OptionsView options) {
  const double momentum = options.as<BatchNormTrainingOptions>().momentum;
  expect_option("batch_norm_training", std::isfinite(momentum), "momentum", momentum,
                "a finite number");
}

/// x is the last input, after the gradient if there is one.
Specs infer_lrn(const Problem& p) {
  const int x = p.input_count() - 1;
  Expect(p, x).floating().rank(3);
  Expect(p, 0).dtype_of(x).shape(p.input(x).shape());
  const auto& o = p.options<LrnOptions>();
  expect_option(p.op->name, o.size > 0, "size", o.size, "at least 1");
  for (const auto& [name, value] : {std::pair("alpha", o.alpha), {"beta", o.beta}, {"k", o.k}}) {
    expect_option(p.op->name, std::isfinite(value), name, value, "a finite number");
  }
  return {spec_of(p.input(x))};
}

template <OpName name>
Normalized<Array> call_saving(std::initializer_list<Array> inputs, OptionsView options,
                              const Normalized<Output>& out, const Epilogue* epilogue) {
  const auto [result, mean, rstd] =
      call_for_all<name>(inputs, options, {out.result, out.mean, out.rstd}, epilogue);
  return {result, mean, rstd};
}

template <OpName name>
NormGradients<Array> call_backward(std::initializer_list<Array> inputs, OptionsView options,
                                   const NormGradients<Output>& out) {
  const auto [x, scale, bias] = call_for_all<name>(inputs, options, {out.x, out.scale, out.bias});
  return {x, scale, bias};
}

}  // namespace

std::vector<OpDef> norm_operators() {
  const InputDef scale{"scale", Arity::optional};
  const InputDef bias{"bias", Arity::optional};
  const auto saving = [&](std::string name, std::string summary, Schema options) {
    return OpDef{.name = std::move(name),
                 .summary = std::move(summary),
                 .inputs = {{"x"}, scale, bias},
                 .outputs = {{"out"}, saved("mean"), saved("rstd")},
                 .options = std::move(options),
                 .infer = infer_forward,
                 .takes_epilogue = true,
                 .narrowing = {Narrowing::When::if_data_is_narrow, 1}};
  };
  const OpDef batch{
      .name = "batch_norm",
      .summary =
          "Normalizes the channels of x [N, C, ...] with the given statistics, then scales "
          "and shifts them.",
      .inputs = {{"x"}, {"mean"}, {"variance"}, scale, bias},
      .outputs = {{"out"}},
      .options = schema_of(field("epsilon", &BatchNormOptions::epsilon)),
      .infer = infer_forward,
      .takes_epilogue = true};
  const OpDef training{
      .name = "batch_norm_training",
      .summary =
          "Normalizes the channels of x [N, C, ...] with the batch's statistics, then "
          "scales and shifts them. Updates the running statistics.",
      .inputs = {{"x"},
                 {"running_mean", Arity::optional},
                 {"running_variance", Arity::optional},
                 scale,
                 bias},
      .outputs = {{"out"},
                  {"new_running_mean", Arity::optional, 1},
                  {"new_running_variance", Arity::optional, 2},
                  saved("mean"),
                  saved("rstd")},
      .options = schema_of(field("epsilon", &BatchNormTrainingOptions::epsilon),
                           run_time("momentum", &BatchNormTrainingOptions::momentum)),
      .infer = infer_forward,
      .check_run_time = check_momentum,
      .takes_epilogue = true};
  const OpDef layer =
      saving("layer_norm", "Normalizes x over the axes from axis on, then scales and shifts it.",
             schema_of(field("axis", &LayerNormOptions::axis),
                       field("epsilon", &LayerNormOptions::epsilon)));
  const OpDef rms{
      .name = "rms_norm",
      .summary = "Divides x by its root mean square over the axes from axis on, then scales it.",
      .inputs = {{"x"}, scale},
      .outputs = {{"out"}, saved("rstd")},
      .options = schema_of(field("axis", &RmsNormOptions::axis),
                           field("epsilon", &RmsNormOptions::epsilon)),
      .infer = infer_forward,
      .takes_epilogue = true,
      .narrowing = {Narrowing::When::if_data_is_narrow, 1}};
  const OpDef group = saving("group_norm",
                             "Normalizes each group of channels in each image of x [N, C, ...], "
                             "then scales and shifts each channel.",
                             schema_of(field("groups", &GroupNormOptions::groups),
                                       field("epsilon", &GroupNormOptions::epsilon)));
  const OpDef instance =
      saving("instance_norm",
             "Normalizes each channel in each image of x [N, C, ...], then scales and shifts it.",
             schema_of(field("epsilon", &InstanceNormOptions::epsilon)));
  const Schema window =
      schema_of(field("size", &LrnOptions::size), field("alpha", &LrnOptions::alpha),
                field("beta", &LrnOptions::beta), field("k", &LrnOptions::k));
  return {
      batch,
      backward_of(batch, {"mean", "variance"}, batch.options),
      training,
      backward_of(training, {"mean", "rstd"}, no_options()),
      layer,
      backward_of(layer, {"mean", "rstd"}, layer.options),
      rms,
      backward_of(rms, {"rstd"}, rms.options),
      after_adding(layer),
      after_adding(rms),
      group,
      backward_of(group, {"mean", "rstd"}, group.options),
      instance,
      backward_of(instance, {"mean", "rstd"}, no_options()),
      {.name = "lrn",
       .summary = "x / (k + alpha / size * s) ^ beta, where s is the sum of squares over a window "
                  "of the channels of x [N, C, ...].",
       .inputs = {{"x"}},
       .outputs = {{"out"}},
       .options = window,
       .infer = infer_lrn},
      {.name = "lrn_backward",
       .summary = "The gradient of lrn for x.",
       .inputs = {{"grad"}, {"x"}},
       .outputs = {{"grad_x"}},
       .options = window,
       .infer = infer_lrn},
  };
}

Array batch_norm(const Array& x, const Array& mean, const Array& variance, const Array& scale,
                 const Array& bias, const BatchNormOptions& options, const Output& out,
                 const Epilogue& epilogue) {
  return call<"batch_norm">({x, mean, variance, scale, bias}, options, out, &epilogue);
}

NormGradients<Array> batch_norm_backward(const Array& grad, const Array& x, const Array& mean,
                                         const Array& variance, const Array& scale,
                                         const Array& bias, const BatchNormOptions& options,
                                         const NormGradients<Output>& out) {
  return call_backward<"batch_norm_backward">({grad, x, mean, variance, scale, bias}, options, out);
}

Array batch_norm_training(const Array& x, const Array& running_mean, const Array& running_variance,
                          const Array& scale, const Array& bias,
                          const BatchNormTrainingOptions& options, const Output& out,
                          const Epilogue& epilogue) {
  return call_for_all<"batch_norm_training">({x, running_mean, running_variance, scale, bias},
                                             options, {out, Output{}, Output{}}, &epilogue)[0];
}

NormalizedBatch<Array> batch_norm_training_saving(const Array& x, const Array& running_mean,
                                                  const Array& running_variance, const Array& scale,
                                                  const Array& bias,
                                                  const BatchNormTrainingOptions& options,
                                                  const NormalizedBatch<Output>& out,
                                                  const Epilogue& epilogue) {
  const auto [result, new_mean, new_variance, mean, rstd] = call_for_all<"batch_norm_training">(
      {x, running_mean, running_variance, scale, bias}, options,
      {out.result, out.running_mean, out.running_variance, out.mean, out.rstd}, &epilogue);
  return {result, new_mean, new_variance, mean, rstd};
}

NormGradients<Array> batch_norm_training_backward(const Array& grad, const Array& x,
                                                  const Array& mean, const Array& rstd,
                                                  const Array& scale, const Array& bias,
                                                  const NormGradients<Output>& out) {
  return call_backward<"batch_norm_training_backward">({grad, x, mean, rstd, scale, bias},
                                                       NoOptions{}, out);
}

Array layer_norm(const Array& x, const Array& scale, const Array& bias,
                 const LayerNormOptions& options, const Output& out, const Epilogue& epilogue) {
  return call<"layer_norm">({x, scale, bias}, options, out, &epilogue);
}

Normalized<Array> layer_norm_saving(const Array& x, const Array& scale, const Array& bias,
                                    const LayerNormOptions& options, const Normalized<Output>& out,
                                    const Epilogue& epilogue) {
  return call_saving<"layer_norm">({x, scale, bias}, options, out, &epilogue);
}

NormGradients<Array> layer_norm_backward(const Array& grad, const Array& x, const Array& mean,
                                         const Array& rstd, const Array& scale, const Array& bias,
                                         const LayerNormOptions& options,
                                         const NormGradients<Output>& out) {
  return call_backward<"layer_norm_backward">({grad, x, mean, rstd, scale, bias}, options, out);
}

Array rms_norm(const Array& x, const Array& scale, const RmsNormOptions& options, const Output& out,
               const Epilogue& epilogue) {
  return call<"rms_norm">({x, scale}, options, out, &epilogue);
}

RmsNormalized<Array> rms_norm_saving(const Array& x, const Array& scale,
                                     const RmsNormOptions& options,
                                     const RmsNormalized<Output>& out, const Epilogue& epilogue) {
  const auto [result, rstd] =
      call_for_all<"rms_norm">({x, scale}, options, {out.result, out.rstd}, &epilogue);
  return {result, rstd};
}

RmsNormGradients<Array> rms_norm_backward(const Array& grad, const Array& x, const Array& rstd,
                                          const Array& scale, const RmsNormOptions& options,
                                          const RmsNormGradients<Output>& out) {
  const auto [dx, dscale] =
      call_for_all<"rms_norm_backward">({grad, x, rstd, scale}, options, {out.x, out.scale});
  return {dx, dscale};
}

Array group_norm(const Array& x, const Array& scale, const Array& bias,
                 const GroupNormOptions& options, const Output& out, const Epilogue& epilogue) {
  return call<"group_norm">({x, scale, bias}, options, out, &epilogue);
}

Normalized<Array> group_norm_saving(const Array& x, const Array& scale, const Array& bias,
                                    const GroupNormOptions& options, const Normalized<Output>& out,
                                    const Epilogue& epilogue) {
  return call_saving<"group_norm">({x, scale, bias}, options, out, &epilogue);
}

NormGradients<Array> group_norm_backward(const Array& grad, const Array& x, const Array& mean,
                                         const Array& rstd, const Array& scale, const Array& bias,
                                         const GroupNormOptions& options,
                                         const NormGradients<Output>& out) {
  return call_backward<"group_norm_backward">({grad, x, mean, rstd, scale, bias}, options, out);
}

Array instance_norm(const Array& x, const Array& scale, const Array& bias,
                    const InstanceNormOptions& options, const Output& out,
                    const Epilogue& epilogue) {
  return call<"instance_norm">({x, scale, bias}, options, out, &epilogue);
}

Normalized<Array> instance_norm_saving(const Array& x, const Array& scale, const Array& bias,
                                       const InstanceNormOptions& options,
                                       const Normalized<Output>& out, const Epilogue& epilogue) {
  return call_saving<"instance_norm">({x, scale, bias}, options, out, &epilogue);
}

NormGradients<Array> instance_norm_backward(const Array& grad, const Array& x, const Array& mean,
                                            const Array& rstd, const Array& scale,
                                            const Array& bias, const NormGradients<Output>& out) {
  return call_backward<"instance_norm_backward">({grad, x, mean, rstd, scale, bias}, NoOptions{},
                                                 out);
}

Array lrn(const Array& x, const LrnOptions& options, const Output& out) {
  return call<"lrn">({x}, options, out);
}

Array lrn_backward(const Array& grad, const Array& x, const LrnOptions& options,
                   const Output& out) {
  return call<"lrn_backward">({grad, x}, options, out);
}

}  // namespace opweave
