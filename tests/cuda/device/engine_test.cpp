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

/// The steps of a body on the GPU, once its result there has been held to that of single calls.
std::vector<std::string> steps_of(const Graph& graph, const Array& x) {
  NamedArrays arrays = graph.weights;
  arrays["x"] = x;
  Engine engine(graph, {.device = kGpu});
  EXPECT_TRUE(is_close(engine.run({{"x", x.to(kGpu)}})[0], graph.body(arrays)[0]));
  std::vector<std::string> steps;
  for (const auto& step : engine.explain({{"x", x.to(kGpu)}}).steps)
    steps.push_back(step.operation);
  return steps;
}

TEST(Engines, ARotationByAnyTablesIsOneStep) {
  const auto rotate = [](const Array& x, const NamedArrays& a) {
    const Array turned = concat({neg(x.slice(2, {4})), x.slice(2, {0, 4})}, {2});
    return add(mul(x, a.at("cos")), mul(turned, a.at("sin")));
  };
  const Graph graph = graph_of(rotate, {{"cos", noise({5, 8}, 1)}, {"sin", noise({5, 8}, 2)}});
  EXPECT_EQ(steps_of(graph, noise({3, 5, 8}, 0)).size(), 1);
}

TEST(Engines, AGateIsTheEpilogueOfOneOfItsMatmuls) {
  const auto gate = [](const Array& x, const NamedArrays& a) {
    const Array gated = silu(linear(x, a.at("gate")));
    return mul(gated, linear(x.slice(1, {0, 4}), a.at("up")));
  };
  const Graph graph = graph_of(gate, {{"gate", noise({6, 8}, 1)}, {"up", noise({6, 4}, 2)}});
  EXPECT_EQ(steps_of(graph, noise({3, 8}, 0)),
            (std::vector<std::string>{"linear", "linear+silu+mul"}));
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
