#include "backends/cuda/reduce/reduction_walk.hpp"

namespace opweave::cuda {

namespace reductions = kernels::cuda::reductions;

Descriptor strided(const Descriptor& d) {
  return d.is_strided() ? d : d.strided_like(d.dtype(), d.shape());
}

std::vector<kernels::Loop> loops_over(std::span<const Descriptor> operands) {
  std::vector<kernels::Loop> loops;
  for (int axis = 0; axis < operands[0].rank(); ++axis) {
    kernels::Loop& loop = loops.emplace_back(operands[0].shape()[axis]);
    for (std::size_t i = 0; i < operands.size(); ++i)
      loop.strides[i] = operands[i].shape()[axis] == 1 ? 0 : operands[i].strides()[axis];
  }
  return loops;
}

reductions::Walk reduction_walk(const Problem& problem, std::span<const Descriptor> operands,
                                bool counts_positions) {
  const Shape& results = operands[reductions::kOut].shape();
  // The other axes of an empty array may be so long that their product overflows.
  if (results.product() == 0) return {};
  std::vector<kernels::Loop> loops = loops_over(operands);
  std::vector<kernels::Loop> kept;
  std::vector<kernels::Loop> reduced;
  std::int64_t position_stride = counts_positions ? 1 : 0;
  for (int axis = results.size() - 1; axis >= 0; --axis) {
    kernels::Loop& loop = loops[axis];
    if (results[axis] == 1) {
      loop.strides[reductions::kPosition] = position_stride;
      position_stride *= loop.size;
    }
    (results[axis] == 1 ? reduced : kept).push_back(loop);
  }
  if (operands[reductions::kX].size() == 0) reduced = {{.size = 0}};
  return {std::move(kept), std::move(reduced), multiprocessors(problem)};
}

}  // namespace opweave::cuda
