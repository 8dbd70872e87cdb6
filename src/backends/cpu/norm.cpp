#include "kernels/cpu/norm.hpp"

#include <algorithm>
#include <limits>

#include "backends/cpu/images.hpp"
#include "backends/cpu/planning.hpp"
#include "core/checked.hpp"
#include "kernels/cpu/lrn.hpp"
#include "kernels/cpu/parallel.hpp"
#include "ops/normalization.hpp"
#include "opweave/ops/norm.hpp"

namespace opweave::cpu {
namespace {

namespace norms = kernels::norms;
using Kind = Normalization::Kind;

/// A plan's operands as the kernels take them.
class Operands {
 public:
  explicit Operands(const Plan& plan) {
    const auto element = [](const Descriptor& d) { return element_of(d ? d.dtype() : DType::f32); };
    for (const Descriptor& input : plan.inputs) inputs_.push_back(element(input));
    for (const Plan::Result& output : plan.outputs) {
      outputs_.push_back({nullptr, element(output.descriptor), output.accumulates});
    }
  }

  /// -1 gives an absent operand.
  norms::Source input(const Arguments& a, int i) const {
    return i < 0 ? norms::Source{} : norms::Source{a.inputs[i], inputs_[i]};
  }
  norms::Sink output(const Arguments& a, int i) const {
    if (i < 0 || i >= std::ssize(outputs_)) return {};
    return {a.outputs[i], outputs_[i].element, outputs_[i].accumulate};
  }

