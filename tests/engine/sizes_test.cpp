// Graphs with symbolic sizes: one trace and one run of the passes serve every shape.

#include <unistd.h>

#include <latch>
#include <thread>

#include "opweave/extend/kernel.hpp"
#include "opweave/invoke.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

using Body = std::function<Array(const Array&, const NamedArrays&)>;

Graph symbolic(Body body, std::vector<Dimension> shape, NamedArrays weights = {}) {
  Graph graph = graph_of(std::move(body), std::move(weights));
  graph.inputs[0].shape = std::move(shape);
  graph.symbolic_sizes = true;
  return graph;
}

Array run(Engine& engine, const Array& x) { return engine.run({{"x", x}})[0]; }

/// Calls on arrays [batch, rows, columns, 8]. Which ones depends on the seed alone, and each is
/// valid for any sizes, so a wrong guard cannot hide behind a new trace's other choices.
class RandomSizedCalls {
 public:
  RandomSizedCalls(unsigned seed, std::vector<Array> inputs)
      : random_(seed), values_(std::move(inputs)) {}

  std::vector<Array> outputs() {
    for (int i = 0; i < 12; ++i) values_.push_back(call(values_[values_.size() - 1 - below(2)]));
    return {values_.back(), values_[values_.size() - 2], values_[below(values_.size())]};
  }

 private:
  int below(std::size_t end) { return static_cast<int>(random_() % end); }
  Array constant(const Shape& shape) { return noise(shape, random_()); }
  Array positions(const Size& size) { return arange(0, size, 1, DType::f32); }

  /// `x` plus an earlier value, both cut to the sizes that they have in common.
  Array with_earlier(Array x) {
    Array other = values_[below(values_.size())];
    for (int axis = 0; axis < 3; ++axis) {
      const Size common = min_of(sizes_of(x)[axis], sizes_of(other)[axis]);
      x = slice(x, axis, 0, common);
      other = slice(other, axis, 0, common);
    }
    return add(x, other);
  }

  Array attend(const Array& x) {
    const Size length = sizes_of(x)[2];
    const Array is_later = less(reshape(positions(length), {length, 1}), positions(length));
    const Array mask = where(is_later, full({}, -1e9), full({}, 0));
    return matmul(softmax(add(mul(matmul(x, x.transpose()), full({}, 0.25)), mask)), x);
  }

  Array convolved(const Array& x) {
    // The padding keeps each image from being empty.
    const Array images = pad(x.permute({0, 3, 1, 2}), {{1, 0}, {0, 1}});
    const Array y = conv(images, mul(constant({8, 8, 3, 3}), full({}, 0.1)), constant({8}),
                         {.stride = 1 + below(2), .padding = 1});
    return relu(y).permute({0, 2, 3, 1});
  }

  Array call(const Array& x) {
    const int axis = below(3);
    const Sizes s = sizes_of(x);
    switch (below(17)) {
      case 0: return with_earlier(x);
      case 1: return attend(x);
      case 2: return convolved(x);
      case 3: return gelu(add(matmul(x, constant({8, 8})), constant({8})));
      case 4: return concat(std::array{x, tanh(x)}, {axis});
      case 5: return x.slice(axis, {.start = 1});
      case 6: return x.slice(axis, {.start = -2});
      case 7: return x.slice(axis, {.step = below(2) == 0 ? -1 : 2});
      case 8: return slice(x, axis, s[axis] / 2, {});
      case 9: return x.transpose(axis, below(3));
      case 10: return reshape(x, {s[1], s[0], s[2], 8});
      case 11: return reshape(linear(reshape(x, {-1, 8}), constant({8, 8})), s);
      case 12: return mul(x, sum(tanh(x), {.axes = Dims(axis), .keep_dims = true}));
      case 13: return broadcast_to(sum(x, {.axes = Dims(axis), .keep_dims = true}), s);
      case 14: return div(x, cast(to_array(s[axis] + 1), {DType::f32}));
      case 15: return s[axis] > 2 ? neg(x) : sin(x);
      default: return layer_norm(x, constant({8}), constant({8}), {.epsilon = 0.1});
    }
  }

  std::mt19937 random_;
  std::vector<Array> values_;
};

