// What an engine's CUDA graphs launch, copy and wait for.

#include "cuda/emulation/machine.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

using emulation::machine;

constexpr Device kGpu{DeviceType::cuda};

/// What `body` gave to the streams. The work that a capture records counts too.
struct Work {
  explicit Work(const std::function<void()>& body)
      : enqueued(-machine().enqueued),
        copied_bytes(-machine().copied_bytes),
        waits(-machine().waits),
        allocations(-machine().allocations) {
    body();
    enqueued += machine().enqueued;
    copied_bytes += machine().copied_bytes;
    waits += machine().waits;
    allocations += machine().allocations;
  }

  std::int64_t enqueued;
  std::int64_t copied_bytes;
  std::int64_t waits;
  std::int64_t allocations;
};

/// Five steps that no pass fuses.
Array chain(const Array& x) {
  return softmax(cumsum(softmax(cumsum(softmax(x), {.axis = -1})), {.axis = -1}));
}

Engine chain_engine(const Policy& policy = {.device = kGpu}) {
  return Engine(graph_of([](const Array& x, const NamedArrays&) { return chain(x); }), policy,
                {.cuda_graph = true});
}

void run(Engine& engine, const Array& x, Array out) { engine.run({&x, 1}, {&out, 1}); }

/// One token through attention over a cache of fixed capacity, with the weights as inputs.
Graph decoder() {
  const auto step = [](const NamedArrays& a) {
    const Array x = embedding(a.at("table"), a.at("token"));
    const Array q = linear(rms_norm(x), a.at("weights")).reshape({1, 2, 1, 8});
    const Array cache = index_copy(a.at("cache"), a.at("at"), q, {.axis = 2});
    const Array lengths = add(a.at("at"), Array::from_values({1}, std::vector<std::int64_t>{1}));
    const Array mixed = attention(q, cache, cache, {}, {}, {}, lengths).reshape({1, 16});
    return std::vector{cache, linear(mixed, a.at("table"))};
  };
  Graph graph{
      .inputs = {{"table"}, {"weights"}, {"cache"}, {"token", DType::i64}, {"at", DType::i64}},
      .body = step};
  graph.outputs = {"new_cache", "logits"};
  graph.state = {{"new_cache", "cache"}};
  return graph;
}

Array index_of(std::int64_t value) { return Array::from_values({1}, std::vector{value}); }

TEST(Replay, ADecodingStepCopiesNoWeightOrCacheAndBuildsNoPlan) {
  const FreshContext context;
  Engine engine(decoder(), {.device = kGpu}, {.cuda_graph = true});
  Engine on_cpu(decoder());
  std::vector expected = {noise({10, 16}, 0), noise({16, 16}, 1), full({1, 2, 32, 8}, 0),
                          index_of(0), index_of(0)};
  std::vector<Array> inputs;
  inputs.reserve(expected.size());
  for (const Array& array : expected) inputs.push_back(array.to(kGpu));
  std::vector outputs = {Array(), full({1, 10}, 0).to(kGpu)};
  std::vector<Array> tokens;
  for (std::int64_t at = 0; at < 8; ++at) {
    // The position is updated in its array, and each token is in a new one.
    transfer(expected[4] = index_of(at), inputs[4]);
    inputs[3] = tokens.emplace_back((expected[3] = index_of(at * 7 % 10)).to(kGpu));
    const Stats before = stats();
    const Work work([&] { engine.run(inputs, outputs); });
    if (at >= 2) {
      EXPECT_EQ(work.enqueued, 2) << "the token's copy and one graph";
      EXPECT_EQ(work.copied_bytes, sizeof(std::int64_t));
      EXPECT_EQ(work.waits + work.allocations, 0);
      EXPECT_EQ(stats().plan_builds + stats().reshapes, before.plan_builds + before.reshapes);
      EXPECT_EQ(stats().reorders, before.reorders + 1);
      EXPECT_EQ(stats().copy_back, before.copy_back);
    }
    std::vector<Array> results(2);
    on_cpu.run(expected, results);
    EXPECT_TRUE(is_close(outputs[1], results[1]));
    EXPECT_TRUE(is_close(inputs[2], expected[2]));
  }
}

TEST(Replay, TwoCachesThatTakeTurnsAreEachUpdatedInPlace) {
  Engine engine(decoder(), {.device = kGpu}, {.cuda_graph = true});
  Engine on_cpu(decoder());
  const Array table = noise({10, 16}, 0);
  const Array weights = noise({16, 16}, 1);
  NamedArrays inputs = {{"table", table.to(kGpu)}, {"weights", weights.to(kGpu)}};
  const Array expected[] = {full({1, 2, 32, 8}, 0), full({1, 2, 32, 8}, 0)};
  const Array caches[] = {expected[0].to(kGpu), expected[1].to(kGpu)};
  for (std::int64_t i = 0; i < 10; ++i) {
    const int turn = i < 3 ? 0 : static_cast<int>(i % 2);
    inputs["cache"] = caches[turn];
    inputs["token"] = inputs["at"] = index_of(i).to(kGpu);
    EXPECT_TRUE(is_close(engine.run(inputs)[1], on_cpu.run({{"table", table},
                                                            {"weights", weights},
                                                            {"cache", expected[turn]},
                                                            {"token", index_of(i)},
                                                            {"at", index_of(i)}})[1]));
  }
  for (const int turn : {0, 1}) EXPECT_TRUE(is_close(caches[turn], expected[turn]));
}

