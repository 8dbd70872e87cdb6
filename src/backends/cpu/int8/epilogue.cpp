#include "backends/cpu/int8/epilogue.hpp"

#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "core/checked.hpp"
#include "core/layout/views.hpp"

namespace opweave::cpu {
namespace {

constexpr int kAbsent = QuantizedOperands::kAbsent;

std::optional<std::int64_t> row_stride_in(const Dims& order, const Descriptor& array) {
  if (!array.is_strided()) return std::nullopt;
  return row_stride_of(views::permute(array, order)->descriptor, order.size() - 1);
}

}  // namespace

kernels::QuantizationParams quantization_of(DType dtype, const QuantizedOperands::Part& part,
                                            const Arguments& a) {
  kernels::QuantizationParams params{element_of(dtype)};
  if (part.scale != kAbsent) params.scale = *a.input<float>(part.scale);
  if (const int i = part.zero_point; i != kAbsent) {
    params.zero_point = dtype == DType::s8 ? static_cast<float>(*a.input<std::int8_t>(i))
                                           : static_cast<float>(*a.input<std::uint8_t>(i));
  }
  return params;
}

Int8Epilogue::Int8Epilogue(const Problem& problem, Plan& plan, const Dims& order)
    : parts_(problem), dtype_(problem.result().dtype) {
  Descriptor& output = plan.outputs[0].descriptor;
  if (!problem.destination() || !row_stride_in(order, output))
    output = Descriptor::dense(dtype_, problem.result().shape, order);
  rescale_.result.stride = row_stride_in(order, output).value();
  has_adjacent_rows_ = rescale_.result.stride == output.shape()[order.back()];
  for (const auto& part : {parts_.x, parts_.product, parts_.residual, parts_.out}) {
    for (const int i : {part.scale, part.zero_point}) {
      if (i != kAbsent) plan.inputs[i] = addressable(plan.inputs[i]);
    }
  }
  if (parts_.product.scale != kAbsent)
    product_dtype_ = problem.input(parts_.product.zero_point).dtype();

  const std::vector<ChainLink> links = leading_links(problem);
  std::size_t done = 0;
  int residual = parts_.residual.values;
  if (residual == kAbsent && !links.empty() && links[0].is("add")) residual = links[done++].input;
  residual_ = lay_out_residual(plan, order, residual, problem.threads());
  if (residual != kAbsent) plan.outputs[0].may_overwrite = {residual};
  if (const auto bounds = done < links.size() ? links[done].clamp_bounds() : std::nullopt) {
    rescale_.low = bounds->low;
    rescale_.high = bounds->high;
    ++done;
  }
  steps_ = {problem, plan, order, done};
}

Int8Epilogue::Operand Int8Epilogue::lay_out_residual(Plan& plan, const Dims& order, int input,
                                                     int threads) {
  if (input == kAbsent) return {};
  Descriptor& given = plan.inputs[input];
  const Shape& shape = plan.outputs[0].descriptor.shape();
  const Descriptor dense = Descriptor::dense(given.dtype(), shape, order);
  if (given.shape() == shape && !row_stride_in(order, given)) given = dense;
  if (!given.is_strided()) given = {given.dtype(), given.shape()};
  const Descriptor whole = views::broadcast(given, shape)->descriptor;
  const std::optional<std::int64_t> stride = row_stride_in(order, whole);
  Operand operand{input, given.dtype(), stride.value_or(shape[order.back()])};
  has_adjacent_rows_ = has_adjacent_rows_ && operand.stride == shape[order.back()];
  if (stride) return operand;
  operand.spread = make_copy(whole, {dense}, threads);
  operand.offset = plan.workspace;
  plan.workspace = checked_add(plan.workspace, round_up(dense.extent().size(), kStorageAlignment));
  return operand;
}

std::byte* Int8Epilogue::data_of(const Operand& operand, const Arguments& a) {
  if (operand.input == kAbsent) return nullptr;
  if (!operand.spread) return pointers(a.inputs[operand.input])[0];
  std::byte* const copy = static_cast<std::byte*>(a.workspace) + operand.offset;
  operand.spread->run(pointers(copy, a.inputs[operand.input]));
  return copy;
}

kernels::Rescale Int8Epilogue::bind(const Arguments& a) const {
  kernels::Rescale rescale = rescale_;
  if (parts_.product.scale != kAbsent)
    rescale.product = quantization_of(product_dtype_, parts_.product, a);
  rescale.residual = {data_of(residual_, a), residual_.stride,
                      quantization_of(residual_.dtype, parts_.residual, a)};
  rescale.steps = steps_.bind(a);
  rescale.result.data = a.output<std::byte>();
  rescale.result.quantization = quantization_of(dtype_, parts_.out, a);
  return rescale;
}

}  // namespace opweave::cpu
