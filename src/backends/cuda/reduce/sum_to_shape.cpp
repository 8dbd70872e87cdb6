#include "backends/cuda/reduce/sum_to_shape.hpp"

#include "backends/common/layouts.hpp"
#include "backends/cuda/elementwise/maps.hpp"
#include "backends/cuda/reduce/reduction_walk.hpp"
#include "core/checked.hpp"

namespace opweave::cuda {
namespace {

namespace reductions = kernels::cuda::reductions;

SumPass copy_pass(const Problem& problem, const Descriptor& from, const MapOperand& to) {
  const MapOperand operands[] = {to, {with_unit_axes(from, to.descriptor.shape())}};
  const MapPass pass = mapper().map(problem, {}, to.descriptor.shape(), std::span(operands));
  return {.run = [pass](const void* in, void* out, void* /*workspace*/, Queue* queue) {
    pass(pointers(out, in), {}, queue);
  }};
}

/// Runs two passes in turn. The array `between` them is at the start of the workspace.
SumPass chain(SumPass first, const Descriptor& between, SumPass second) {
  const std::int64_t bytes = round_up(between.extent().size(), kStorageAlignment);
  return {checked_add(bytes, std::max(first.workspace, second.workspace)),
          [bytes, first = std::move(first.run), second = std::move(second.run)](
              const void* from, void* to, void* workspace, Queue* queue) {
            void* const rest = static_cast<std::byte*>(workspace) + bytes;
            first(from, workspace, rest, queue);
            second(workspace, to, rest, queue);
          }};
}

}  // namespace

SumPass sum_to_shape(const Problem& problem, const Descriptor& from, const MapOperand& to) {
  Shape kept = to.descriptor.shape();
  while (kept.size() < from.rank()) kept.insert(0, 1);
  if (kept == from.shape()) return copy_pass(problem, from, to);
  if (!from.is_strided()) {
    const Descriptor plain = strided(from);
    return chain(copy_pass(problem, from, {plain}), plain, sum_to_shape(problem, plain, to));
  }
  if (!to.descriptor.is_strided()) {
    const Descriptor sums = unrounded_like(to.descriptor);
    return chain(sum_to_shape(problem, from, {sums}), sums, copy_pass(problem, sums, to));
  }
  const Descriptor operands[] = {from, with_unit_axes(to.descriptor, kept)};
  const reductions::Reduction sum = {.input = element_of(from.dtype()),
                                     .output = element_of(to.descriptor.dtype()),
                                     .accumulate = to.accumulate,
                                     .walk = reduction_walk(problem, operands)};
  return {round_up(sum.walk.workspace(), kStorageAlignment),
          [sum](const void* in, void* out, void* workspace, Queue* queue) {
            launch(sum, {in, out, workspace}, handle_of(queue));
          }};
}

}  // namespace opweave::cuda