 private:
  std::vector<kernels::Element> inputs_;
  std::vector<norms::Sink> outputs_;
};

/// A plan in which the first output and the inputs up to x have the layout `data`.
Plan plan_over(const Problem& problem, int x, const Descriptor& data) {
  require_dtype(problem, x, {DType::f32, DType::f16, DType::bf16});
  Plan plan(problem);
  plan.inputs[0] = plan.inputs[x] = data;
  if (problem.wants(0)) plan.outputs[0] = {data, problem.accumulates(0), {0, x}};
  return plan;
}

/// The layouts of x, of a parameter and of a saved statistic, and how the kernel sees them.
struct Layouts {
  Descriptor data;
  Descriptor parameter;
  Descriptor statistic;
  norms::Norm norm;
};

Layouts by_channel(const Problem& problem, const Normalization& n) {
  const Descriptor& x = problem.input(n.inputs.x);
  const Shape& shape = x.shape();
  if (shape[1] == 0) decline("x has no channels");
  const ImageLayout layout = ImageLayout::for_input(problem, n.inputs.x);
  const std::int64_t lanes = layout.lanes(shape);
  norms::Norm norm{.slabs = ceil_div(shape[1], lanes),
                   .length = shape.from(2).product(),
                   .inner = lanes,
                   .channels = shape[1]};
  if (!n.spans_batch()) {
    norm.images = shape[0];
    norm.group = shape[1] / n.statistics.shape[1];
  } else if (norm.slabs > 1) {
    norm.repeats = shape[0];
  } else {
    norm.length *= shape[0];
  }
  return {layout.describe(x.dtype(), shape),
          {DType::f32, n.parameters},
          {DType::f32, n.statistics.shape},
          norm};
}

/// The step between the elements of a dense array that differ only in the axes from `first` on, if
/// they are evenly spaced. A block among those axes must have no padding.
std::optional<std::int64_t> spacing_of(const Descriptor& d, int first) {
  const bool holds_block = d.is_blocked() && d.block().axis >= first;
  if (holds_block && d.is_padded()) return std::nullopt;
  std::int64_t step = holds_block ? 1 : std::numeric_limits<std::int64_t>::max();
  std::int64_t reach = holds_block ? d.block().size : 0;
  for (int axis = first; axis < d.rank(); ++axis) {
    const std::int64_t size = d.shape()[axis] / (axis == d.block().axis ? d.block().size : 1);
    if (size == 1) continue;
    step = std::min(step, d.strides()[axis]);
    reach = std::max(reach, size * d.strides()[axis]);
  }
  if (reach == 0) return 1;
  return reach == step * d.shape().from(first).product() ? std::optional(step) : std::nullopt;
}

/// Parameters and statistics follow the order of x's axes in memory.
Layouts by_position(const Problem& problem, const Normalization& n) {
  const Descriptor& x = problem.input(n.inputs.x);
  const std::int64_t length = n.parameters.product();
  Descriptor data(x.dtype(), x.shape());
  Descriptor parameter(DType::f32, n.parameters);
  std::int64_t inner = 1;
  const Descriptor strided = x.strided_like(x.dtype(), x.shape());
  for (const Descriptor& kept :
       {problem.wants(0) ? result_like(problem, 0, x) : strided, strided}) {
    const std::optional<std::int64_t> step = x.size() > 0 ? spacing_of(kept, n.axis) : std::nullopt;
    if (!step) continue;
    data = kept;
    inner = *step;
    Dims strides = data.strides().from(n.axis);
    for (std::int64_t& stride : strides) stride = std::max<std::int64_t>(stride / inner, 1);
    const Block block{data.block().axis - n.axis, data.block().size};
    parameter =
        Descriptor::strided(DType::f32, n.parameters, strides, block.axis >= 0 ? block : Block{});
    break;
  }
  const Descriptor statistic = data.block().axis < n.axis
                                   ? data.like(DType::f32, n.statistics.shape)
                                   : data.strided_like(DType::f32, n.statistics.shape);
  const std::int64_t lines = statistic.extent().size() / size_of(DType::f32);
  return {data,
          parameter,
          statistic,
          {.slabs = lines / inner,
           .length = length,
           .inner = inner,
           .channels = lines,
           .parameters_by_position = true}};
}

/// Gives the plan its parameters and statistics, and tells the kernel of them.
void add_small_operands(const Problem& problem, const Normalization& n, Layouts& layouts,
                        Plan& plan) {
  const Descriptor& model = layouts.parameter;
  const auto parameter = [&](DType dtype) {
    return Descriptor::strided(dtype, model.shape(), model.strides(), model.block());
  };
  for (int i = n.inputs.x + 1; i < problem.input_count(); ++i) {
    if (!problem.has(i) || (i == n.inputs.bias && n.is_backward())) continue;
    const DType dtype = problem.input(i).dtype();
    plan.inputs[i] = n.is_saved(i) ? layouts.statistic : parameter(dtype);
    if (is_half(dtype)) layouts.norm.has_half_parameters = true;
  }
  for (int i = 1; i < std::ssize(plan.outputs); ++i) {
    if (!problem.wants(i)) continue;
    const OutputDef& output = problem.op->outputs[i];
    if (output.saved) {
      plan.outputs[i] = {layouts.statistic};
      continue;
    }
    plan.outputs[i] = {parameter(problem.result(i).dtype), problem.accumulates(i)};
    if (output.updates) plan.outputs[i].may_overwrite = {*output.updates};
    layouts.norm.has_totals = true;
  }
}

Plan plan_norm(const Problem& problem) {
  using enum norms::Norm::Statistics;
  const Normalization n = normalization_of(problem);
  Layouts layouts = n.spans_last_axes() ? by_position(problem, n) : by_channel(problem, n);
  Plan plan = plan_over(problem, n.inputs.x, layouts.data);
  add_small_operands(problem, n, layouts, plan);
  norms::Norm& norm = layouts.norm;
  norm.statistics = n.kind == Kind::batch ? given
                    : n.kind == Kind::rms ? mean_square
                                          : mean_and_variance;
  norm.epsilon = n.epsilon;
  const std::int64_t passes = norm.statistics == given ? 1 : 2;
  norm.threads = kernels::threads_for(passes * layouts.data.size(), problem.threads());
  plan.workspace = norms::workspace_bytes(norm);
  plan.run = [norm, n, operands = Operands(plan)](const Arguments& a) {
    const auto input = [&](int i) { return operands.input(a, i); };
    const auto output = [&](int i) { return operands.output(a, i); };
    const Normalization::Inputs& at = n.inputs;
    const norms::Inputs in{input(at.grad),
                           input(at.x),
                           input(at.scale),
                           input(n.is_backward() ? -1 : at.bias),
                           input(at.mean),
                           input(at.variance),
                           static_cast<const float*>(input(at.rstd).data)};
    if (n.is_backward()) {
      return norms::backward(norm, in, {output(0), output(1), output(2)}, a.workspace);
    }
    const bool training = n.kind == Kind::batch_training;
    const int last = static_cast<int>(a.outputs.size()) - 1;
    const norms::Results out{
        output(0), output(training ? 1 : -1), output(training ? 2 : -1),
        norm.statistics == mean_and_variance ? a.output<float>(last - 1) : nullptr,
        norm.statistics != given ? a.output<float>(last) : nullptr};
    const double momentum = training ? a.options.as<BatchNormTrainingOptions>().momentum : 0;
    norms::forward(norm, in, out, momentum, a.workspace);
  };
  return plan;
}

Plan plan_lrn(const Problem& problem) {
  const int x = problem.input_count() - 1;
  const Shape& shape = problem.input(x).shape();
  const auto& o = problem.options<LrnOptions>();
  const ImageLayout layout = ImageLayout::for_input(problem, x);
  Plan plan = plan_over(problem, x, layout.describe(problem.input(x).dtype(), shape));
  // The window and the power cost about as much as streaming four elements.
  const norms::Lrn lrn{.images = shape[0],
                       .pixels = shape.from(2).product(),
                       .lanes = layout.lanes(shape),
                       .channels = shape[1],
                       .before = std::min(o.size / 2, shape[1] - 1),
                       .after = std::min((o.size - 1) / 2, shape[1] - 1),
                       .weight = static_cast<float>(o.alpha / static_cast<double>(o.size)),
                       .beta = static_cast<float>(o.beta),
                       .k = static_cast<float>(o.k),
                       .threads = kernels::threads_for(4 * shape.product(), problem.threads())};
  plan.workspace = norms::workspace_bytes(lrn);
  plan.run = [lrn, x, operands = Operands(plan)](const Arguments& a) {
    norms::run(lrn, operands.input(a, x), operands.input(a, x - 1), operands.output(a, 0),
               a.workspace);
  };
  return plan;
}

}  // namespace

void add_norm_kernels(std::vector<Kernel>& kernels) {
  for (const std::string_view op : kNormNames) {
    for (const char* suffix : {"", "_backward"}) {
      kernels.push_back(highway_kernel(text(op, suffix), plan_norm));
    }
  }
  for (const char* op : {"lrn", "lrn_backward"}) kernels.push_back(highway_kernel(op, plan_lrn));
}

}  // namespace opweave::cpu
