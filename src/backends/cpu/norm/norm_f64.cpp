#include "backends/cpu/norm/norm_f64.hpp"

#include "backends/common/items.hpp"
#include "backends/common/norm/layouts.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "kernels/cpu/norm/norm_f64.hpp"
#include "kernels/cpu/threads/parallel.hpp"
#include "opweave/ops/norm.hpp"

namespace opweave::cpu {
namespace {

using Kind = Normalization::Kind;

/// A batch norm with shorter planes than this has each channel gathered into one run.
constexpr std::int64_t kShortestPlane = 16;

kernels::NormF64::Data data_of(const Normalization& n, const Arguments& a) {
  const auto in = [&](int i) { return i < 0 ? nullptr : a.input<double>(i); };
  const auto out = [&](std::int64_t i) { return a.output<double>(static_cast<int>(i)); };
  const Normalization::Inputs& i = n.inputs;
  kernels::NormF64::Data d = {};
  d.grad = in(i.grad);
  d.x = in(i.x);
  d.scale = in(i.scale);
  d.bias = in(i.bias);
  d.mean = in(i.mean);
  d.variance = in(i.variance);
  d.rstd = in(i.rstd);
  d.result = out(0);
  if (n.is_backward()) {
    d.grad_scale = out(1);
    if (n.kind != Kind::rms) d.grad_bias = out(2);
  } else if (n.kind != Kind::batch) {
    d.saved_rstd = out(std::ssize(a.outputs) - 1);
    if (n.kind != Kind::rms) d.saved_mean = out(std::ssize(a.outputs) - 2);
  }
  if (n.kind == Kind::batch_training && !n.is_backward()) {
    d.running_mean = out(1);
    d.running_variance = out(2);
    d.momentum = a.options.as<BatchNormTrainingOptions>().momentum;
  }
  return d;
}

}  // namespace

Plan plan_norm_f64(const Problem& problem) {
  const Normalization n = normalization_of(problem);
  const Shape& shape = problem.input(n.inputs.x).shape();
  const std::int64_t size = shape.product();
  if (size == 0) decline("x is empty");
  Plan plan = row_major_plan(problem);
  for (Descriptor& input : plan.inputs)
    input = input ? Descriptor(DType::f64, input.shape()) : input;
  for (Plan::Result& output : plan.outputs) {
    if (output.descriptor) output.descriptor = {DType::f64, output.descriptor.shape()};
  }
  const std::int64_t parameters = n.parameters.product();
  const std::int64_t sets = n.spans_batch() ? parameters : n.statistics.shape.product();
  std::int64_t run = n.spans_last_axes() ? parameters : shape.from(n.axis + 1).product();
  if (n.spans_batch() && run < kShortestPlane) {
    Dims order = Dims::iota(shape.size());
    std::swap(order[0], order[1]);
    const Descriptor by_channel = Descriptor::dense(DType::f64, shape, order);
    for (int i = 0; i <= n.inputs.x; ++i) plan.inputs[i] = by_channel;
    if (problem.wants(0)) plan.outputs[0].descriptor = by_channel;
    run = size / sets;
  }
  const kernels::NormF64 norm{.run_length = run,
                              .sets = sets,
                              .runs_in_set = size / sets / run,
                              .is_interleaved = n.spans_batch(),
                              .parameters = parameters,
                              .has_parameter_for_each_element = n.spans_last_axes(),
                              .is_centered = n.kind != Kind::rms,
                              .has_given_statistics = n.kind == Kind::batch,
                              .epsilon = n.epsilon,
                              .threads = kernels::threads_for(2 * size, problem.threads())};
  plan.workspace = n.is_backward() ? norm.workspace() : 0;
  std::optional<ResidualSum> sum;
  if (n.adds_residual()) sum.emplace(mapper(), problem, n, plan);
  plan.run = [n, norm, sum, epilogue = EpiloguePass(mapper(), problem, plan)](const Arguments& a) {
    kernels::NormF64::Data data = data_of(n, a);
    if (sum) data.x = static_cast<const double*>(sum->run(a));
    norm.run(data, a.workspace);
    epilogue.run(a);
  };
  return plan;
}

}  // namespace opweave::cpu
