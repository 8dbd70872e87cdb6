// Rounds of short-lived threads on one workload. OPWEAVE_STRESS_SECONDS makes them go on so long.

#include <malloc.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <iostream>
#include <oneapi/dnnl/dnnl.hpp>
#include <thread>

#include "core/system/environment.hpp"
#include "stress/workload.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

constexpr int kThreads = 8;
constexpr int kActions = 250;
constexpr int kLeastRounds = 8;

/// What the process holds beside the caches, whose limits have tests of their own. oneDNN's cache
/// is one of them: it takes many rounds to fill, which would look like a leak.
std::int64_t resident_mib() {
  plan_cache::clear();
  packed_weights::clear();
  const int capacity = dnnl::get_primitive_cache_capacity();
  dnnl::set_primitive_cache_capacity(0);
  dnnl::set_primitive_cache_capacity(capacity);
  malloc_trim(0);
  std::int64_t size = 0;
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  return pages * sysconf(_SC_PAGESIZE) >> 20;
}

TEST(Stress, AnswersStayRightAndMemoryLevel) {
  using Clock = std::chrono::steady_clock;
  const auto end =
      Clock::now() +
      std::chrono::seconds(std::stoi(environment("OPWEAVE_STRESS_SECONDS").value_or("0")));
  // A store that lacks memory warns.
  set_warning_handler([](const std::string&) {});
  Workload workload;
  std::vector<std::int64_t> resident;
  for (int round = 0; !HasFailure() && (round < kLeastRounds || Clock::now() < end); ++round) {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int i = 0; i < kThreads; ++i)
      threads.emplace_back(
          [&workload, seed = (round * kThreads) + i] { workload.work(seed, kActions); });
    threads.clear();
    resident.push_back(resident_mib());
  }
  ASSERT_FALSE(HasFailure());

  const auto quarter = std::ssize(resident) / 4;
  const std::int64_t early = std::ranges::max(std::span(resident).first(quarter));
  const std::int64_t late = std::ranges::max(std::span(resident).last(quarter));
  const auto& [checked, refits, clones, clears, failures] = workload.tally();
  std::cout << resident.size() << " rounds: " << checked << " results checked, " << refits
            << " refits, " << clones << " clones, " << clears << " clears, " << failures
            << " failed allocations; at most " << early << " MiB in the first quarter and " << late
            << " in the last\n";
  EXPECT_LE(late, early + 32);
  for (const auto* count : {&checked, &refits, &clones, &clears, &failures}) EXPECT_GT(*count, 0);
}

}  // namespace
}  // namespace opweave::testing