Graph random_sized_graph(unsigned seed) {
  const std::vector<Dimension> any = {{}, {}, {}, 8};
  return {.inputs = {{"x", DType::f32, any}, {"y", DType::f32, any}},
          .body =
              [seed](const NamedArrays& a) {
                return RandomSizedCalls(seed, {a.at("x"), a.at("y")}).outputs();
              },
          .symbolic_sizes = true};
}

/// At first all sizes are equal: 0, 1 or 3, by the seed. After that they are drawn from 0 to 5.
void check_sizes(unsigned seed, const Graph& graph, Engine& engine) {
  std::mt19937 random(seed);
  for (int round = 0; round < 8; ++round) {
    NamedArrays inputs;
    for (const char* name : {"x", "y"}) {
      Shape shape{0, 0, 0, 8};
      for (int axis = 0; axis < 3; ++axis) {
        shape[axis] = round == 0 ? std::array{3, 1, 3, 0}[seed % 4]
                                 : std::array{0, 1, 1, 2, 2, 3, 3, 4, 5, 5}[random() % 10];
      }
      inputs[name] = noise(shape, random());
    }
    const std::vector<Array> expected = graph.body(inputs);
    const std::vector<Array> results = engine.run(inputs);
    for (std::size_t i = 0; i < results.size(); ++i) {
      ASSERT_TRUE(is_close(results[i], expected[i], 1e-3))
          << "output " << i << " of seed " << seed << " in round " << round << '\n'
          << to_string(engine.explain(inputs));
    }
  }
}

TEST(Sizes, RandomGraphsGiveTheEagerResultsAtAnySizes) {
  for (unsigned seed = 0; seed < 120 && !HasFailure(); ++seed) {
    const Graph graph = random_sized_graph(seed);
    Engine engine(graph);
    check_sizes(seed, graph, engine);
  }
}

TEST(Sizes, RandomGraphsComeBackFromTheStoreAndFromAFile) {
  const auto folder = std::filesystem::temp_directory_path() / text("opweave sizes ", getpid());
  const Policy policy{.cache_dir = folder.string()};
  const FreshContext context;
  for (unsigned seed = 200; seed < 212 && !HasFailure(); ++seed) {
    const Graph graph = random_sized_graph(seed);
    for (int time = 0; time < 2; ++time) {
      Engine engine(graph, policy);
      check_sizes(seed, graph, engine);
      engine.save(folder / "saved");
    }
    Engine loaded = load_engine(folder / "saved");
    check_sizes(seed, graph, loaded);
  }
  EXPECT_GE(stats().engine_hits, 12);
  std::filesystem::remove_all(folder);
}

TEST(Sizes, ANewShapeRunsNoPassAndPacksNoWeight) {
  const NamedArrays weights = {{"w", noise({32, 16, 3, 3}, 1)}, {"head", noise({10, 32}, 2)}};
  const Body body = [](const Array& x, const NamedArrays& a) {
    const Array features =
        max_pool(relu(conv(x, a.at("w"), {}, {.padding = 1})), {.ceil_mode = true});
    const Size pixels = sizes_of(features).from(2).product();
    return linear(reshape(features, {sizes_of(x)[0], 32, pixels}).transpose(), a.at("head"));
  };
  int traces = 0;
  Engine engine(symbolic([&](const Array& x, const NamedArrays& a) { return ++traces, body(x, a); },
                         {"batch", 16, "height", "width"}, weights));
  // The first shape is so small that eager calls would pack nothing for it.
  run(engine, noise({1, 16, 1, 1}, 0));
  for (const Shape& shape : {Shape{1, 16, 9, 9}, {3, 16, 40, 33}, {0, 16, 5, 2}, {2, 16, 1, 64}}) {
    const Array x = noise(shape, 3);
    const Array expected = body(x, weights);
    const FreshContext context;
    EXPECT_TRUE(is_close(run(engine, x), expected));
    EXPECT_EQ(stats().engine_builds + stats().weight_packs, 0);
    EXPECT_EQ(stats().reshapes, 1);
  }
  EXPECT_EQ(traces, 1);
}

