#include <algorithm>

#include "heap.hpp"
#include "opweave/opweave.hpp"
#include "support/arrays.hpp"
#include "support/cases.hpp"

namespace opweave::testing {
namespace {

int allocations_when_warm(const std::function<void()>& body) {
  body();
  return count_allocations(body);
}

TEST(WarmCalls, TheCounterSeesANewResult) {
  const Array x = iota({4});
  EXPECT_GT(allocations_when_warm([&] { relu(x); }), 0);
}

TEST(WarmCalls, NoneOfTheFourActionsAllocates) {
  const Array a = iota({8, 8});
  const Array b = iota({8, 8});
  const Array transposed = a.transpose();
  const FreshContext context;
  EXPECT_EQ(allocations_when_warm([&] {
              relu(a, into(b));
              relu(a, into(a));
              relu(transposed, into(a));
              relu(a, add_to(a));
            }),
            0);
  EXPECT_EQ(std::tuple(stats().direct, stats().in_place, stats().copy_back, stats().add_back),
            std::tuple(2, 2, 2, 2));
}

TEST(WarmCalls, PackedWeightsAndAnEpilogueDoNotAllocate) {
  const Array x = iota({1, 8, 4, 4});
  const Array weights = freeze(iota({8, 8, 3, 3}));
  const Array y = iota({1, 8, 4, 4});
  const FreshContext context({.only = {"onednn"}});
  EXPECT_EQ(allocations_when_warm(
                [&] { conv(x, weights, {}, {.padding = 1}, into(y), Epilogue().add(x).relu()); }),
            0);
}

TEST(WarmCalls, NoOperatorAllocates) {
  for (const Case& c : all_cases()) {
    if (!c.aliasing && !c.benchmark) continue;
    const Instance instance = c.instance(c.dtypes.front());
    std::vector<Array> results = instance.results();
    std::vector<Output> outputs(results.size());
    std::ranges::transform(results, outputs.begin(), into);
    EXPECT_EQ(allocations_when_warm([&] { invoke(instance.call(outputs), results); }), 0)
        << c.op->name << '/' << c.name;
  }
}

}  // namespace
}  // namespace opweave::testing
