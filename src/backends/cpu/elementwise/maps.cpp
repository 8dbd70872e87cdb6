#include "backends/cpu/elementwise/maps.hpp"

#include <algorithm>

#include "backends/cpu/planning.hpp"
#include "backends/cpu/reduce/totals.hpp"

namespace opweave::cpu {

namespace {

kernels::RowFunction row_function(std::string_view functor, std::span<const MapOperand> operands) {
  if (functor.empty()) return nullptr;
  const kernels::RowFunction function = kernels::find_row_function(functor, domain_of(operands));
  if (function == nullptr)
    decline("it has no ", functor, " for ", operands.back().descriptor.dtype());
  return function;
}

MapPass map_pass(const Problem& problem, std::string_view functor, const Shape& shape,
                 std::span<const MapOperand> operands) {
  const std::vector<std::string_view> steps = steps_of(functor);
  kernels::Map map = make_map(row_function(steps.empty() ? "" : steps[0], operands), shape,
                              operands, 1, problem.threads());
  const auto is_binary = [](std::string_view step) {
    return step == "add" || step == "sub" || step == "mul" || step == "div";
  };
  int next = !steps.empty() && is_binary(steps[0]) ? 3 : 2;
  for (std::size_t i = 1; i < steps.size(); ++i)
    map.then(row_function(steps[i], operands), is_binary(steps[i]) ? next++ : -1);
  return [map = std::move(map)](const kernels::Pointers& data, const kernels::Scalars& scalars,
                                Queue* /*queue*/) { map.run(data, scalars); };
}

SumPass sum_pass(const Problem& problem, const Descriptor& from, const MapOperand& to) {
  const SumToShape sum(from, to.descriptor, to.accumulate, problem.threads());
  return {sum.workspace(), [sum](const void* terms, void* sums, void* workspace, Queue* /*queue*/) {
            sum.run(terms, sums, workspace);
          }};
}

}  // namespace

std::vector<kernels::LoopNest> make_nests(const Shape& shape,
                                          std::span<const MapOperand> operands) {
  std::vector<kernels::Box> boxes = make_boxes(shape, operands);
  kernels::Steps sizes = {};
  std::ranges::transform(operands, sizes.begin(),
                         [](const MapOperand& o) { return size_of(o.descriptor.dtype()); });
  std::vector<kernels::LoopNest> nests;
  nests.reserve(boxes.size());
  for (kernels::Box& box : boxes) nests.emplace_back(std::move(box.loops), box.offsets, sizes);
  return nests;
}

kernels::Map make_map(kernels::RowFunction function, const Shape& shape,
                      std::span<const MapOperand> operands, int outputs, int threads) {
  std::vector<kernels::Map::Operand> elements;
  for (const MapOperand& operand : operands) {
    elements.push_back({element_of(operand.descriptor.dtype()), operand.accumulate});
  }
  return {function, domain_of(operands), elements, outputs, make_nests(shape, operands), threads};
}

kernels::Map make_map(std::string_view functor, std::span<const MapOperand> operands, int threads) {
  return make_map(row_function(functor, operands), operands.front().descriptor.shape(), operands, 1,
                  threads);
}

kernels::Map make_copy(const Descriptor& from, const MapOperand& to, int threads) {
  return make_map(nullptr, from.shape(), std::vector<MapOperand>{to, {from}}, 1, threads);
}

Mapper mapper() { return {map_pass, sum_pass}; }

void add_elementwise_kernels(std::vector<Kernel>& kernels) {
  for (auto& [op, planner] : mapped_planners(mapper()))
    kernels.push_back(highway_kernel(op, std::move(planner)));
}

}  // namespace opweave::cpu
