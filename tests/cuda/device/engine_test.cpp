#include "cuda/captured.hpp"
#include "support/extreme_graphs.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

constexpr Device kGpu{DeviceType::cuda};

Graph layer() {
  return graph_of(
      [](const Array& x, const NamedArrays& a) {
        return softmax(gelu(linear(sin(x), exp(a.at("w")))));
      },
      {{"w", noise({8, 8}, 0)}});
}

Array expected_of(const Array& x, const NamedArrays& weights = layer().weights) {
  NamedArrays arrays = weights;
  arrays["x"] = x;
  return layer().body(arrays)[0];
}

TEST(Engines, RandomGraphsGiveTheCpusResults) {
  for (unsigned seed = 0; seed < 12 && !HasFailure(); ++seed)
    check_random_graph(seed, {.device = kGpu}, {.cuda_graph = seed % 2 == 0});
}

TEST(Engines, FusedPatternsGiveTheCpusResultsForExtremeValues) {
  for (unsigned seed = 0; seed < 12 && !HasFailure(); ++seed)
    check_extreme_graph(seed, {.device = kGpu});
}

TEST(Engines, AReplayFollowsNewInputsShapesWeightsAndStreams) {
  Engine engine(layer(), {.device = kGpu}, {.cuda_graph = true});
  FreshContext context;
  NamedArrays weights = layer().weights;
  std::vector<std::pair<Array, Array>> results;
  for (unsigned round = 0; round < 12; ++round) {
    if (round == 7) engine.refit(weights = {{"w", noise({8, 8}, 1)}});
    if (round == 9) {
      context.synchronize();
      context.set_stream(Stream::create(kGpu));
    }
    const Array x = noise({round % 4 == 3 ? 40 : 2, 8}, round);
    results.emplace_back(engine.run({{"x", x.to(kGpu)}})[0], expected_of(x, weights));
  }
  for (const auto& [result, expected] : results) EXPECT_TRUE(is_close(result, expected));
}

TEST(Engines, AWarmRunCanBeCapturedByTheCallerAndOutliveTheEngine) {
  FreshContext context;
  context.set_stream(Stream::create(kGpu));
  auto engine = std::make_unique<Engine>(layer(), Policy{.device = kGpu});
  const Array x = noise({2, 8}, 0).to(kGpu);
  Array out;
  engine->run({&x, 1}, {&out, 1});
  const Captured graph(context.stream(kGpu), [&] { engine->run({&x, 1}, {&out, 1}); });
  engine.reset();
  transfer(noise({2, 8}, 1), x);
  graph.replay();
  EXPECT_TRUE(is_close(out, expected_of(noise({2, 8}, 1))));
}

TEST(Engines, InputsOnAnotherDeviceAreAnError) {
  Engine engine(layer(), {.device = kGpu});
  EXPECT_TRUE(
      fails([&] { engine.run({{"x", noise({2, 8}, 0)}}); }, ErrorCode::device, {"is on cpu"}));
}

}  // namespace
}  // namespace opweave::testing
