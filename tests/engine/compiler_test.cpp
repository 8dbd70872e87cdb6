#include "support/extreme_graphs.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

using ::testing::ElementsAre;
using Steps = std::vector<std::string>;
using Body = std::function<Array(const Array&, const NamedArrays&)>;

const Array& image() {
  static const Array x = noise({2, 16, 12, 12}, 0).to_layout("nhwc");
  return x;
}

NamedArrays layer_weights() {
  return {{"w", noise({16, 16, 3, 3}, 1)},   {"mean", noise({16}, 2)},
          {"variance", exp(noise({16}, 3))}, {"gamma", noise({16}, 4)},
          {"m", noise({12, 5}, 5)},          {"b", noise({5}, 6)}};
}

Array normalized(const Array& x, const NamedArrays& a) {
  return batch_norm(x, a.at("mean"), a.at("variance"), a.at("gamma"), a.at("mean"));
}

/// The steps but for a last change of layout, once the result has been held to eager code's.
Steps compiled(const Body& body, const Array& x = image(), const Policy& policy = {},
               double tolerance = 1e-4) {
  const NamedArrays weights = layer_weights();
  Engine engine(graph_of(body, weights), policy);
  EXPECT_TRUE(is_close(engine.run({{"x", x}})[0], body(x, weights), tolerance));
  Steps steps = steps_for(engine, x);
  if (steps.back() == "reorder") steps.pop_back();
  return steps;
}

TEST(Compiler, RandomGraphsGiveTheEagerResults) {
  for (unsigned seed = 0; seed < 150 && !HasFailure(); ++seed)
    check_random_graph(seed, {.allow_opaque = seed % 5 == 0});
}

TEST(Compiler, FusedPatternsGiveTheEagerResultsForExtremeValues) {
  for (unsigned seed = 0; seed < 300 && !HasFailure(); ++seed) check_extreme_graph(seed, {});
}

TEST(Compiler, FoldsConstantsAndDropsDeadAndDuplicateNodes) {
  EXPECT_THAT(compiled([](const Array& x, const NamedArrays& a) {
                exp(x);
                const Array scale = sqrt(a.at("variance")).reshape({-1, 1, 1});
                return maximum(sin(mul(x, scale)), sin(mul(x, scale)));
              }),
              ElementsAre("mul+sin+maximum"));
}

TEST(Compiler, NodesThatDifferOnlyInARunTimeOptionAreNotDuplicates) {
  EXPECT_THAT(compiled([](const Array& x, const NamedArrays&) {
                return maximum(dropout(x, {.probability = 0.5, .seed = 1}),
                               dropout(x, {.probability = 0.5, .seed = 2}));
              }),
              ElementsAre("dropout", "dropout", "maximum"));
}

TEST(Compiler, BatchNormResidualAndActivationJoinTheConvolution) {
  EXPECT_THAT(compiled([](const Array& x, const NamedArrays& a) {
                return relu(add(x, normalized(conv(x, a.at("w"), {}, {.padding = 1}), a)));
              }),
              ElementsAre("conv+add+relu"));
}

TEST(Compiler, BatchNormFoldsIntoAGroupedTransposedConvolution) {
  EXPECT_THAT(compiled([](const Array& x, const NamedArrays& a) {
                return normalized(
                    conv_transpose(x, a.at("w").slice(1, {0, 4}), a.at("gamma"), {.groups = 4}), a);
              }),
              ElementsAre("conv_transpose"));
}

TEST(Compiler, ABatchNormIsNotFoldedIntoAResultWithAnotherReader) {
  EXPECT_THAT(compiled([](const Array& x, const NamedArrays& a) {
                const Array y = conv(x, a.at("w"));
                return maximum(relu(normalized(y, a)), y);
              }),
              ElementsAre("conv+add+mul+add+relu+maximum"));
}

TEST(Compiler, AResultWithAnotherReaderIsNotFusedAway) {
  EXPECT_THAT(compiled([](const Array& x, const NamedArrays& a) {
                const Array y = conv(x, a.at("w"));
                const Array activated = relu(y);
                return maximum(softmax(activated), softmax(y));
              }),
              ElementsAre("conv", "relu", "softmax", "softmax", "maximum"));
}

TEST(Compiler, AnAddedConstantBecomesTheBias) {
  EXPECT_THAT(
      compiled([](const Array& x,
                  const NamedArrays& a) { return gelu(add(a.at("b"), matmul(x, a.at("m")))); },
               noise({3, 7, 12}, 0)),
      ElementsAre("linear+gelu"));
}

TEST(Compiler, RowsThatWereFlattenedForAProductKeepNoEpilogueOut) {
  EXPECT_THAT(compiled(
                  [](const Array& x, const NamedArrays& a) {
                    const Array flat = matmul(x.reshape({21, 12}), a.at("m"));
                    return gelu(add(flat.reshape({3, 7, 5}), a.at("b")));
                  },
                  noise({3, 7, 12}, 0)),
              ElementsAre("linear+gelu"));
}

