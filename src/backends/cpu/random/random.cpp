#include "backends/common/random/random.hpp"

#include "backends/cpu/backend.hpp"
#include "backends/cpu/items.hpp"
#include "backends/cpu/sort/sort.hpp"

namespace opweave::cpu {
namespace {

const std::int64_t* no_addend(const Arguments& /*a*/, std::int64_t /*seed*/,
                              std::int64_t /*offset*/) {
  return nullptr;
}

}  // namespace

void add_random_kernels(std::vector<Kernel>& kernels) {
  for (const auto& [op, planner] : RandomPlanners<Items, no_addend>::all(plan_sort))
    kernels.push_back(highway_kernel(op, planner));
}

}  // namespace opweave::cpu
