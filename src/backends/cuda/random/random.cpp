#include "backends/common/random/random.hpp"

#include "backends/cuda/backend.hpp"
#include "backends/cuda/device/seeds.hpp"
#include "backends/cuda/items.hpp"
#include "backends/cuda/sort/sort.hpp"

namespace opweave::cuda {
namespace {

const std::int64_t* addend(const Arguments& a, std::int64_t seed, std::int64_t offset) {
  return seed_addend(a, {seed, offset, RandomCall::Pass::forward});
}

}  // namespace

void add_random_kernels(std::vector<Kernel>& kernels) {
  for (const auto& [op, planner] : RandomPlanners<Items, addend>::all(plan_sort))
    kernels.push_back(own_kernel(op, planner));
}

}  // namespace opweave::cuda
