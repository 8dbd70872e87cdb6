// Sizes and values that a run reads on its way, declared state, and what engines keep and share.

#include <unistd.h>

#include "opweave/extend/text.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

using ::testing::HasSubstr;

Array run(Engine& engine, const Array& x) { return engine.run({{"x", x}})[0]; }
Array integers(const std::vector<std::int64_t>& values) {
  return Array::from_values(std::ssize(values), values);
}

Array positive_parts(const Array& x, const NamedArrays& /*weights*/ = {}) {
  const Array y = sin(x);
  return exp(index_select(y, nonzero(greater(y, full({}, 0))).index(1, 0)));
}

TEST(Stages, NonzeroGivesRowMajorIndices) {
  EXPECT_TRUE(holds(nonzero(Array::from_values({2, 3}, {0.0F, 2, kNaN, 0, -0.0F, -1})),
                    {0, 1, 0, 2, 1, 2}));
  EXPECT_EQ(nonzero(full({4, 0, 2}, 1)).shape(), Shape({0, 3}));
  EXPECT_EQ(nonzero(full({3}, 0)).shape(), Shape({0, 1}));
  EXPECT_EQ(nonzero(full({}, 1)).shape(), Shape({1, 0}));
}

TEST(Stages, ASizeFromDataNeedsNoNewTraceAndNothingRunsTwice) {
  Engine engine(graph_of(positive_parts));
  std::set<std::int64_t> kernel_runs;
  for (unsigned seed = 0; seed < 20; ++seed) {
    const Array x = seed == 7 ? full({500}, -1) : noise({500}, seed);
    const Array expected = positive_parts(x);
    const FreshContext context;
    EXPECT_TRUE(is_close(run(engine, x), expected));
    EXPECT_EQ(stats().engine_builds, seed == 0 ? 2 : 0);
    if (seed != 7) kernel_runs.insert(stats().kernel_runs);
  }
  EXPECT_EQ(kernel_runs.size(), 1);
}

TEST(Stages, ABranchIsKeyedByTheValueThatWasReadAndNotByTheInputs) {
  const auto body = [](const Array& x, const NamedArrays&) {
    const Array y = cumsum(x);
    return greater(sum(y), full({}, 0)).to_vector()[0] != 0 ? neg(y) : abs(y);
  };
  Engine engine(graph_of(body));
  std::int64_t builds = 0;
  std::set<std::int64_t> kernel_runs;
  for (unsigned seed = 0; seed < 20; ++seed) {
    const Array x = noise({100}, seed);
    const Array expected = body(x, {});
    const FreshContext context;
    EXPECT_TRUE(is_close(run(engine, x), expected));
    builds += stats().engine_builds;
    kernel_runs.insert(stats().kernel_runs);
  }
  EXPECT_EQ(builds, 3);
  EXPECT_EQ(kernel_runs.size(), 1);
}

TEST(Stages, ABodyThatRecordsOtherCallsTheSecondTimeStillGivesItsAnswer) {
  int calls = 0;
  Engine engine(graph_of([&](const Array& x, const NamedArrays&) {
    const Array unused = ++calls > 1 ? cos(x) : Array();
    const Array y = neg(x);
    return mul(y, full({}, max(y).to_vector()[0]));
  }));
  EXPECT_TRUE(holds(run(engine, full({2}, 1)), {1, 1}));
  EXPECT_TRUE(holds(run(engine, full({2}, 3)), {9, 9}));
  EXPECT_TRUE(holds(run(engine, full({2}, 1)), {1, 1}));
}

TEST(Stages, AnErrorInAStageEndsTheRunEvenIfTheBodyCatchesIt) {
  Engine engine({.inputs = {{"x", DType::i64}}, .body = [](const NamedArrays& a) {
                   try {
                     index_select(iota({3}), a.at("x")).to_vector();
                   } catch (const Error&) {
                     return std::vector{a.at("x")};
                   }
                   return std::vector{neg(a.at("x"))};
                 }});
  EXPECT_TRUE(
      fails([&] { run(engine, integers({3})); }, ErrorCode::invalid_argument, {"index_select"}));
  EXPECT_TRUE(holds(run(engine, integers({2})), {-2}));
}

TEST(Stages, AreSavedRefittedInferredAndExplained) {
  Graph graph = graph_of(
      [](const Array& x, const NamedArrays& a) { return mul(positive_parts(x), exp(a.at("w"))); },
      {{"w", full({}, 0)}});
  graph.symbolic_sizes = true;
  Engine engine(graph);
  run(engine, noise({9}, 0));
  const auto file = std::filesystem::temp_directory_path() / text("opweave stages ", getpid());
  engine.save(file);
  Engine loaded = load_engine(file);
  std::filesystem::remove(file);
  const Array x = noise({40}, 1);
  EXPECT_TRUE(is_close(run(loaded, x), positive_parts(x)));
  EXPECT_EQ(loaded.infer({&x, 1})[0].shape(), positive_parts(x).shape());
  EXPECT_THAT(to_string(loaded.explain({{"x", x}})),
              ::testing::AllOf(HasSubstr("sin"), HasSubstr("exp")));
  loaded.refit({{"w", full({}, std::log(2.0F))}});
  EXPECT_TRUE(is_close(run(loaded, x), mul(positive_parts(x), full({}, 2))));
}

/// A graph whose output "new" updates the input "cache".
Graph with_state(
    const std::function<std::vector<Array>(const Array& cache, const Array& at)>& body) {
  return {.inputs = {{"cache", DType::f32, {{4}}}, {"at", DType::i64, {{1}}}},
          .body = [=](const NamedArrays& a) { return body(a.at("cache"), a.at("at")); },
          .outputs = {"new", "other"},
          .state = {{"new", "cache"}}};
}