TEST(Compiler, ConcatAndSplitAreViews) {
  EXPECT_THAT(compiled([](const Array& x, const NamedArrays&) {
                const std::vector<Array> halves = split(x, {.sizes = 8, .axis = 1});
                return cos(concat(std::array{exp(halves[1]), sin(halves[0])}, {1}));
              }),
              ElementsAre("exp", "sin", "cos"));
}

TEST(Compiler, AProducerWritesTheLayoutThatItsReadersNeed) {
  EXPECT_THAT(compiled([](const Array& x, const NamedArrays& a) { return conv(sin(x), a.at("w")); },
                       image().to_layout("nchw")),
              ElementsAre("sin", "conv"));
}

TEST(Compiler, ReadersOfOneValueShareItsConversion) {
  EXPECT_THAT(compiled(
                  [](const Array& x, const NamedArrays& a) {
                    return maximum(conv(x, a.at("w")), conv(x, neg(a.at("w"))));
                  },
                  image().to_layout("nchw")),
              ElementsAre("reorder", "conv", "conv+maximum"));
}

TEST(Compiler, AReshapeThatCopiesWritesTheOutputItself) {
  EXPECT_THAT(compiled([](const Array& x, const NamedArrays& a) {
                return conv(x, a.at("w")).reshape({2, -1});
              }),
              ElementsAre("conv"));
}

TEST(Compiler, AStepOverwritesAnInputThatDiesThere) {
  Engine engine(
      graph_of([](const Array& x, const NamedArrays&) { return sum(exp(softmax(cos(x)))); }));
  const FreshContext context;
  engine.run({{"x", image()}});
  EXPECT_EQ(stats().kernel_runs, 4);
  EXPECT_EQ(stats().in_place, 2);
  EXPECT_LT(engine.usage().arena, 2 * image().descriptor().extent().size());
}

TEST(Compiler, InBf16TheHeavyStepsAreNarrowAndTheEdgesAreNot) {
  const Body body = [](const Array& x, const NamedArrays& a) {
    return conv(max_pool(relu(conv(x, a.at("w"), a.at("mean")))), a.at("w"));
  };
  compiled(body, image(), {.precision = Precision::bf16}, 2e-2);
  Engine engine(graph_of(body, layer_weights()), {.precision = Precision::bf16});
  const EngineReport report = engine.explain({{"x", image()}});
  EXPECT_EQ(std::ranges::count(report.steps, "cast", &EngineReport::Step::operation), 2);
  EXPECT_EQ(report.steps.front().result.dtype(), DType::bf16);
  EXPECT_EQ(report.steps.back().result.dtype(), DType::f32);
}

TEST(Compiler, InBf16AnAddedMaskKeepsItsBits) {
  compiled(
      [](const Array& x, const NamedArrays& a) {
        return softmax(
            add(matmul(x, a.at("m")), full({3, 1}, std::numeric_limits<float>::lowest())));
      },
      noise({3, 12}, 0), {.precision = Precision::bf16});
}

TEST(Compiler, InBf16AnInputThatAlsoFeedsAProductIsPassedOnWithAllItsBits) {
  Engine engine({.inputs = {{"x"}},
                 .weights = layer_weights(),
                 .body =
                     [](const NamedArrays& a) {
                       const Array& x = a.at("x");
                       return std::vector{matmul(x, a.at("m")), x.reshape({-1}), add(x, x)};
                     }},
                {.precision = Precision::bf16});
  const std::vector<Array> outputs = engine.run({{"x", image()}});
  EXPECT_TRUE(holds(outputs[1], image().to_vector()));
  EXPECT_TRUE(holds(outputs[2], add(image(), image()).to_vector()));
}

TEST(Compiler, AFrozenValueIsASnapshot) {
  compiled([](const Array& x, const NamedArrays&) {
    const Array y = neg(x);
    const Array before = freeze(y);
    return maximum(before, add(y, y, into(y)));
  });
}

TEST(Compiler, ALongGraphCompiles) {
  Engine engine(graph_of([](Array x, const NamedArrays&) {
    for (int i = 0; i < 5001; ++i) x = neg(x);
    return x;
  }));
  EXPECT_TRUE(holds(engine.run({{"x", iota({3})}})[0], {0, -1, -2}));
}

TEST(Compiler, NamesStayTextInTheTableAndThePicture) {
  Engine engine(graph_of([](const Array& x, const NamedArrays&) {
    const NodeName name("a\"];\n\x1b[2J\\");
    return neg(x);
  }));
  const EngineReport report = engine.explain({{"x", iota({3})}}, 1);
  EXPECT_THAT(to_string(report), ::testing::HasSubstr("a\"];??[2J\\  neg"));
  EXPECT_THAT(to_graphviz(report), ::testing::HasSubstr(R"("neg\na\"];??[2J\\\n)"));
  EXPECT_THAT(to_graphviz(report), ::testing::HasSubstr("input0 -> step0 [label=\"f32[3]"));
}

}  // namespace
}  // namespace opweave::testing