TEST(Sizes, AComparisonIsAGuardAndAPlainNumberFixesItsSize) {
  const auto traces_for = [](const Body& body) {
    const FreshContext context;
    Engine engine(symbolic(body, {"n"}));
    for (const std::int64_t n : {2, 7, 3, 9, 2})
      EXPECT_TRUE(is_close(run(engine, iota({n})), body(iota({n}), {})));
    return stats().engine_builds;
  };
  EXPECT_EQ(traces_for(
                [](const Array& x, const NamedArrays&) { return sizes_of(x)[0] > 4 ? neg(x) : x; }),
            2);
  EXPECT_EQ(traces_for([](const Array& x, const NamedArrays&) {
              return mul(x, full({}, static_cast<float>(x.shape()[0])));
            }),
            4);
}

TEST(Sizes, AnOperatorWhoseResultOnlySeemsToFollowItsInputStillGetsItsOwnShape) {
  OpDef definition({.name = "ones_up_to_5000",
                    .summary = "",
                    .inputs = {{"x"}},
                    .outputs = {{"out"}},
                    .options = find_operator("neg").options,
                    .infer = [](const Problem& p) -> Specs {
                      return {Spec{DType::f32, std::min<std::int64_t>(p.input(0).size(), 5000)}};
                    }});
  register_operator(std::move(definition));
  const OpDef& op = find_operator("ones_up_to_5000");
  register_kernel(
      {.name = "test.ones", .op = op.name, .plan = [](const Problem& p, const std::string&) {
         Plan plan(p);
         plan.run = [size = p.result().shape[0]](const Arguments& a) {
           std::fill_n(a.output<float>(), size, 1.0F);
         };
         return plan;
       }});
  Engine engine(symbolic(
      [&](const Array& x, const NamedArrays&) {
        const Output fresh;
        Array ones;
        invoke({op, {&x, 1}, Options(op), {&fresh, 1}}, {&ones, 1});
        return to_array(sizes_of(ones)[0]);
      },
      {"n"}));
  for (const std::int64_t n : {3, 4000, 6000, 10})
    EXPECT_EQ(run(engine, iota({n})).to_vector<std::int64_t>()[0], std::min<std::int64_t>(n, 5000));
}

TEST(Sizes, AWrongShapeIsTheErrorThatEagerCodeGives) {
  Engine engine(
      symbolic([](const Array& x, const NamedArrays&) { return x.reshape({-1, 4}); }, {"n"}));
  EXPECT_EQ(run(engine, iota({8})).shape(), Shape({2, 4}));
  EXPECT_TRUE(fails([&] { run(engine, iota({9})); }, ErrorCode::shape, {"reshape", "9 elements"}));
  EXPECT_EQ(run(engine, iota({12})).shape(), Shape({3, 4}));
}

TEST(Sizes, ASizeIsNoUseAfterItsTrace) {
  Size kept;
  Engine engine(symbolic(
      [&](const Array& x, const NamedArrays&) { return kept = sizes_of(x)[0], x; }, {"n"}));
  run(engine, iota({3}));
  EXPECT_TRUE(fails([&] { kept.fix(); }, ErrorCode::invalid_argument, {"outside"}));
  EXPECT_TRUE(fails([&] { arange(0, kept); }, ErrorCode::invalid_argument, {"outside"}));
}

TEST(Sizes, AClonePlansANewShapeWhileAnotherIsStuckInPlanning) {
  constexpr std::int64_t kStuck = 7919;
  static std::latch* stuck = nullptr;
  static std::latch* released = nullptr;
  register_kernel({.name = "stuck.cosh",
                   .op = "cosh",
                   .plan = [](const Problem& p, const std::string&) -> Plan {
                     if (p.input(0).size() == kStuck && stuck != nullptr) {
                       std::exchange(stuck, nullptr)->count_down();
                       released->wait();
                     }
                     decline("it is for one test");
                   }});
  std::latch latches[] = {std::latch(1), std::latch(1)};
  stuck = &latches[0];
  released = &latches[1];
  Engine engine(symbolic([](const Array& x, const NamedArrays&) { return cosh(x); }, {"n"}));
  run(engine, full({2}, 0));
  const std::jthread other([clone = engine.clone()]() mutable { run(clone, full({kStuck}, 0)); });
  latches[0].wait();
  EXPECT_TRUE(holds(run(engine, full({3}, 0)), {1, 1, 1}));
  latches[1].count_down();
}

}  // namespace
}  // namespace opweave::testing
