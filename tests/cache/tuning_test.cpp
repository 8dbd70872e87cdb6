#include <omp.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "fakes.hpp"
#include "opweave/caches.hpp"
#include "opweave/ops/conv.hpp"
#include "support/cases.hpp"

namespace opweave::testing {
namespace {

using ::testing::HasSubstr;

class Tuning : public FakeOperator {
 protected:
  Tuning() {
    a.seconds = 0.003;
    b.seconds = 0.002;
    c.seconds = 0.001;
  }
};

TEST_F(Tuning, IsOffByDefault) {
  const FreshContext context;
  twice(x);
  EXPECT_EQ(std::tuple(a.runs.load(), b.builds.load(), stats().tunings), std::tuple(1, 0, 0));
}

TEST_F(Tuning, TakesSeveralSamplesOnTheCallingThreadAndKeepsTheFastest) {
  b.on_run = [caller = std::this_thread::get_id()](const Arguments&) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    plan_cache::usage();  // Would hang if the cache's lock were held.
  };
  const FreshContext context({.tune = true});
  twice(x);
  twice(x);
  EXPECT_EQ(stats().tunings, 1);
  EXPECT_EQ(stats().kernel_runs, 2);
  EXPECT_GT(b.runs, 3);
  EXPECT_EQ(chosen(x), "fake.c");
  EXPECT_EQ(explain([&] { twice(x); }).timings.size(), 3);
}

TEST_F(Tuning, KeepsTheGuessAgainstADifferenceWithinTheNoise) {
  b.seconds = c.seconds = 0.99 * a.seconds;
  const FreshContext context({.tune = true});
  EXPECT_EQ(chosen(x), "fake.a");
}

TEST_F(Tuning, UpgradesAGuessForEveryContext) {
  const FreshContext plain;
  EXPECT_EQ(chosen(x), "fake.a");
  {
    const FreshContext tuning({.tune = true});
    twice(x);
  }
  EXPECT_EQ(chosen(x), "fake.c");
}

TEST_F(Tuning, NeverTouchesTheCallersDestination) {
  const Array total = full({3}, 10);
  const FreshContext context({.tune = true});
  EXPECT_TRUE(holds(twice(x, add_to(total)), {12, 14, 16}));
  EXPECT_TRUE(holds(twice(total, into(total)), {24, 28, 32}));
  EXPECT_EQ(stats().tunings, 2);
}

TEST_F(Tuning, RejectsACandidateWhoseNumbersAreOff) {
  a.error = 0.001F;
  c.error = kNaN;
  const FreshContext context({.tune = true});
  EXPECT_TRUE(holds(twice(x), doubled));
  EXPECT_THAT(to_string(explain([&] { twice(x); })), HasSubstr("not fake.c: its numbers are off"));
}

TEST_F(Tuning, PassesOverCandidatesThatFail) {
  c.on_run = throwing(ErrorCode::internal, "illegal instruction");
  a.on_build = throwing(ErrorCode::unsupported, "too short");
  const FreshContext context({.tune = true});
  EXPECT_EQ(chosen(x), "fake.b");
}

TEST_F(Tuning, StopsAtItsBudget) {
  a.seconds = 1;
  const FreshContext context({.tune = true, .tune_budget = 1.5});
  EXPECT_EQ(chosen(x), "fake.a");
  EXPECT_EQ(std::tuple(a.runs.load(), b.runs.load()), std::tuple(2, 0));
}

TEST_F(Tuning, ALargerBudgetFinishesWhatASmallerOneLeft) {
  for (const auto& [budget, expected] :
       {std::pair(0.0, "fake.a"), {1.0, "fake.c"}, {2.0, "fake.c"}}) {
    const FreshContext context({.tune = true, .tune_budget = budget});
    EXPECT_EQ(chosen(x), expected);
    EXPECT_EQ(stats().tunings, budget < 2 ? 1 : 0);
  }
}

TEST_F(Tuning, WithoutMemoryOrTellingDataLeavesTheGuessForAnotherTime) {
  {
    const FreshContext context({.tune = true}, [](std::int64_t, Device) { return Storage(); });
    EXPECT_TRUE(holds(twice(x, into(Array::zeros(x.descriptor()))), doubled));
  }
  reference.error = 1;
  {
    const FreshContext context({.tune = true});
    EXPECT_EQ(chosen(x), "fake.a");
  }
  reference.error = 0;
  const FreshContext context({.tune = true});
  EXPECT_EQ(chosen(x), "fake.c");
}

TEST_F(Tuning, NeverBreaksAStrictCall) {
  c.reorders = true;
  for (const bool strict : {false, true}) {
    const FreshContext context({.strict = strict, .tune = true});
    EXPECT_EQ(chosen(x), strict ? "fake.b" : "fake.c");
  }
}

TEST(RealTuning, NeverChangesTheLayoutOfAResult) {
  const Array image = full({1, 64, 32, 32}, 1);
  const Array weights = freeze(full({8, 64, 1, 1}, 1));
  const FreshContext context({.tune = true});
  const Explanation tuned = explain([&] { conv(image, weights); });
  EXPECT_EQ(std::ranges::count(tuned.timings, "onednn.conv/given", &Explanation::Timing::kernel),
            0);
  EXPECT_EQ(conv(image, weights).layout(), "nhwc");
}

TEST_F(Tuning, TimesConversionsWithTheirKernel) {
  static std::atomic<int> conversions = 0;
  static double cost = 0.005;
  register_kernel({.name = "fake.reverse",
                   .op = "copy",
                   .plan = [](const Problem& problem, const std::string&) {
                     if (problem.destination() != Descriptor::strided(DType::f32, {3}, {-1}))
                       decline("another copy");
                     Plan plan(problem);
                     plan.run = [](const Arguments& arguments) {
                       ++conversions;
                       spend(cost);
                       for (int i = 0; i < 3; ++i)
                         arguments.output<float>()[-i] = arguments.input<float>(0)[i];
                     };
                     return plan;
                   }});
  c.reorders = true;
  const Array frozen = freeze(x);
  const FreshContext context({.tune = true});
  EXPECT_EQ(chosen(x), "fake.b");
  EXPECT_EQ(conversions, c.runs);
  EXPECT_EQ(chosen(frozen), "fake.c") << "a frozen input is converted only once";
  cost = 0;  // The kernel stays registered.
}

TEST_F(Tuning, ThePolicyFiltersTheCandidates) {
  c.workspace = 1000;
  b.precision = Precision::bf16;
  const auto choice = [&](Policy policy) {
    policy.tune = true;
    const FreshContext context(policy);
    return chosen(x);
  };
  EXPECT_EQ(choice({.workspace_limit = 1000}), "fake.c");
  EXPECT_EQ(choice({.workspace_limit = 999}), "fake.a");
  EXPECT_EQ(choice({.precision = Precision::bf16, .workspace_limit = 999}), "fake.b");
  EXPECT_EQ(choice({.deny = {"fake.c"}}), "fake.a");
  EXPECT_EQ(choice({.deny = {"fake"}}), "reference.twice");
}

TEST_F(Tuning, DeterministicModeTimesNothingAndAvoidsKernelsThatVary) {
  a.deterministic = false;
  const FreshContext context({.deterministic = true, .tune = true});
  EXPECT_EQ(chosen(x), "fake.b");
  EXPECT_EQ(stats().tunings, 0);
}

TEST(RealTuning, EveryOperatorGivesTheSameBitsTwiceInDeterministicMode) {
  for (const Case& c : all_cases()) {
    if (!c.benchmark) continue;
    const Instance instance = c.instance(c.dtypes.front());
    const FreshContext context({.threads = 2, .deterministic = true});
    const std::vector<Array> first = instance.results();
    plan_cache::clear();
    const std::vector<Array> second = instance.results();
    for (std::size_t i = 0; i < first.size(); ++i) {
      if (!first[i]) continue;
      EXPECT_EQ(
          std::memcmp(first[i].data(), second[i].data(), first[i].descriptor().extent().size()), 0)
          << c.op->name;
    }
  }
}

TEST(RealTuning, BothThreadsOfTheKernelsOwnPoolMayMiss) {
  const Array image = full({1, 32, 16, 16}, 1);
  const Array weights = full({32, 32, 3, 3}, 1);
  for (const bool same_key : {true, false}) {
    plan_cache::clear();
    std::atomic<std::int64_t> tunings = 0;
#pragma omp parallel num_threads(2)
    {
      const FreshContext context(
          {.threads = 2, .tune = true, .tune_budget = 0.01, .winograd = false});
      const Array y = conv(image, weights, {}, {.stride = same_key ? 1 : 1 + omp_get_thread_num()});
      tunings += stats().tunings;
      EXPECT_TRUE(holds(y, Floats(y.size(), 288)));
    }
    EXPECT_EQ(tunings, same_key ? 1 : 2);
  }
}

}  // namespace
}  // namespace opweave::testing
