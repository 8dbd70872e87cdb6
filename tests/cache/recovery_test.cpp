#include <thread>

#include "fakes.hpp"
#include "opweave/caches.hpp"
#include "opweave/ops/conv.hpp"
#include "opweave/warnings.hpp"
#include "plan/cache/plan_entry.hpp"

namespace opweave::testing {
namespace {

using Recovery = FakeOperator;

Allocator up_to(const std::int64_t& most) {
  return [&most](std::int64_t bytes, Device device) {
    return bytes > most ? Storage() : Storage::allocate(bytes, device);
  };
}

TEST_F(Recovery, EveryCombinationOfFailuresGivesTheFirstSoundKernelOrEveryReason) {
  enum Fault : std::uint8_t {
    none,
    declines,
    build_breaks,
    build_lacks_memory,
    lacks_workspace,
    run_breaks,
    kinds
  };
  const std::int64_t most = 1000;
  const std::array kernels = {&a, &b, &c};
  for (int combination = 0; combination < kinds * kinds * kinds; ++combination) {
    SCOPED_TRACE(combination);
    plan_cache::clear();
    FakeKernel* sound = nullptr;
    for (int i = 0, rest = combination; i < 3; ++i, rest /= kinds) {
      FakeKernel& kernel = *kernels[i];
      kernel.on_build = [fault = rest % kinds](const Problem&) {
        if (fault == declines) decline("not this shape");
        if (fault == build_breaks) throw std::logic_error("a bug");
        if (fault == build_lacks_memory) throw std::bad_alloc();
      };
      kernel.workspace = rest % kinds == lacks_workspace ? most + 1 : 0;
      kernel.on_run = {};
      if (rest % kinds == run_breaks) kernel.on_run = throwing(ErrorCode::internal, "a crash");
      if (rest % kinds == none && sound == nullptr) sound = &kernel;
    }
    const FreshContext context({.only = {"fake"}}, up_to(most));
    try {
      EXPECT_TRUE(holds(twice(x), doubled));
      ASSERT_NE(sound, nullptr);
    } catch (const Error& error) {
      EXPECT_EQ(sound, nullptr);
      for (const char* name : {"fake.a: ", "fake.b: ", "fake.c: "})
        EXPECT_THAT(error.what(), ::testing::HasSubstr(name));
      continue;
    }
    // Another thread's next call goes straight to the replacement, even with memory to spare.
    for (FakeKernel* kernel : kernels) kernel->builds = kernel->runs = 0;
    std::jthread([&] {
      const FreshContext other({.only = {"fake"}});
      twice(x);
    }).join();
    for (FakeKernel* kernel : kernels) {
      EXPECT_EQ(kernel->builds, 0);
      EXPECT_EQ(kernel->runs, kernel == sound ? 1 : 0);
    }
  }
}

TEST_F(Recovery, ABugInPlanningIsWarnedOfCountedAndForbiddenWhereADeclineIsNot) {
  std::vector<std::string> warnings;
  set_warning_handler([&](const std::string& message) { warnings.push_back(message); });
  for (const bool is_bug : {false, true}) {
    plan_cache::clear();
    a.on_build = throwing(is_bug ? ErrorCode::shape : ErrorCode::unsupported, "the reason");
    const FreshContext context;
    for (int call = 0; call < 3; ++call) EXPECT_TRUE(holds(twice(x), doubled));
    EXPECT_EQ(stats().failure_fallbacks, is_bug ? 3 : 0);
    EXPECT_EQ(warnings.size(), is_bug ? 1 : 0);
  }
  EXPECT_THAT(warnings, ::testing::Each(::testing::ContainsRegex("fake.a failed.*the reason")));
  const FreshContext strict({.strict = true});
  EXPECT_TRUE(fails([&] { twice(x); }, ErrorCode::strict, {"fake.b", "fake.a: the reason"}));
  set_warning_handler({});
}

TEST_F(Recovery, AContextThatHeldTheOldPlanMovesToTheReplacement) {
  a.workspace = 2000;
  const FreshContext roomy;
  twice(x);
  {
    const std::int64_t most = 1000;
    const FreshContext tight({}, up_to(most));
    twice(x);
  }
  twice(x);
  EXPECT_EQ(std::tuple(a.runs.load(), b.runs.load()), std::tuple(1, 2));
}

TEST_F(Recovery, APlanThatOnlyLackedMemoryGetsAnotherChance) {
  a.workspace = 2000;
  std::int64_t most = 1000;
  const FreshContext context({}, up_to(most));
  for (int i = 0; i < 1000; ++i) twice(x);
  EXPECT_EQ(b.runs, 1000);
  EXPECT_LT(a.builds, 10) << "the chances become rarer";
  most = 2000;
  for (int i = 0; i < PlanEntry::kLongestWait; ++i) twice(x);
  EXPECT_EQ(chosen(x), "fake.a");
}

TEST_F(Recovery, APlanThatBrokeGetsNone) {
  a.on_run = throwing(ErrorCode::internal, "a crash");
  for (int i = 0; i < 4 * PlanEntry::kFirstWait; ++i) twice(x);
  EXPECT_EQ(a.runs, 1);
}

TEST_F(Recovery, AHalfWrittenDestinationIsNeverTriedAgain) {
  a.on_run = throwing(ErrorCode::internal, "a crash");
  const Array y = full({3}, 0);
  EXPECT_TRUE(fails([&] { twice(x, into(y)); }, ErrorCode::internal,
                    {"fake.a failed", "partly written", "a crash"}));
  EXPECT_EQ(b.runs, 0);
  EXPECT_TRUE(holds(twice(x, into(y)), doubled));
  EXPECT_EQ(a.runs, 1);
}

TEST_F(Recovery, AHalfWrittenTemporaryIs) {
  a.on_run = throwing(ErrorCode::internal, "a crash");
  EXPECT_TRUE(holds(twice(x, add_to(full({3}, 10))), {12, 14, 16}));
}

TEST_F(Recovery, BadDataIsNotThePlansFault) {
  a.on_run = throwing(ErrorCode::invalid_argument, "index 7 is out of range");
  EXPECT_TRUE(fails([&] { twice(x); }, ErrorCode::invalid_argument, {"twice: index 7"}));
  EXPECT_EQ(chosen(x), "fake.a");
}

TEST_F(Recovery, WhenAllLackMemoryTheBestKeepsItsPlace) {
  a.workspace = b.workspace = c.workspace = reference.workspace = 2000;
  std::int64_t most = 1000;
  const FreshContext context({}, up_to(most));
  EXPECT_TRUE(
      fails([&] { twice(x); }, ErrorCode::out_of_memory, {"fake.a: ", "reference.twice: "}));
  most = 2000;
  twice(x);
  EXPECT_EQ(a.runs, 1);
}

TEST_F(Recovery, DeterministicModeDoesNotChangeKernelsForLackOfMemory) {
  a.workspace = 2000;
  const std::int64_t most = 1000;
  const FreshContext context({.deterministic = true}, up_to(most));
  EXPECT_TRUE(fails([&] { twice(x); }, ErrorCode::out_of_memory));
  EXPECT_EQ(b.runs, 0);
}

TEST(RealRecovery, AnAllocationMayFailAtAnyPoint) {
  const Array image = full({1, 32, 12, 12}, 1);
  const Array weights = freeze(full({32, 32, 3, 3}, 1));
  for (const bool tune : {false, true}) {
    for (const bool from_then_on : {false, true}) {
      for (int failing = 0, asked = 1; failing < asked; ++failing) {
        SCOPED_TRACE(
            text("tune ", tune, ", from then on ", from_then_on, ", allocation ", failing));
        plan_cache::clear();
        packed_weights::clear();
        const Array total = full({1, 32, 10, 10}, 5);
        const Policy policy{.tune = tune, .tune_budget = 0, .winograd = false};
        asked = 0;
        float expected = 5;
        try {
          const FreshContext context(policy, [&](std::int64_t bytes, Device device) {
            const int number = asked++;
            if (number == failing || (from_then_on && number > failing)) throw std::bad_alloc();
            return Storage::allocate(bytes, device);
          });
          conv(image, weights, {}, {}, add_to(total));
          expected += 288;
        } catch (const Error& error) {
          EXPECT_EQ(error.code(), ErrorCode::out_of_memory) << error.what();
        }
        EXPECT_TRUE(holds(total, Floats(total.size(), expected)));
        const FreshContext healthy(policy);
        EXPECT_TRUE(holds(conv(image, weights, {}, {}, add_to(total)),
                          Floats(total.size(), expected + 288)));
      }
    }
  }
}

}  // namespace
}  // namespace opweave::testing
