#include <latch>
#include <thread>

#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

NamedArrays weights_of(unsigned version) {
  return {{"w", noise({4, 4, 3, 3}, version)},
          {"gamma", noise({4}, version + 10)},
          {"last", noise({4, 4, 1, 1}, version + 20)}};
}

Array network(const Array& x, const NamedArrays& a) {
  const Array y = conv(x, a.at("w"), {}, {.padding = 1});
  return conv(relu(batch_norm(y, full({4}, 0), full({4}, 1), a.at("gamma"))), a.at("last"));
}

TEST(EngineThreads, EightClonesWithTheirOwnShapesSeeAllOldOrAllNewWeights) {
  constexpr int kClones = 8;
  Engine engine(graph_of(network, weights_of(0)), {.threads = 1}, {.max_programs = 6});
  std::latch ready(kClones + 1);
  std::atomic<bool> refitted = false;
  std::vector<std::jthread> threads;
  threads.reserve(kClones);
  for (int t = 0; t < kClones; ++t) {
    threads.emplace_back([&, t, clone = engine.clone()]() mutable {
      const FreshContext context({.threads = 1});
      const Array x = noise({1, 4, 3, 2 + t}, t);
      const Array serial[] = {network(x, weights_of(0)), network(x, weights_of(1))};
      ready.arrive_and_wait();
      for (int round = 0; round < 20; ++round) {
        const Array y = clone.run({{"x", x}})[0];
        EXPECT_TRUE(is_close(y, serial[0]) || is_close(y, serial[1]));
      }
      refitted.wait(false);
      EXPECT_TRUE(is_close(clone.run({{"x", x}})[0], serial[1]));
    });
  }
  ready.arrive_and_wait();
  for (unsigned round = 0; round < 20; ++round) engine.refit(weights_of(round % 2));
  refitted = true;
  refitted.notify_all();
}

TEST(EngineThreads, TwoOnOneEngineTakeTurns) {
  Engine engine(graph_of(network, weights_of(0)), {.threads = 1});
  const auto work = [&](int width) {
    const FreshContext context({.threads = 1});
    const Array x = noise({1, 4, 3, width}, width);
    const Array serial = network(x, weights_of(0));
    for (int round = 0; round < 50; ++round)
      EXPECT_TRUE(is_close(engine.run({{"x", x}})[0], serial));
  };
  const std::jthread first(work, 5);
  const std::jthread second(work, 9);
}

}  // namespace
}  // namespace opweave::testing
