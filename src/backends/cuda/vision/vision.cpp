#include "backends/common/vision/vision.hpp"

#include "backends/cuda/backend.hpp"
#include "backends/cuda/items.hpp"
#include "backends/cuda/sort/sort.hpp"

namespace opweave::cuda {

void add_vision_kernels(std::vector<Kernel>& kernels) {
  for (const auto& [op, planner] : vision_planners<Items>(plan_sort))
    kernels.push_back(own_kernel(op, planner));
}

}  // namespace opweave::cuda