TEST(Replay, ArraysThatStayInPlaceMakeARunOneLaunchWithAnySeed) {
  Engine engine(
      graph_of([](const Array& x, const NamedArrays&) { return chain(dropout(chain(x))); }),
      {.device = kGpu}, {.cuda_graph = true});
  const Array x = iota({8}).to(kGpu);
  Array out;
  for (int i = 0; i < 2; ++i) engine.run({&x, 1}, {&out, 1});
  EXPECT_EQ(Work([&] { run(engine, x, out); }).enqueued, 1);
  EXPECT_EQ(Work([&] { engine.run({&x, 1}, {&out, 1}, {5}); }).enqueued, 2) << "and the seed";
}

TEST(Replay, LargeArraysThatMoveAreNeitherCopiedNorCaptured) {
  Engine engine = chain_engine();
  std::vector<std::pair<Array, Array>> runs;
  std::vector<std::int64_t> enqueued;
  for (unsigned i = 0; i < 5; ++i) {
    const Array x = noise({20, 1000}, i).to(kGpu);
    const Work work([&] { runs.emplace_back(x, engine.run({{"x", x}})[0]); });
    enqueued.push_back(work.enqueued);
    EXPECT_EQ(work.copied_bytes, 0);
  }
  EXPECT_EQ(enqueued.back(), 3) << "the first step, one graph and the last step";
  for (const auto& [x, y] : runs) EXPECT_TRUE(is_close(y, chain(x.to(Device{}))));
}

TEST(Replay, AnArrayThatMovesOnceIsCapturedAgainAndItsOldPlaceIsLeftAlone) {
  Engine engine = chain_engine();
  const Array x = noise({2, 8}, 0).to(kGpu);
  const Array first = full({2, 8}, 0).to(kGpu);
  const Array second = full({2, 8}, 0).to(kGpu);
  for (int i = 0; i < 3; ++i) run(engine, x, first);
  transfer(full({2, 8}, 7), first);
  for (int i = 0; i < 12; ++i) run(engine, x, second);
  EXPECT_EQ(Work([&] { run(engine, x, second); }).enqueued, 1);
  EXPECT_TRUE(holds(first, Floats(16, 7)));
  EXPECT_TRUE(is_close(second, chain(noise({2, 8}, 0))));
}

TEST(Replay, AnArrayThatKeepsRestingAndMovingCausesFewCaptures) {
  Engine engine = chain_engine();
  const Array x = noise({2, 8}, 0).to(kGpu);
  const Array outs[] = {full({2, 8}, 0).to(kGpu), full({2, 8}, 0).to(kGpu)};
  int captures = 0;
  for (int i = 0; i < 200; ++i)
    captures += Work([&] { run(engine, x, outs[i / 10 % 2]); }).enqueued > 2 ? 1 : 0;
  EXPECT_LE(captures, 6);
}

TEST(Replay, ASmallViewThatMovesIsStagedUnlessThePolicyIsStrict) {
  for (const bool strict : {false, true}) {
    Engine engine = chain_engine({.strict = strict, .device = kGpu});
    const Array all = noise({4, 4, 8}, 0);
    const Array on_gpu = all.to(kGpu);
    const Array out = full({2, 8}, 0).to(kGpu);
    // Reversed rows lie before their data handle, but a strict policy forbids their reorder.
    const auto view = [&](const Array& array, int i) {
      return array.index(0, i).slice(0, strict ? Slice{0, 2} : Slice{3, 0, -2});
    };
    for (int i = 0; i < 4; ++i) {
      const Work work([&] { run(engine, view(on_gpu, i), out); });
      EXPECT_EQ(work.copied_bytes > 0, i > 0 && !strict);
      EXPECT_TRUE(is_close(out, chain(view(all, i))));
    }
  }
}

TEST(Replay, AWarmRunOfAnyGraphWaitsForNothing) {
  for (unsigned seed = 0; seed < 2; ++seed) {
    Engine engine(random_graph(seed), {.device = kGpu}, {.cuda_graph = seed % 2 == 0});
    const NamedArrays inputs = {{"x", noise({1, 8, 4, 3}, 0).to(kGpu)},
                                {"y", noise({1, 8, 4, 3}, 1).to(kGpu)}};
    engine.run(inputs);
    for (int i = 0; i < 2; ++i) EXPECT_EQ(Work([&] { engine.run(inputs); }).waits, 0);
  }
}

}  // namespace
}  // namespace opweave::testing
