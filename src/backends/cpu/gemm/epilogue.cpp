#include "backends/cpu/gemm/epilogue.hpp"

#include "backends/common/gemm/loops.hpp"
#include "core/layout/views.hpp"

namespace opweave::cpu {

Dims order_ending_in(int axis, int rank) {
  Dims order;
  for (int i = 0; i < rank; ++i) {
    if (i != axis) order.push_back(i);
  }
  order.push_back(axis);
  return order;
}

std::optional<std::int64_t> row_stride_of(const Descriptor& array, int column_axis) {
  if (!array.is_strided()) return std::nullopt;
  const std::int64_t columns = array.shape()[column_axis];
  const auto ordered = views::permute(array, order_ending_in(column_axis, array.rank()));
  const auto matrix = views::reshape(ordered->descriptor, {array.size() / columns, columns});
  if (!matrix || (columns > 1 && matrix->descriptor.strides()[1] != 1)) return std::nullopt;
  return array.size() == columns ? columns : matrix->descriptor.strides()[0];
}

std::int64_t lay_out_as_matrix(const Problem& problem, Plan& plan, int column_axis) {
  Descriptor& output = plan.outputs[0].descriptor;
  const auto& [dtype, shape] = problem.result();
  if (!problem.destination() || !row_stride_of(output, column_axis))
    output = Descriptor::dense(dtype, shape, order_ending_in(column_axis, shape.size()));
  if (has_bias(problem)) plan.inputs[2] = {DType::f32, problem.input(2).shape()};
  return row_stride_of(output, column_axis).value();
}

std::optional<std::int64_t> operand_stride(const Problem& problem, int operand, int column_axis) {
  const auto spread = views::broadcast(problem.input(operand), problem.result().shape);
  return spread ? row_stride_of(spread->descriptor, column_axis) : std::nullopt;
}

GemmEpilogue::GemmEpilogue(const Problem& problem, Plan& plan, int column_axis)
    : bias_(has_bias(problem) ? 2 : kNone) {
  Plan::Result& output = plan.outputs[0];
  registers_.stride = lay_out_as_matrix(problem, plan, column_axis);
  const std::vector<ChainLink> links = leading_links(problem);
  std::size_t done = 0;
  if (problem.epilogue.empty() && may_accumulate(problem, plan, 0)) {
    output.accumulates = true;
    addend_ = kOutput;
    registers_.addend_stride = registers_.stride;
  } else if (!links.empty() && links[0].is("add")) {
    if (const auto stride = operand_stride(problem, links[0].input, column_axis)) {
      addend_ = links[done++].input;
      registers_.addend_stride = *stride;
      if (links[0].is_only_reader) output.may_overwrite = {addend_};
    }
  }
  if (const auto bounds = done < links.size() ? links[done].clamp_bounds() : std::nullopt) {
    registers_.low = bounds->low;
    registers_.high = bounds->high;
    ++done;
  } else if (done < links.size() && links[done].is("hardswish")) {
    registers_.is_hardswish = true;
    ++done;
  }
  steps_ = {problem, plan, order_ending_in(column_axis, output.descriptor.rank()), done};
}

kernels::TileEpilogue GemmEpilogue::bind(const Arguments& a) const {
  const auto data = [&](int i) -> const float* {
    return i == kOutput ? a.output<float>() : i == kNone ? nullptr : a.input<float>(i);
  };
  kernels::TileEpilogue epilogue{registers_, steps_.bind(a)};
  epilogue.result = a.output<float>();
  epilogue.bias = data(bias_);
  epilogue.addend = data(addend_);
  return epilogue;
}

}  // namespace opweave::cpu
