#include "backends/cuda/elementwise/maps.hpp"

#include "backends/cuda/device/queue.hpp"
#include "backends/cuda/planning.hpp"
#include "backends/cuda/reduce/sum_to_shape.hpp"

namespace opweave::cuda {
namespace {

MapPass map_pass(const Problem& /*problem*/, std::string_view functor, const Shape& shape,
                 std::span<const MapOperand> operands) {
  kernels::cuda::Map map{.domain = domain_of(operands),
                         .inputs = static_cast<int>(operands.size()) - 1,
                         .accumulate = operands[0].accumulate,
                         .boxes = simple_boxes(shape, operands)};
  if (map.inputs > kernels::cuda::kMaxMapInputs) decline("it takes fewer inputs");
  for (std::size_t i = 0; i < operands.size(); ++i)
    map.elements[i] = element_of(operands[i].descriptor.dtype());
  for (const std::string_view step : steps_of(functor)) {
    const std::optional<int> number = kernels::cuda::find_functor(step, map.domain);
    if (!number) decline("it has no ", step, " for ", operands.back().descriptor.dtype());
    map.functors.push_back(*number);
  }
  return [map = std::move(map)](const kernels::Pointers& data, const kernels::Scalars& scalars,
                                Queue* queue) { launch(map, data, scalars, handle_of(queue)); };
}

}  // namespace

std::vector<kernels::Box> simple_boxes(const Shape& shape, std::span<const MapOperand> operands) {
  std::vector<kernels::Box> boxes = make_boxes(shape, operands);
  for (kernels::Box& box : boxes) {
    box.loops.resize(kernels::simplify(box.loops).size());
    if (box.loops.size() > kernels::cuda::kMaxLoops)
      decline("its operands have too many kinds of block");
  }
  return boxes;
}

Mapper mapper() { return {map_pass, sum_to_shape}; }

void add_elementwise_kernels(std::vector<Kernel>& kernels) {
  for (auto& [op, planner] : mapped_planners(mapper()))
    kernels.push_back(own_kernel(op, std::move(planner)));
}

}  // namespace opweave::cuda
