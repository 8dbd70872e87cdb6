#include "backends/common/norm/layouts.hpp"

#include <algorithm>
#include <limits>

#include "core/checked.hpp"

namespace opweave {
namespace {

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

bool is_sum(const Problem& problem, int output) {
  return problem.op->outputs[output].name == "sum";
}

}  // namespace

NormLayouts layouts_by_channel(const Normalization& n, const Descriptor& data) {
  return {data, {DType::f32, n.parameters}, {DType::f32, n.statistics.shape}};
}

NormLayouts layouts_by_position(const Problem& problem, const Normalization& n) {
  const Descriptor& x = problem.input(n.inputs.x);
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
  return {data, parameter, statistic, inner};
}

Plan plan_over(const Problem& problem, int x, const Descriptor& data) {
  require_dtype(problem, x, {DType::f32, DType::f16, DType::bf16});
  Plan plan(problem);
  plan.inputs[0] = plan.inputs[x] = data;
  if (problem.wants(0)) plan.outputs[0] = {data, problem.accumulates(0), {0, x}};
  return plan;
}

Plan norm_plan(const Problem& problem, const Normalization& n, const NormLayouts& layouts) {
  Plan plan = plan_over(problem, n.inputs.x, layouts.data);
  const Descriptor& model = layouts.parameter;
  const auto parameter = [&](DType dtype) {
    return Descriptor::strided(dtype, model.shape(), model.strides(), model.block());
  };
  for (int i = n.inputs.x + 1; i < problem.input_count(); ++i) {
    if (reads_small_input(problem, n, i))
      plan.inputs[i] = n.is_saved(i) ? layouts.statistic : parameter(problem.input(i).dtype());
  }
  for (int i = 1; i < std::ssize(plan.outputs); ++i) {
    if (!problem.wants(i)) continue;
    if (is_sum(problem, i)) {
      plan.outputs[i] = {layouts.data, false, {n.inputs.x, n.inputs.residual}};
      continue;
    }
    const OutputDef& output = problem.op->outputs[i];
    if (output.saved) {
      plan.outputs[i] = {layouts.statistic};
      continue;
    }
    plan.outputs[i] = {parameter(problem.result(i).dtype), problem.accumulates(i)};
    if (output.updates) plan.outputs[i].may_overwrite = {*output.updates};
  }
  if (n.adds_residual() && problem.wants(0))
    plan.outputs[0].may_overwrite.push_back(n.inputs.residual);
  return plan;
}

ResidualSum::ResidualSum(Mapper mapper, const Problem& problem, const Normalization& n, Plan& plan)
    : x_(n.inputs.x), residual_(n.inputs.residual) {
  const Descriptor data = plan.inputs[x_];
  for (const int i : {x_, residual_}) plan.inputs[i] = addressable(problem.input(i));
  const MapOperand operands[] = {{data}, {plan.inputs[x_]}, {plan.inputs[residual_]}};
  add_ = mapper.map(problem, "add", data.shape(), operands);
  if (problem.wants(Normalization::kSum)) return;
  offset_ = round_up(plan.workspace, kStorageAlignment);
  plan.workspace = checked_add(*offset_, data.extent().size());
}

const void* ResidualSum::run(const Arguments& a) const {
  void* const sum =
      offset_ ? static_cast<std::byte*>(a.workspace) + *offset_ : a.outputs[Normalization::kSum];
  add_(pointers(sum, a.inputs[x_], a.inputs[residual_]), {}, a.queue);
  return sum;
}

bool reads_small_input(const Problem& problem, const Normalization& n, int i) {
  return problem.has(i) && i != n.inputs.residual && (i != n.inputs.bias || !n.is_backward());
}

bool has_totals(const Problem& problem) {
  for (int i = 1; i < std::ssize(problem.op->outputs); ++i) {
    if (problem.wants(i) && !problem.op->outputs[i].saved && !is_sum(problem, i)) return true;
  }
  return false;
}

}  // namespace opweave
