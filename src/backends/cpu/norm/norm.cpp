#include "kernels/cpu/norm/norm.hpp"

#include <algorithm>

#include "backends/common/norm/layouts.hpp"
#include "backends/common/norm/operands.hpp"
#include "backends/cpu/conv/images.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/norm/norm_f64.hpp"
#include "backends/cpu/planning.hpp"
#include "core/checked.hpp"
#include "kernels/cpu/norm/lrn.hpp"
#include "kernels/cpu/threads/parallel.hpp"
#include "ops/norm/normalization.hpp"
#include "opweave/ops/norm.hpp"

namespace opweave::cpu {
namespace {

namespace norms = kernels::norms;
using Kind = Normalization::Kind;
using Operands = NormOperands<norms::Source, norms::Destination>;

norms::Norm by_channel(const Normalization& n, const ImageLayout& layout, const Shape& shape) {
  if (shape[1] == 0) decline("x has no channels");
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
  return norm;
}

norms::Norm by_position(const Normalization& n, const NormLayouts& layouts) {
  const std::int64_t lines = layouts.statistic.extent().size() / size_of(DType::f32);
  return {.slabs = lines / layouts.spacing,
          .length = n.parameters.product(),
          .inner = layouts.spacing,
          .channels = lines,
          .parameters_by_position = true};
}

bool has_half_parameters(const Problem& problem, const Normalization& n) {
  for (int i = n.inputs.x + 1; i < problem.input_count(); ++i) {
    if (reads_small_input(problem, n, i) && is_half(problem.input(i).dtype())) return true;
  }
  return false;
}

/// The axes of a dense array from the outermost in memory to the innermost.
Dims axes_by_stride(const Descriptor& dense) {
  Dims order = Dims::iota(dense.rank());
  std::ranges::stable_sort(order, std::greater(), [&](std::int64_t axis) {
    return dense.strides()[static_cast<int>(axis)];
  });
  return order;
}

/// An epilogue finds its operands' elements by strides, which a blocked result does not have. The
/// pass that adds a residual would leave the padding of a blocked sum unwritten.
Problem without_blocks(Problem problem) {
  for (Descriptor* d : {&problem.inputs[0].descriptor, &problem.outputs[0].destination}) {
    if (*d && !d->is_strided()) *d = d->strided_like(d->dtype(), d->shape());
  }
  return problem;
}

Plan plan_norm(const Problem& asked) {
  if (asked.input(0).dtype() == DType::f64) return plan_norm_f64(asked);
  const Problem problem = asked.epilogue.empty() && !normalization_of(asked).adds_residual()
                              ? asked
                              : without_blocks(asked);
  using enum norms::Norm::Statistics;
  const Normalization n = normalization_of(problem);
  const Descriptor& x = problem.input(n.inputs.x);
  NormLayouts layouts;
  norms::Norm norm;
  if (n.spans_last_axes()) {
    layouts = layouts_by_position(problem, n);
    norm = by_position(n, layouts);
  } else {
    const ImageLayout layout = ImageLayout::for_input(problem, n.inputs.x);
    layouts = layouts_by_channel(n, layout.describe(x.dtype(), x.shape()));
    norm = by_channel(n, layout, x.shape());
  }
  Plan plan = norm_plan(problem, n, layouts);
  norm.has_half_parameters = has_half_parameters(problem, n);
  norm.has_totals = has_totals(problem);
  norm.statistics = n.kind == Kind::batch ? given
                    : n.kind == Kind::rms ? mean_square
                                          : mean_and_variance;
  norm.epsilon = n.epsilon;
  const std::int64_t passes = norm.statistics == given ? 1 : 2;
  norm.threads = kernels::threads_for(passes * layouts.data.size(), problem.threads());
  plan.workspace = norms::workspace_bytes(norm);
  TileSteps epilogue;
  if (!problem.epilogue.empty() && problem.wants(0)) {
    if (!layouts.data.is_strided()) decline("its epilogue takes no blocked layout");
    epilogue = {problem, plan, axes_by_stride(layouts.data)};
  }
  std::optional<ResidualSum> sum;
  if (n.adds_residual()) sum.emplace(mapper(), problem, n, plan);
  plan.run = [norm, n, sum, epilogue, operands = Operands(plan)](const Arguments& a) {
    const auto input = [&](int i) { return operands.input(a, i); };
    const auto output = [&](int i) { return operands.output(a, i); };
    const Normalization::Inputs& at = n.inputs;
    norms::Inputs in{input(at.grad),
                     input(at.x),
                     input(at.scale),
                     input(n.is_backward() ? -1 : at.bias),
                     input(at.mean),
                     input(at.variance),
                     static_cast<const float*>(input(at.rstd).data)};
    if (sum) in.x.data = sum->run(a);
    if (n.is_backward()) {
      return norms::backward(norm, in, {output(0), output(1), output(2)}, a.workspace);
    }
    const bool training = n.kind == Kind::batch_training;
    const int last = static_cast<int>(a.outputs.size()) - 1;
    const norms::Results out{
        output(0),
        output(training ? 1 : -1),
        output(training ? 2 : -1),
        norm.statistics == mean_and_variance ? a.output<float>(last - 1) : nullptr,
        norm.statistics != given ? a.output<float>(last) : nullptr,
        epilogue.bind(a)};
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
  for (const std::string_view op : kAddNormNames)
    kernels.push_back(highway_kernel(text(op), plan_norm));
  for (const char* op : {"lrn", "lrn_backward"}) kernels.push_back(highway_kernel(op, plan_lrn));
}

}  // namespace opweave::cpu
