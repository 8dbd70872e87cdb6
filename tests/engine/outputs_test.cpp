// An engine takes the same requests for its outputs as an operator does.

#include "support/graphs.hpp"
#include "support/pools.hpp"

namespace opweave::testing {
namespace {

Engine engine_of(const std::function<std::vector<Array>(const Array&)>& body) {
  return Engine({.inputs = {{"x"}}, .body = [=](const NamedArrays& a) { return body(a.at("x")); }});
}

/// Runs twice, so that the counters are those of a warm run. `reset` restores the destinations.
std::vector<Array> run(
    Engine& engine, const Array& x, const std::vector<Output>& outputs,
    const std::function<void()>& reset = [] {}) {
  std::vector<Array> results(outputs.size());
  for (int i = 0; i < 2; ++i) {
    reset();
    Context::current().reset_stats();
    engine.run({&x, 1}, outputs, results);
  }
  return results;
}

std::function<void()> filling(const Array& array, double value) {
  return [=] { fill({array.shape(), array.dtype(), value}, into(array)); };
}

TEST(EngineOutputs, TheCallerMayAllocateEachOutputOnceItsShapeIsKnown) {
  Engine engine = engine_of([](const Array& x) { return std::vector{add(x, x), nonzero(x)}; });
  const Array x = iota({3});
  std::map<int, Array> given;
  engine.run_into({&x, 1}, [&](int output, const Descriptor& descriptor) {
    // The first output overwrites the input that the second one reads.
    return given[output] = output == 0 ? x : Array::empty(descriptor);
  });
  EXPECT_TRUE(holds(x, {0, 2, 4}));
  EXPECT_TRUE(holds(given.at(1), {1, 2}));
}

TEST(EngineOutputs, WhatOnlyOtherOutputsNeedIsNotComputed) {
  const auto body = [](const NamedArrays& a) {
    return std::vector{index_select(a.at("x"), a.at("rows")), add(a.at("x"), a.at("x"))};
  };
  Engine engine(
      {.inputs = {{"x"}, {"rows", DType::i64}}, .body = body, .outputs = {"picked", "twice"}});
  const NamedArrays inputs = {{"x", iota({3})}, {"rows", full({1}, 99).astype(DType::i64)}};
  EXPECT_THROW(engine.run(inputs), Error);
  const std::vector<Array> results = engine.run_for(std::vector<std::string>{"twice"}, inputs);
  ASSERT_EQ(results.size(), 1);
  EXPECT_TRUE(holds(results[0], {0, 2, 4}));
}

TEST(EngineOutputs, AKernelAddsStraightIntoADestinationEvenThroughAView) {
  const FreshContext context;
  Engine engine = engine_of([](const Array& x) { return std::vector{matmul(x, x).transpose()}; });
  const Array total = full({2, 2}, 0).transpose();
  run(engine, iota({2, 2}), {add_to(total)}, filling(total, 100));
  EXPECT_EQ(stats().add_back, 0);
  EXPECT_TRUE(holds(total, {102, 106, 103, 111}));
}

TEST(EngineOutputs, AValueThatIsReadAgainIsAddedBack) {
  const FreshContext context;
  Engine engine = engine_of([](const Array& x) {
    const Array y = neg(x);
    return std::vector{y, sum(y), x};
  });
  const Array both = full({2, 3}, 0);
  const auto results = run(
      engine, iota({3}),
      {add_to(both.slice(0, {0, 1}).reshape({3})), {}, add_to(both.slice(0, {1, 2}).reshape({3}))},
      filling(both, 10));
  EXPECT_EQ(stats().add_back, 2);
  EXPECT_TRUE(holds(both, {10, 9, 8, 10, 11, 12}));
  EXPECT_TRUE(holds(results[1], {-3}));
}

TEST(EngineOutputs, ConcatsAndReshapesThatCopyAddToo) {
  const FreshContext context;
  Engine engine = engine_of([](const Array& x) {
    return std::vector{concat(std::array{neg(x), exp(mul(x, full({1}, 0)))}),
                       x.transpose().reshape({4})};
  });
  const Array joined = full({4, 2}, 0);
  const Array flat = full({4}, 0);
  run(engine, iota({2, 2}), {add_to(joined), add_to(flat)}, [&] {
    filling(joined, 10)();
    filling(flat, 10)();
  });
  EXPECT_TRUE(holds(joined, {10, 9, 8, 7, 11, 11, 11, 11}));
  EXPECT_TRUE(holds(flat, {10, 12, 11, 13}));
}

TEST(EngineOutputs, AddingToAnInputReadsItFirst) {
  const FreshContext context;
  Engine engine = engine_of([](const Array& x) { return std::vector{neg(x), sum(x)}; });
  const Array x = full({3}, 0);
  const auto results = run(engine, x, {add_to(x), {}}, filling(x, 2));
  EXPECT_EQ(stats().add_back, 1);
  EXPECT_TRUE(holds(x, {0, 0, 0}));
  EXPECT_TRUE(holds(results[1], {6}));
}

TEST(EngineOutputs, ASkippedOutputIsNotComputed) {
  const FreshContext context;
  Engine engine =
      engine_of([](const Array& x) { return std::vector{softmax(matmul(x, x)), sum(x)}; });
  const auto results = run(engine, iota({2, 2}), {skip(), {}});
  EXPECT_EQ(stats().kernel_runs, 1);
  EXPECT_FALSE(results[0]);
  EXPECT_TRUE(holds(results[1], {6}));
}

TEST(EngineThreads, AnEngineKeepsThePoolThatItWasCompiledUnder) {
  const auto pool = std::make_shared<SerialPool>();
  std::optional<Engine> engine;
  {
    Context lending({}, {}, {}, pool);
    const Context::Scope scope(lending);
    EXPECT_EQ(lending.policy().threads, pool->size());
    engine = engine_of([](const Array& x) { return std::vector{neg(x)}; });
  }
  const Array x = full({1 << 18}, 1);
  run(*engine, x, {{}});
  const int before = pool->runs;
  EXPECT_TRUE(holds(sum(engine->run({{"x", x}})[0]), {-(1 << 18)}));
  EXPECT_EQ(pool->runs, before + 1);
}

}  // namespace
}  // namespace opweave::testing