Array put(const Array& cache, const Array& at, float value) {
  return index_copy(cache, at, full({1}, value));
}

TEST(State, IsUpdatedInPlaceThroughAChainOfSteps) {
  Engine engine(with_state([](const Array& cache, const Array& at) {
    const Array updated = put(put(cache, at, 7), integers({0}), 9);
    return std::vector{updated, sum(updated)};
  }));
  const Array cache = full({4}, 0);
  const FreshContext context;
  engine.run({{"cache", cache}, {"at", integers({1})}});
  const std::vector<Array> outputs = engine.run({{"cache", cache}, {"at", integers({3})}});
  EXPECT_EQ(stats().copy_back + stats().reorders + stats().reshapes, 0);
  EXPECT_EQ(outputs[0].data(), cache.data());
  EXPECT_TRUE(holds(outputs[1], {23}));
  engine.explain({{"cache", cache}, {"at", integers({2})}}, 2);
  EXPECT_TRUE(holds(cache, {9, 7, 0, 7}));
}

TEST(State, MayBeReplacedWholeOrLeftAsItIs) {
  for (const bool is_replaced : {true, false}) {
    Engine engine(with_state([=](const Array& cache, const Array& at) {
      return std::vector{is_replaced ? add(sum(cache), iota({4})) : cache, neg(at)};
    }));
    const Array cache = full({4}, 1);
    const FreshContext context;
    engine.run({{"cache", cache}, {"at", integers({1})}});
    EXPECT_EQ(stats().copy_back + stats().reorders, 0);
    EXPECT_TRUE(holds(cache, is_replaced ? Floats{4, 5, 6, 7} : Floats(4, 1)));
  }
}

TEST(State, ThatCannotBeInPlaceIsAnErrorThatSaysWhy) {
  Graph graph = with_state([](const Array& cache, const Array& at) {
    const Array updated = put(cache, at, 7);
    const NodeName name("late");
    return std::vector{updated, cumsum(cache)};
  });
  EXPECT_TRUE(fails([&] { Engine{graph}; }, ErrorCode::unsupported,
                    {"the state 'cache'", "cumsum in 'late' reads the old value"}));
  graph.state = {{"old", "cache"}};
  EXPECT_TRUE(fails([&] { Engine{graph}; }, ErrorCode::invalid_argument, {"no output 'old'"}));
}

TEST(State, TakesNoOtherDestinationAndNoReadOnlyArray) {
  Engine engine(with_state(
      [](const Array& cache, const Array& at) { return std::vector{put(cache, at, 7), at}; }));
  Array outputs[] = {full({4}, 0), {}};
  EXPECT_TRUE(fails([&] { engine.run(std::array{full({4}, 0), integers({1})}, outputs); },
                    ErrorCode::invalid_argument, {"updates the state 'cache'"}));
  EXPECT_TRUE(fails([&] { engine.run({{"cache", freeze(full({4}, 0))}, {"at", integers({1})}}); },
                    ErrorCode::read_only, {"the state 'cache'"}));
}

TEST(State, ARunThatFailsSaysWhatItHadChanged) {
  Engine engine(with_state([](const Array& cache, const Array& at) {
    const Array updated = put(cache, at, 7);
    return std::vector{updated, index_select(updated.slice(0, {0, 2}), at)};
  }));
  const Array cache = full({4}, 0);
  const auto at = [&](std::int64_t i) {
    return [&, i] { engine.run({{"cache", cache}, {"at", integers({i})}}); };
  };
  EXPECT_TRUE(fails(at(4), ErrorCode::invalid_argument, {"index_copy", "had changed no state"}));
  EXPECT_TRUE(holds(cache, {0, 0, 0, 0}));
  EXPECT_TRUE(
      fails(at(3), ErrorCode::invalid_argument, {"index_select", "had already changed 'cache'"}));
  EXPECT_TRUE(holds(cache, {0, 0, 0, 7}));
}

TEST(Sharing, EnginesWithEqualWeightsPackThemOnce) {
  const auto layer = [] {
    return graph_of([](const Array& x, const NamedArrays& a) { return linear(x, a.at("w")); },
                    {{"w", noise({200, 100}, 77)}});
  };
  const Array x = noise({30, 100}, 0);
  std::optional<Engine> first(layer());
  const Array expected = run(*first, x);
  const FreshContext context;
  Engine second(layer());
  EXPECT_TRUE(holds(run(second, x), expected.to_vector()));
  EXPECT_EQ(stats().weight_packs, 0);
  first->refit({{"w", full({200, 100}, 0)}});
  first.reset();
  EXPECT_TRUE(holds(run(second, x), expected.to_vector()));
  EXPECT_EQ(second.weight("w").to_vector(), noise({200, 100}, 77).to_vector());
}

TEST(Usage, WhatIsKeptForOtherShapesIsBoundedInBytes) {
  constexpr std::int64_t kLimit = 1 << 20;
  constexpr std::int64_t kMask = 300 * 300 * sizeof(float);
  Engine engine(graph_of([](const Array& x, const NamedArrays&) {
                  return mul(x, noise({x.shape()[0], x.shape()[0]}, 1));
                }),
                {}, {.shape_cache_limit = kLimit});
  for (std::int64_t n = 280; n <= 300; ++n) {
    run(engine, iota({n}));
    EXPECT_GT(engine.usage().shapes, n * n * sizeof(float));
    EXPECT_LT(engine.usage().shapes, kLimit + (2 * kMask));
  }
  EXPECT_GT(engine.usage().programs, 1);
}

}  // namespace
}  // namespace opweave::testing
