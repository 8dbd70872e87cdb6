#include "kernels/cuda/norm/norm.hpp"

#include <algorithm>

#include "backends/common/norm/layouts.hpp"
#include "backends/common/norm/operands.hpp"
#include "backends/cuda/elementwise/maps.hpp"
#include "backends/cuda/planning.hpp"
#include "kernels/cuda/norm/lrn.hpp"
#include "opweave/ops/norm.hpp"

namespace opweave::cuda {
namespace {

namespace norms = kernels::cuda::norms;
using Kind = Normalization::Kind;
using Operands = NormOperands<norms::Source, norms::Destination>;

norms::Outputs outputs_of(const Operands& operands, const Arguments& a, const Normalization& n) {
  const auto at = [&](int i) { return operands.output(a, i); };
  if (n.is_backward()) return {.result = at(0), .grad_scale = at(1), .grad_bias = at(2)};
  if (n.kind == Kind::batch_training) return {at(0), at(1), at(2), at(3), at(4)};
  const int last = operands.output_count() - 1;
  norms::Outputs out{.result = at(0)};
  if (n.kind == Kind::batch) return out;
  out.rstd = at(last);
  if (n.kind != Kind::rms) out.mean = at(last - 1);
  if (n.adds_residual()) out.sum = at(Normalization::kSum);
  return out;
}

/// Channels-last if x is closest to that, and otherwise row-major.
Descriptor image_like(const Descriptor& x) {
  const Descriptor dense = x.strided_like(x.dtype(), x.shape());
  return x.size() > 0 && dense.is_channels_last() ? dense : Descriptor(x.dtype(), x.shape());
}

norms::Norm by_channel(const Normalization& n, const Descriptor& data) {
  const std::int64_t images = data.shape()[0];
  const std::int64_t channels = data.shape()[1];
  const std::int64_t pixels = data.shape().from(2).product();
  const bool planar = data.size() == 0 || data.is_row_major();
  norms::Norm norm{.length = pixels, .sets = n.statistics.shape.product(), .channels = channels};
  if (!n.spans_batch()) {
    norm.slabs = planar ? images * channels : images;
    norm.inner = planar ? 1 : channels;
    norm.lines_per_set = channels > 0 ? channels / n.statistics.shape[1] : 0;
  } else if (!planar) {
    norm.length = images * pixels;
    norm.inner = channels;
  } else if (data.size() > 0 && pixels % 8 != 0 && pixels <= 8 * images) {
    // Small planes whose size is no multiple of a pack of eight, such as 7 x 7, could not be
    // vectorized. So each pixel becomes a line along the batch instead.
    norm.length = images;
    norm.inner = channels * pixels;
    norm.lines_per_set = norm.lines_per_channel = pixels;
  } else {
    norm.repeats = images;
    norm.slabs = channels;
  }
  return norm;
}

norms::Norm by_position(const Normalization& n, const NormLayouts& layouts) {
  const std::int64_t lines = layouts.statistic.extent().size() / size_of(DType::f32);
  return {.slabs = lines / layouts.spacing,
          .length = n.parameters.product(),
          .inner = layouts.spacing,
          .sets = lines,
          .parameters_by_position = true};
}

/// Whether an operand's elements lie as those of `data` do, whatever its floating type.
bool lies_like(const Descriptor& operand, const Descriptor& data) {
  return operand.shape() == data.shape() &&
         operand.matches(data.like(operand.dtype(), data.shape()));
}

/// The steps at the start of an epilogue that the kernels do in registers.
struct FusedSteps {
  FusedSteps(const Problem& problem, const Descriptor& data) {
    const std::vector<ChainLink> links = leading_links(problem);
    if (!links.empty() && links[0].is("add") && links[0].input >= 0 &&
        lies_like(problem.input(links[0].input), data)) {
      addend = links[0].input;
      may_overwrite_addend = links[0].is_only_reader;
      ++count;
    }
    if (count == links.size() || links[count].input >= 0 || !links[count].step->shorthand()) return;
    const ElementwiseProgram::Step& step = *links[count++].step;
    activation.functor =
        kernels::functor_named(functor_of(step.op(), 0, step.options(), DType::f32)).value();
    if (const auto scalars = step.op().elementwise.value().scalars)
      std::copy_n(scalars(step.options(), DType::f32).begin(), 2, activation.bounds);
  }

