#include "backends/common/vision/vision.hpp"

#include "backends/cpu/backend.hpp"
#include "backends/cpu/items.hpp"
#include "backends/cpu/sort/sort.hpp"

namespace opweave::cpu {

void add_vision_kernels(std::vector<Kernel>& kernels) {
  for (const auto& [op, planner] : vision_planners<Items>(plan_sort))
    kernels.push_back(highway_kernel(op, planner));
}

}  // namespace opweave::cpu
