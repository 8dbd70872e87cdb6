// These run under ThreadSanitizer too.

#include <latch>
#include <thread>

#include "fakes.hpp"
#include "opweave/caches.hpp"
#include "plan/cache/plan_entry.hpp"

namespace opweave::testing {
namespace {

class Threads : public FakeOperator {
 protected:
  /// Runs `body(i)` on `count` threads, each under a context of its own, and waits for them.
  static void on_threads(int count, const Policy& policy, const std::function<void(int)>& body) {
    std::vector<std::jthread> threads(count);
    for (int i = 0; i < count; ++i) {
      threads[i] = std::jthread([&, i] {
        const FreshContext context(policy);
        use_fake_clock();
        body(i);
      });
    }
  }
};

TEST_F(Threads, ThirtyTwoThatMissOnOneKeyBuildOnce) {
  a.on_build = [](const Problem&) { await_waiters(31); };
  std::atomic<std::int64_t> counted = 0;
  on_threads(32, {.threads = 1}, [&](int) {
    const Array y = twice(x);
    counted += stats().plan_builds;
    EXPECT_TRUE(holds(y, doubled));
  });
  EXPECT_EQ(a.builds, 1);
  EXPECT_EQ(counted, 1);
}

TEST_F(Threads, ASlowBuildDoesNotHoldUpAnotherKey) {
  std::latch started(1);
  std::latch other_done(1);
  a.on_build = [&](const Problem& problem) {
    if (problem.input(0).size() != 3) return;
    started.count_down();
    other_done.wait();
  };
  const std::jthread slow([&] { twice(x); });
  started.wait();
  EXPECT_TRUE(holds(twice(x.slice(0, {0, 2})), {2, 4}));
  other_done.count_down();
}

TEST_F(Threads, ABuildMayItselfUseTheCache) {
  a.on_build = [&](const Problem& problem) {
    if (problem.input(0).size() == 3) twice(x.slice(0, {0, 2}));
  };
  EXPECT_TRUE(holds(twice(x), doubled));
  EXPECT_EQ(a.builds, 2);
}

TEST_F(Threads, ABuildThatNeedsItsOwnKeyFailsInsteadOfHanging) {
  a.on_build = [&](const Problem&) { twice(x); };
  EXPECT_EQ(chosen(x), "fake.b");
}

TEST_F(Threads, BothWorkersOfAPoolOfTwoMayMissWhileTuning) {
  // On one key, where one waits for the other's tuning.
  a.on_build = [](const Problem&) { await_waiters(1); };
  std::atomic<std::int64_t> tunings = 0;
  on_threads(2, {.threads = 1, .tune = true}, [&](int) {
    twice(x);
    tunings += stats().tunings;
  });
  EXPECT_EQ(tunings, 1);

  // On two keys, with both inside their tuning at once.
  std::latch both(2);
  c.on_build = [&](const Problem&) { both.arrive_and_wait(); };
  a.on_build = {};
  on_threads(2, {.threads = 1, .tune = true}, [&](int i) { twice(x.slice(0, {0, i + 1})); });
  EXPECT_EQ(c.builds, 3);
}

TEST_F(Threads, ThoseThatWaitGetTheErrorAndItIsNotKept) {
  a.on_build = [](const Problem&) {
    await_waiters(7);
    throw Error(ErrorCode::internal, "no compiler");
  };
  on_threads(8, {.threads = 1, .only = {"fake.a"}}, [&](int) {
    EXPECT_TRUE(fails([&] { twice(x); }, ErrorCode::internal, {"fake.a: no compiler"}));
  });
  EXPECT_EQ(a.builds, 1);
  a.on_build = {};
  const FreshContext context({.threads = 1, .only = {"fake.a"}});
  EXPECT_TRUE(holds(twice(x), doubled));
}

TEST_F(Threads, APlanOutlivesTheThreadThatBuiltIt) {
  on_threads(1, {.threads = 1}, [&](int) { twice(x); });
  on_threads(1, {.threads = 1}, [&](int) { EXPECT_TRUE(holds(twice(x), doubled)); });
  EXPECT_EQ(a.builds, 1);
}

TEST_F(Threads, CallsAreRightWhileEntriesAreUpgradedReplacedEvictedAndCleared) {
  const std::int64_t limit = plan_cache::usage().limit;
  plan_cache::set_limit(4 * PlanEntry::kLeastBytes);
  b.seconds = 0.01;
  b.on_run = [&](const Arguments&) {
    if (b.runs % 50 == 0) throw std::bad_alloc();
  };
  const Array frozen = freeze(iota({8}));
  a.reorders = true;
  on_threads(6, {.threads = 1}, [&](int thread) {
    const FreshContext context({.threads = 1, .tune = thread % 2 == 0});
    for (int i = 0; i < 200; ++i) {
      const std::int64_t size = 2 + ((i / 5 + thread) % 6);
      const Array y = twice(frozen.slice(0, {0, size}));
      EXPECT_EQ(reinterpret_cast<const float*>(y.data())[size - 1], 2 * (size - 1));
      if (i % 64 == thread) plan_cache::clear();
      if (i % 32 == thread) packed_weights::clear();
    }
  });
  plan_cache::set_limit(limit);
}

}  // namespace
}  // namespace opweave::testing
