// Forking, exiting, and running on fewer cores than threads.

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "opweave/opweave.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

bool computes_on_two_threads() {
  const FreshContext context({.threads = 2});
  const Array x = full({1, 64, 64, 64}, 1, "nhwc");
  return relu(conv(x, full({64, 64, 1, 1}, 1))).to_vector().back() == 64;
}

TEST(Process, AForkedChildComputes) {
  ASSERT_TRUE(computes_on_two_threads());
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // Turns a hang into a failure.
    _exit(computes_on_two_threads() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(computes_on_two_threads());
}

TEST(Process, AForkedChildComputesWhatAnotherThreadWasPlanning) {
  std::atomic<std::int64_t> width = 16;
  const Array weights = freeze(full({64, 64, 1, 1}, 1));
  const auto convolve = [&] {
    const FreshContext context({.threads = 1});
    return conv(full({1, 64, 8, width}, 1), weights).to_vector().back() == 64;
  };
  ASSERT_TRUE(convolve());
  const std::jthread planner([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++width) convolve();
  });
  for (int i = 0; i < 30; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(convolve() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

TEST(Process, ArraysAndCallsOutliveMain) {
  struct Late {
    Array weights;
    ~Late() {
      if (weights) conv(full({1, 64, 16, 16}, 1), weights);
    }
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(
      {
        static Late late;
        late.weights = freeze(full({64, 64, 1, 1}, 1));
        conv(full({1, 64, 16, 16}, 1), late.weights);
        std::exit(0);
      },
      ::testing::ExitedWithCode(0), "");
}

TEST(Process, EnginesContextsAndIdleThreadsAreAliveAtExit) {
  const auto exit_with_them = [] {
    static Engine engine(random_graph(1), {.threads = 2});
    static FreshContext context({.threads = 2});
    static std::atomic<bool> has_computed = false;
    std::thread([] {
      check_random_graph(2, {.threads = 2});
      const Engine clone = engine.clone();
      has_computed = true;
      has_computed.notify_all();
      pause();
    }).detach();
    has_computed.wait(false);
    check_random_graph(1, {.threads = 2});
    std::exit(::testing::Test::HasFailure() ? 1 : 0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_with_them(), ::testing::ExitedWithCode(0), "");
}

/// Large enough for every kernel to use its threads.
void check_layers(std::int64_t threads) {
  const NamedArrays weights = {{"wide", noise({64, 64, 3, 3}, 1)},
                               {"each", noise({64, 1, 3, 3}, 2)}};
  const Graph graph = graph_of(
      [](const Array& x, const NamedArrays& a) {
        const Array wide = relu(conv(x, a.at("wide"), {}, {.padding = 1}));
        const Array tokens = layer_norm(max_pool(conv(wide, a.at("each"), {}, {.groups = 64})));
        return matmul(attention(tokens, tokens, tokens), softmax(tokens).transpose());
      },
      weights);
  const NamedArrays inputs = {{"x", noise({2, 64, 40, 40}, 3)}};
  EXPECT_TRUE(is_close(Engine(graph, {.threads = threads}).run(inputs)[0],
                       Engine(graph, {.threads = 1, .only = {"reference"}}).run(inputs)[0]));
}

TEST(Process, MoreThreadsThanCoresGiveTheSameAnswer) {
  check_layers((4 * std::min<std::int64_t>(std::thread::hardware_concurrency(), 16)) + 1);
}

TEST(Process, ASetOfOneProcessorGivesOneThreadAndTakesMore) {
  const auto compute = [] {
    EXPECT_EQ(Context().policy().threads, 1);
    check_layers(4);
    std::exit(::testing::Test::HasFailure() ? 1 : 0);
  };
  // The test starts anew in a process that inherits this thread's set.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  unsetenv("OMP_NUM_THREADS");
  cpu_set_t all;
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_getaffinity(0, sizeof all, &all), 0);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EXIT(compute(), ::testing::ExitedWithCode(0), "");
  sched_setaffinity(0, sizeof all, &all);
}

}  // namespace
}  // namespace opweave::testing
