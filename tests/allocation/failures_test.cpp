// The heap fails at each of our allocations in turn, through checking, planning, tuning and
// running.

#include "heap.hpp"
#include "opweave/caches.hpp"
#include "opweave/ops/conv.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

TEST(HeapFailures, GiveTheRightResultOrACleanErrorAndLeaveTheCacheSound) {
  const Array image = full({1, 8, 4, 4}, 1);
  const Array weights = freeze(full({8, 8, 3, 3}, 1));
  for (const bool tune : {false, true}) {
    int errors = 0;
    for (int failing = 0, made = 1; failing < made; ++failing) {
      plan_cache::clear();
      packed_weights::clear();
      const Array total = full({1, 8, 2, 2}, 5);
      const FreshContext context(
          {.threads = 1, .only = {"onednn"}, .tune = tune, .tune_budget = 0});
      const auto accumulate = [&] { conv(image, weights, {}, {}, add_to(total)); };
      float expected = 5;
      try {
        made = count_allocations(accumulate, failing);
        expected += 72;
      } catch (const Error& error) {
        ++errors;
        made = failing + 2;
        ASSERT_EQ(error.code(), ErrorCode::out_of_memory) << failing << ": " << error.what();
      }
      ASSERT_TRUE(holds(total, Floats(32, expected))) << failing;
      accumulate();
      ASSERT_TRUE(holds(total, Floats(32, expected + 72))) << failing;
    }
    EXPECT_GT(errors, 0);
  }
}

}  // namespace
}  // namespace opweave::testing
