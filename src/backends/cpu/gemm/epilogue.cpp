#include "backends/cpu/gemm/epilogue.hpp"

#include "backends/common/gemm/loops.hpp"
#include "backends/cpu/elementwise/maps.hpp"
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

std::int64_t settle_as_matrix(const Problem& problem, Plan& plan, int column_axis) {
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

kernels::RowFunction function_of(Problem::Step step) {
  return kernels::find_row_function(choices(step.function)[static_cast<int>(step.function)],
                                    kernels::Domain::f32);
}

GemmEpilogue::GemmEpilogue(const Problem& problem, Plan& plan, int column_axis)
    : bias_(has_bias(problem) ? 2 : kNone) {
  using Function = Epilogue::Function;
  Plan::Result& output = plan.outputs[0];
  kernels::RegisterEpilogue& epilogue = epilogue_;
  epilogue.stride = settle_as_matrix(problem, plan, column_axis);
  const auto stride_of = [&](int operand) { return operand_stride(problem, operand, column_axis); };
  std::span<const Problem::Step> steps = problem.epilogue;
  const auto take = [&](Function function) {
    if (steps.empty() || steps[0].function != function) return false;
    if (steps[0].operand >= 0 && !stride_of(steps[0].operand)) return false;
    steps = steps.subspan(1);
    return true;
  };
  if (steps.empty() && may_accumulate(problem, plan, 0)) {
    output.accumulates = true;
    addend_ = kOutput;
    epilogue.addend_stride = epilogue.stride;
  } else if (take(Function::add)) {
    addend_ = problem.epilogue[0].operand;
    epilogue.addend_stride = stride_of(addend_).value();
    output.may_overwrite = {addend_};
  }
  if (take(Function::relu6)) {
    epilogue.low = 0;
    epilogue.high = 6;
  } else if (take(Function::relu)) {
    epilogue.low = 0;
  }
  for (std::size_t i = 0; !steps.empty(); ++i) {
    const Problem::Step step = steps[0];
    if (!take(step.function)) break;
    const int operand = step.operand;
    epilogue_.steps[i] = {function_of(step), nullptr,
                          operand >= 0 ? stride_of(operand).value() : 0};
    operands_[i] = operand;
  }
  rest_.emplace(mapper(), problem, plan, problem.epilogue.size() - steps.size());
}

kernels::TileEpilogue GemmEpilogue::bind(const Arguments& a) const {
  const auto data = [&](int i) -> const float* {
    return i == kOutput ? a.output<float>() : i == kNone ? nullptr : a.input<float>(i);
  };
  kernels::TileEpilogue finish = epilogue_;
  finish.result = a.output<float>();
  finish.bias = data(bias_);
  finish.addend = data(addend_);
  for (std::size_t i = 0; i < operands_.size(); ++i) finish.steps[i].operand = data(operands_[i]);
  return finish;
}

}  // namespace opweave::cpu
