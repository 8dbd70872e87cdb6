// OpenMP may give a kernel fewer threads than it planned for: under a thread limit, with dynamic
// teams, or inside the caller's parallel region. CTest runs these tiers in each such environment.

#include <dlfcn.h>
#include <omp.h>

#include <filesystem>

#include "conformance/tiers.hpp"
#include "core/system/environment.hpp"
#include "support/arrays.hpp"
#include "support/cells.hpp"
#include "support/pools.hpp"

namespace opweave::testing {
namespace {

void run_cells(CellRunner& runner, int threads) {
  runner.run(
      {.inputs = Placement::channels_last, .destination = Placement::plain, .threads = threads});
}

/// Calls `body()` on one thread of a team of two, while the other waits at the region's end.
void in_a_region(const std::function<void()>& body) {
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 0) {
    EXPECT_NO_THROW(body());
  }
}

std::vector<Array> results_on(const Instance& instance, int threads,
                              std::shared_ptr<ThreadPool> pool = {}) {
  Context context({.threads = threads}, {}, {}, std::move(pool));
  const Context::Scope scope(context);
  return instance.results();
}

/// These cases are too large for the reference.
void expect_as_on_one_thread(Instance instance, const std::vector<std::vector<Array>>& all) {
  const std::vector<Array> serial = results_on(instance, 1);
  const auto as_doubles = [](const std::vector<Array>& arrays) {
    const FreshContext context({.threads = 1});
    OutputValues values;
    for (const Array& array : arrays)
      values.push_back(array ? array.to_vector<double>() : std::vector<double>());
    return values;
  };
  const OutputValues expected = as_doubles(serial);
  instance.inputs.resize(std::max(instance.inputs.size(), instance.op->inputs.size()));
  Problem problem =
      problem_of(instance.call(std::vector<Output>(serial.size())), instance.operands(), {});
  for (std::size_t i = 0; i < serial.size(); ++i) {
    problem.outputs[i] = {serial[i] ? Request::write : Request::skip};
    if (serial[i]) problem.outputs[i].spec = Spec{serial[i].dtype(), serial[i].shape()};
  }
  for (const std::vector<Array>& results : all) {
    const OutputValues actual = as_doubles(results);
    ASSERT_EQ(actual.size(), expected.size());
    if (actual == expected) continue;
    Expectation expectation(expected);
    for (int i = 0; i < std::ssize(actual); ++i) {
      if (!serial[i]) continue;
      EXPECT_EQ(expectation.mismatch(problem, Plan(problem), i, actual[i]), std::nullopt);
    }
  }
}

TEST(Team, RunsOnThePreloadedRuntime) {
  const auto preloaded = environment("LD_PRELOAD");
  if (!preloaded) GTEST_SKIP() << "no OpenMP runtime is preloaded";
  Dl_info found{};
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "GOMP_parallel"), &found), 0);
  EXPECT_TRUE(std::filesystem::equivalent(found.dli_fname, *preloaded)) << found.dli_fname;
}

}  // namespace

void any_team(const Case& c) {
  for (const DType dtype : c.dtypes) {
    // oneDNN has kernels of its own for the half types.
    if (dtype != c.dtypes.front() && !c.op->flops) return;
    CellRunner runner(c.instance(dtype));
    run_cells(runner, 4);
  }
}

void nested_team(const Case& c) {
  CellRunner runner(c.instance(c.dtypes.front()));
  run_cells(runner, 2);
  in_a_region([&] {
    run_cells(runner, 2);
    run_cells(runner, 3);
  });
  run_cells(runner, 3);
}

void large_on_any_team(const Case& c) {
  const Instance instance = c.instance(c.dtypes.front());
  std::vector<std::vector<Array>> all(3);
  all[0] = results_on(instance, 4);
#pragma omp parallel for num_threads(2)
  for (int i = 1; i <= 2; ++i) EXPECT_NO_THROW(all[i] = results_on(instance, 4));
  expect_as_on_one_thread(instance, all);
}

void large_on_lent_pools(const Case& c) {
  const Instance instance = c.instance(c.dtypes.front());
  expect_as_on_one_thread(instance, {results_on(instance, 0, std::make_shared<SerialPool>()),
                                     results_on(instance, 0, std::make_shared<SpawningPool>())});
}

}  // namespace opweave::testing