  std::size_t count = 0;
  /// An index among the inputs, or -1.
  int addend = -1;
  bool may_overwrite_addend = false;
  norms::Activation activation;
};

Plan plan_norm(const Problem& problem) {
  using enum norms::Norm::Statistics;
  const Normalization n = normalization_of(problem);
  const NormLayouts layouts = n.spans_last_axes()
                                  ? layouts_by_position(problem, n)
                                  : layouts_by_channel(n, image_like(problem.input(n.inputs.x)));
  Plan plan = norm_plan(problem, n, layouts);
  norms::Norm norm = n.spans_last_axes() ? by_position(n, layouts) : by_channel(n, layouts.data);
  norm.statistics = n.kind == Kind::batch ? given
                    : n.kind == Kind::rms ? mean_square
                                          : mean_and_variance;
  norm.epsilon = n.epsilon;
  norm.backward = n.is_backward();
  norm.has_totals = has_totals(problem);
  norm.multiprocessors = multiprocessors(problem);
  const WorkspacePart workspace(plan, norms::workspace_bytes(norm));

  std::optional<ResidualSum> sum;
  if (n.adds_residual() &&
      !(norms::fits_in_registers(norm) && lies_like(problem.input(n.inputs.x), layouts.data) &&
        lies_like(problem.input(n.inputs.residual), layouts.data))) {
    sum.emplace(mapper(), problem, n, plan);
  }
  const FusedSteps fused(problem, layouts.data);
  norm.activation = fused.activation;
  std::optional<WorkspaceEpilogue> epilogue;
  if (!problem.epilogue.empty() && problem.wants(0)) {
    if (fused.may_overwrite_addend) plan.outputs[0].may_overwrite.push_back(fused.addend);
    if (!is_finished_after(problem, fused.count)) epilogue.emplace(problem, plan, fused.count);
  }
  plan.run = [norm, n, workspace, sum, addend = fused.addend, epilogue,
              operands = Operands(plan)](const Arguments& a) {
    const auto input = [&](int i) { return operands.input(a, i); };
    const Normalization::Inputs& at = n.inputs;
    const bool training = n.kind == Kind::batch_training && !norm.backward;
    norms::Inputs in{
        input(at.grad),  input(at.x),
        input(at.scale), input(norm.backward ? -1 : at.bias),
        input(at.mean),  input(at.variance),
        input(at.rstd),  training ? a.options.as<BatchNormTrainingOptions>().momentum : 0};
    norms::Outputs out = outputs_of(operands, a, n);
    in.addend = input(addend);
    if (sum) {
      in.x.data = sum->run(a);
      out.sum = {};
    } else {
      in.residual = input(at.residual);
    }
    if (epilogue) out.result = {epilogue->head(a), element_of(epilogue->head_descriptor().dtype())};
    norms::run(norm, in, out, workspace.in(a), stream_for(a));
    if (epilogue) epilogue->run(a);
  };
  return plan;
}

Plan plan_lrn(const Problem& problem) {
  const int x = problem.input_count() - 1;
  const Descriptor data = image_like(problem.input(x));
  Plan plan = plan_over(problem, x, data);
  // A block reads the edges of its neighbours' tiles, so the result cannot overwrite an input.
  plan.outputs[0].may_overwrite.clear();

  const auto& o = problem.options<LrnOptions>();
  const Shape& shape = data.shape();
  const std::int64_t others = std::max<std::int64_t>(shape[1] - 1, 0);
  const std::int64_t before = std::min(o.size / 2, others);
  const std::int64_t after = std::min((o.size - 1) / 2, others);
  if (before + after > norms::Lrn::kMostReach)
    decline("size is ", o.size, ", and it takes at most ", norms::Lrn::kMostReach + 1);
  const std::int64_t pixels = shape.from(2).product();
  const norms::Lrn lrn{.images = data.is_row_major() ? shape[0] : shape[0] * pixels,
                       .channels = shape[1],
                       .inner = data.is_row_major() ? pixels : 1,
                       .before = static_cast<int>(before),
                       .after = static_cast<int>(after),
                       .weight = static_cast<float>(o.alpha / static_cast<double>(o.size)),
                       .beta = static_cast<float>(o.beta),
                       .k = static_cast<float>(o.k)};
  plan.run = [lrn, x, operands = Operands(plan)](const Arguments& a) {
    norms::run(lrn, operands.input(a, x), operands.input(a, x - 1), operands.output(a, 0),
               stream_for(a));
  };
  return plan;
}

}  // namespace

void add_norm_kernels(std::vector<Kernel>& kernels) {
  for (const std::string_view op : kNormNames) {
    for (const char* suffix : {"", "_backward"})
      kernels.push_back(own_kernel(text(op, suffix), plan_norm));
  }
  for (const std::string_view op : kAddNormNames)
    kernels.push_back(own_kernel(text(op), plan_norm));
  for (const char* op : {"lrn", "lrn_backward"}) kernels.push_back(own_kernel(op, plan_lrn));
}

}  // namespace opweave::cuda
