#include "plan/cache/plan_cache.hpp"

#include <thread>

#include "opweave/ops/elementwise.hpp"
#include "runtime/context_state.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

class Plans : public ::testing::Test {
 protected:
  Plans() { plan_cache::clear(); }
  ~Plans() override { plan_cache::set_limit(PlanCache::kDefaultLimit); }

  /// Whether a call on this many elements has to build its plan.
  static bool builds(std::int64_t size) {
    const std::int64_t before = stats().plan_builds;
    relu(Array::zeros({DType::f32, {size}}));
    return stats().plan_builds > before;
  }
};

TEST_F(Plans, ContextsAndThreadsShareAPlan) {
  std::jthread([] { EXPECT_TRUE(builds(5)); }).join();
  const FreshContext context;
  EXPECT_FALSE(builds(5));
  EXPECT_EQ(stats().plan_hits, 1);
}

TEST_F(Plans, EachThreadCountHasItsOwnPlan) {
  for (const std::int64_t threads : {1, 2}) {
    const FreshContext context({.threads = threads});
    EXPECT_TRUE(builds(5));
  }
}

TEST_F(Plans, TheLeastRecentlyUsedGoesFirst) {
  plan_cache::set_limit(3 * PlanEntry::kLeastBytes);
  for (const std::int64_t size : {1, 2, 3, 1, 4}) builds(size);
  EXPECT_EQ(plan_cache::usage().entries, 3);
  for (const std::int64_t size : {1, 3, 4}) EXPECT_FALSE(builds(size)) << size;
  EXPECT_TRUE(builds(2));
}

TEST_F(Plans, AnIdleContextKeepsNothingThatTheCacheHasDropped) {
  FreshContext context;
  builds(1);
  const std::weak_ptr<PlanEntry> entry = [] {
    const ContextState& state = ContextState::current();
    return PlanCache::shared().find_or_build(state.frames.front().key,
                                             [](const PlanEntry&) { return true; }, {});
  }();
  plan_cache::clear();
  EXPECT_TRUE(entry.expired());
}

TEST_F(Plans, ALimitOfZeroKeepsNothing) {
  plan_cache::set_limit(0);
  EXPECT_TRUE(builds(1));
  EXPECT_TRUE(builds(1));
}

}  // namespace
}  // namespace opweave::testing
