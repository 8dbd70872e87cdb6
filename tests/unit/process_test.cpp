// Forking and exiting.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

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

}  // namespace
}  // namespace opweave::testing
