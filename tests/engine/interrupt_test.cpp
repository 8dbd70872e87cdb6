#include <latch>
#include <thread>

#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

struct Stop : std::exception {};

/// Whether `work` was stopped, by the check that follows `checks` others.
bool is_stopped_after(int checks, const std::function<void()>& work) {
  const InterruptScope scope([&] {
    if (checks-- == 0) throw Stop();
  });
  try {
    work();
  } catch (const Stop&) {
    return true;
  }
  EXPECT_GE(checks, 0) << "the exception was swallowed";
  return false;
}

Array layers(const Array& x, const NamedArrays& a) {
  const Array& v = a.at("v");
  return softmax(cumsum(sin(batch_norm(linear(x, a.at("w")), v, v))));
}

NamedArrays weights(unsigned seed) {
  return {{"w", noise({40, 3}, seed)}, {"v", exp(noise({40}, seed))}};
}

const Array& input() {
  static const Array x = noise({2, 3}, 0);
  return x;
}

::testing::AssertionResult computes_with(Engine& engine, unsigned seed) {
  return is_close(engine.run({{"x", input()}})[0], layers(input(), weights(seed)));
}

TEST(Interrupt, AFirstRunThatIsStoppedAnywhereLeavesTheEngineUsable) {
  int checks = 0;
  for (bool stopped = true; stopped; ++checks) {
    Engine engine(graph_of(layers, weights(1)));
    stopped = is_stopped_after(checks, [&] { engine.run({{"x", input()}}); });
    ASSERT_TRUE(computes_with(engine, 1)) << checks;
  }
  EXPECT_GT(checks, 20);
}

TEST(Interrupt, AWarmRunCanBeStoppedBetweenAnyTwoSteps) {
  Engine engine(graph_of(layers, weights(1)));
  const int gaps = static_cast<int>(steps_for(engine, input()).size()) - 1;
  ASSERT_GE(gaps, 2);
  for (int checks = 0; checks <= gaps; ++checks)
    EXPECT_EQ(is_stopped_after(checks, [&] { engine.run({{"x", input()}}); }), checks < gaps);
}

TEST(Interrupt, AStoppedRefitChangesNothing) {
  Engine engine(graph_of(layers, weights(1)));
  ASSERT_TRUE(computes_with(engine, 1));
  int checks = 0;
  while (is_stopped_after(checks++, [&] { engine.refit(weights(2)); }))
    ASSERT_TRUE(computes_with(engine, 1)) << checks;
  EXPECT_GT(checks, 1);
  EXPECT_TRUE(computes_with(engine, 2));
}

TEST(Interrupt, TheWaitForAnotherThreadsRunCanBeStopped) {
  std::latch entered(1);
  std::latch released(1);
  Engine engine(graph_of([&](const Array& x, const NamedArrays&) {
    entered.count_down();
    released.wait();
    return neg(x);
  }));
  const std::jthread other([&] { engine.run({{"x", input()}}); });
  entered.wait();
  EXPECT_TRUE(is_stopped_after(0, [&] { engine.run({{"x", input()}}); }));
  released.count_down();
}

TEST(Interrupt, ACheckThatUsesItsOwnEngineGetsAnErrorAndDoesNotHang) {
  Engine engine(graph_of(layers, weights(1)));
  const InterruptScope scope([&] { engine.usage(); });
  EXPECT_TRUE(fails([&] { engine.run({{"x", input()}}); }, ErrorCode::invalid_argument,
                    {"inside its own work"}));
}

}  // namespace
}  // namespace opweave::testing
