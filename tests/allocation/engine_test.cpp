#include "allocation/heap.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

TEST(WarmRuns, IntoTheCallersOutputsAllocateNothing) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    Engine engine(random_graph(seed));
    std::vector<std::pair<std::array<Array, 2>, std::array<Array, 4>>> runs;
    for (const std::int64_t width : {4, 9})
      runs.push_back({{noise({2, 8, 4, width}, 0), noise({2, 8, 4, width}, 1)}, {}});
    const auto run_both = [&] {
      for (auto& [inputs, outputs] : runs) engine.run(inputs, outputs);
    };
    run_both();
    EXPECT_EQ(count_allocations(run_both), 0) << "seed " << seed;
  }
}

}  // namespace
}  // namespace opweave::testing
