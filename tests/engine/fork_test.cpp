// A child that is forked while other threads are at work can use every engine and eager call.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <thread>

#include "opweave/extend/kernel.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

/// The child's status, which is 0 if `work` gave true there.
int in_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);  // Turns a hang into a failure.
    _exit(work() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

/// The places at which a test can stop a thread inside the library.
enum class Place : std::uint8_t { nowhere, body, store, plan, kernel };

std::atomic<Place> stop_at = Place::nowhere;
std::function<void()> when_stopped;

void pass(Place place) {
  if (stop_at.compare_exchange_strong(place, Place::nowhere)) when_stopped();
}

struct StoppingStore : Store {
  std::optional<std::string> load(const std::string& /*name*/) override {
    pass(Place::store);
    return std::nullopt;
  }
  void save(const std::string& /*name*/, std::string_view /*bytes*/) override {}
};

class Fork : public ::testing::Test {
 protected:
  static constexpr std::int64_t kWidth = 91;

  /// Its `floor` takes only rows of kWidth ones.
  static void SetUpTestSuite() {
    register_kernel({.name = "stopping.floor",
                     .op = "floor",
                     .plan = [](const Problem& problem, const std::string&) {
                       const Descriptor& x = problem.input(0);
                       if (x.rank() != 2 || x.shape()[1] != kWidth) decline("it is for one test");
                       pass(Place::plan);
                       Plan plan(problem);
                       plan.run = [size = x.size()](const Arguments& a) {
                         pass(Place::kernel);
                         std::fill_n(static_cast<float*>(a.outputs[0]), size, 1.0F);
                       };
                       return plan;
                     }});
  }

  static bool sums(Engine& engine, std::int64_t rows) {
    return engine.run({{"x", full({rows, kWidth}, 1)}})[0].to_vector()[0] ==
           static_cast<float>(std::max<std::int64_t>(rows, 2) * kWidth);
  }
  /// The values are new each time, or there would be nothing to fold again.
  void refit() {
    static std::atomic<int> count = 0;
    engine_->refit(
        {{"w", full({1, kWidth}, 1 + (0x1p-20F * static_cast<float>(++count % 100'000)))}});
  }

  /// Forks while another thread's `work` has stopped at this place.
  void check_child(Place place, const std::function<void()>& work) {
    ASSERT_TRUE(sums(*engine_, 2));
    std::latch stopped(1);
    std::latch forked(1);
    when_stopped = [&] {
      stopped.count_down();
      forked.wait();
    };
    stop_at = place;
    const std::jthread worker(work);
    stopped.wait();
    EXPECT_EQ(0, in_child([&] {
                refit();
                Engine clone = engine_->clone();
                const bool is_right = sums(*engine_, 2) && sums(*engine_, 3) && sums(clone, 4) &&
                                      engine_->usage().programs == 3;
                engine_.reset();
                return is_right;
              }));
    EXPECT_EQ(0, in_child([&] {
                engine_.reset();
                return true;
              }));
    forked.count_down();
  }

  std::optional<Engine> engine_{
      std::in_place,
      graph_of(
          [](const Array& x, const NamedArrays& a) {
            pass(Place::body);
            // The sum in between keeps the first `floor` from being fused.
            return sum(maximum(sum(floor(x), {.axes = Dims{0}, .keep_dims = true}),
                               add(floor(a.at("w")), full({}, 1))));
          },
          {{"w", full({1, kWidth}, 1)}}),
      Policy{.threads = 1}, EngineOptions{.store = std::make_shared<StoppingStore>()}};
};

TEST_F(Fork, AChildUsesAnEngineThatWasRunning) {
  check_child(Place::kernel, [&] { EXPECT_TRUE(sums(*engine_, 2)); });
}

TEST_F(Fork, AChildUsesAnEngineWhoseCloneWasTracing) {
  check_child(Place::body, [&] {
    Engine clone = engine_->clone();
    EXPECT_TRUE(sums(clone, 3));
  });
}

TEST_F(Fork, AChildUsesAnEngineThatWasReadingItsStore) {
  check_child(Place::store, [&] { EXPECT_TRUE(sums(*engine_, 3)); });
}

TEST_F(Fork, AChildUsesAnEngineThatWasPlanning) {
  plan_cache::clear();
  check_child(Place::plan, [&] { EXPECT_TRUE(sums(*engine_, 3)); });
}

TEST_F(Fork, AChildUsesAnEngineThatWasBeingRefitted) {
  check_child(Place::kernel, [&] { refit(); });
}

/// Packs weights, plans with our kernels and with oneDNN's, and compiles with most of the passes.
bool computes_eagerly_and_compiled(std::int64_t width, bool tune = false) {
  const FreshContext context({.threads = 2, .tune = tune, .tune_budget = 0.001});
  const Array weights = freeze(full({32, 32, 1, 1}, 1));
  const auto body = [&](const Array& x, const NamedArrays& /*weights*/) {
    const Array y = conv_transpose(conv(x, weights), weights);
    return matmul(softmax(matmul(y, y.transpose())), mul(y, sigmoid(y)));
  };
  const Array x = full({1, 32, 4, width}, 1);
  const Array expected = full(x.shape(), 1024);
  return is_close(body(x, {}), expected) &&
         is_close(Engine(graph_of(body)).run({{"x", x}})[0], expected);
}

TEST_F(Fork, AChildOfBusyThreadsComputes) {
  std::atomic<std::int64_t> turn = 0;
  const auto repeat = [](std::function<void()> work) {
    return std::jthread([work = std::move(work)](const std::stop_token& stop) {
      while (!stop.stop_requested()) work();
    });
  };
  const std::jthread workers[] = {
      repeat([&] { EXPECT_TRUE(sums(*engine_, 1 + (++turn % 40))); }), repeat([&] { refit(); }),
      repeat([&] {
        EXPECT_TRUE(computes_eagerly_and_compiled(1 + (++turn % 9), true));
        plan_cache::clear();
        packed_weights::clear();
      })};
  for (int i = 0; i < 25; ++i) {
    ASSERT_EQ(0, in_child([&] {
                refit();
                return sums(*engine_, 50) && computes_eagerly_and_compiled(10);
              }));
  }
}

TEST(FirstUse, AChildForkedDuringItComputes) {
  const auto fork_throughout = [] {
    std::atomic<bool> is_done = false;
    std::jthread first_user([&] {
      computes_eagerly_and_compiled(3);
      is_done = true;
    });
    // Waiting for a child would let the other thread finish, so all are forked first.
    for (int children = 0; children == 0 || (children < 24 && !is_done); ++children) {
      if (fork() == 0) {
        alarm(60);
        _exit(computes_eagerly_and_compiled(3) ? 0 : 1);
      }
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    first_user.join();
    int failures = 0;
    for (int status = 0; wait(&status) > 0;) failures += status != 0 ? 1 : 0;
    _exit(failures);
  };
  // This style starts a new process, in which nothing has been initialized.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(fork_throughout(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace opweave::testing
