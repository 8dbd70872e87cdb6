#include "support/graphs.hpp"

#include "opweave/extend/kernel.hpp"

namespace opweave::testing {
namespace {

/// A convolution of ones with a folded batch norm: `2 * gamma * x`.
Graph scaling_graph() {
  return graph_of(
      [](const Array& x, const NamedArrays& a) {
        return batch_norm(conv(x, a.at("w")), full({1}, 0), full({1}, 1), a.at("gamma"), {}, {0});
      },
      {{"w", full({1, 1, 1, 1}, 2)}, {"gamma", full({1}, 1)}});
}

Array run(Engine& engine, const Array& x) { return engine.run({{"x", x}})[0]; }
Array ones(std::int64_t width) { return full({1, 1, 1, width}, 1); }

TEST(Engine, AFixedGraphIsCompiledAtOnceAndADynamicOneOnDemand) {
  const FreshContext context;
  Graph graph = scaling_graph();
  graph.inputs[0].shape = {{1, 1, 1, 3}};
  const Engine fixed(graph);
  EXPECT_EQ(stats().engine_builds, 1);
  graph.inputs[0].shape->back() = "width";
  Engine dynamic(graph);
  EXPECT_EQ(stats().engine_builds, 1);
  dynamic.warmup({{"x", {1, 1, 1, 5}}});
  EXPECT_TRUE(holds(run(dynamic, ones(5)), Floats(5, 2)));
  EXPECT_EQ(stats().engine_builds, 2);
}

TEST(Engine, ProgramsAreBoundedAndSharePackedWeights) {
  Engine engine(
      graph_of([](const Array& x, const NamedArrays& a) { return mul(x, exp(a.at("w"))); },
               {{"w", full({1}, 0)}}),
      {}, {.max_programs = 2});
  const FreshContext context;
  for (const int size : {1, 2, 1, 3, 1, 2})
    EXPECT_TRUE(holds(run(engine, iota({size})), counting(size)));
  EXPECT_EQ(stats().engine_builds, 4);
  EXPECT_EQ(stats().weight_packs, 1);
  EXPECT_EQ(engine.usage().programs, 2);
}

TEST(Engine, ResultsStayValidAfterLaterRunsAndShareNothing) {
  const Array weight = iota({2});
  Engine engine({.inputs = {{"x"}}, .weights = {{"w", weight}}, .body = [](const NamedArrays& a) {
                   const Array y = neg(a.at("x"));
                   return std::vector{y, y, a.at("x"), a.at("w")};
                 }});
  neg(weight, into(weight));
  const Array x = iota({2});
  const std::vector<Array> first = engine.run({{"x", x}});
  for (const Array& result : engine.run({{"x", full({2}, 7)}}))
    fill({{2}, DType::f32, 9}, into(result));
  fill({{2}, DType::f32, 9}, into(first[0]));
  fill({{2}, DType::f32, 9}, into(x));
  EXPECT_TRUE(holds(first[1], {0, -1}));
  EXPECT_TRUE(holds(first[2], {0, 1}));
  EXPECT_TRUE(holds(engine.run({{"x", x}})[3], {0, 1}));
  EXPECT_THAT(engine.output_names(),
              ::testing::ElementsAre("output0", "output1", "output2", "output3"));
}

TEST(Engine, DestinationsMayBeTheInputsCrosswise) {
  Engine engine({.inputs = {{"a"}, {"b"}}, .body = [](const NamedArrays& in) {
                   return std::vector{in.at("b"), in.at("a")};
                 }});
  std::array arrays = {iota({2}), full({2}, 5)};
  engine.run(arrays, arrays);
  EXPECT_TRUE(holds(arrays[0], {5, 5}));
  EXPECT_TRUE(holds(arrays[1], {0, 1}));
}

TEST(Engine, OnlyADestinationThatOverlapsAnInputIsWrittenLast) {
  Engine engine({.inputs = {{"x"}}, .body = [](const NamedArrays& a) {
                   return std::vector{neg(a.at("x")), cumsum(a.at("x"))};
                 }});
  const Array x = iota({3});
  Array outputs[] = {x, full({3}, 0)};
  const FreshContext context;
  engine.run({&x, 1}, outputs);
  EXPECT_TRUE(holds(x, {0, -1, -2}));
  EXPECT_TRUE(holds(outputs[1], {0, 1, 3}));
  EXPECT_EQ(stats().copy_back, 1);
}

TEST(Engine, AnInputIsUpdatedInPlaceByItsLastReader) {
  Engine engine({.inputs = {{"cache"}, {"row"}}, .body = [](const NamedArrays& a) {
                   const Array place = Array::from_values<std::int64_t>({1}, {1});
                   const Array cache = index_copy(a.at("cache"), place, a.at("row"));
                   return std::vector{cache, sum(cache)};
                 }});
  const Array inputs[] = {iota({2, 2}), full({1, 2}, 7)};
  Array outputs[] = {inputs[0], {}};
  const FreshContext context;
  engine.run(inputs, outputs);
  EXPECT_TRUE(holds(inputs[0], {0, 1, 7, 7}));
  EXPECT_TRUE(holds(outputs[1], {15}));
  EXPECT_EQ(stats().copy_back, 0);
  EXPECT_EQ(stats().in_place, 1);
}

TEST(Engine, ARunsSeedIsAddedToEachCallsOwn) {
  Engine engine(graph_of(
      [](const Array& x, const NamedArrays& a) {
        return add(dropout(x, {.seed = 5}), dropout(a.at("w"), {.offset = 16}));
      },
      {{"w", full({64}, 4)}}));
  const Array x = full({64}, 1);
  for (const std::int64_t seed : {0, 9, -5}) {
    const Array expected =
        add(dropout(x, {.seed = 5 + seed}), dropout(full({64}, 4), {.seed = seed, .offset = 16}));
    EXPECT_TRUE(holds(engine.run({{"x", x}}, {seed})[0], expected.to_vector()));
  }
  EXPECT_EQ(engine.usage().programs, 1);
}

TEST(Engine, InferredLayoutsSaveACopyAndASecondTrace) {
  Engine engine(graph_of([](const Array& x, const NamedArrays&) { return neg(x); }));
  const Array x = iota({1, 2, 2, 2}).to_layout("nhwc");
  const FreshContext context;
  const std::vector<Descriptor> layouts = engine.infer({&x, 1});
  ASSERT_EQ(layouts.size(), 1);
  EXPECT_EQ(layouts[0].layout(), "nhwc");
  EXPECT_EQ(stats().kernel_runs, 0);
  Array result = Array::empty(layouts[0]);
  engine.run({&x, 1}, {&result, 1});
  EXPECT_EQ(stats().engine_builds, 1);
  EXPECT_EQ(stats().copy_back + stats().reorders, 0);
  EXPECT_TRUE(holds(result, {0, -1, -2, -3, -4, -5, -6, -7}));
}

TEST(Engine, EmptyInputsGiveEmptyOrNeutralResults) {
  Engine engine({.inputs = {{"x"}}, .body = [](const NamedArrays& a) {
                   const Array y = relu(a.at("x"));
                   return std::vector{y, sum(y), concat(std::array{y, iota({1, 3})})};
                 }});
  const std::vector<Array> results = engine.run({{"x", iota({0, 3})}});
  EXPECT_EQ(results[0].shape(), Shape({0, 3}));
  EXPECT_TRUE(holds(results[1], {0}));
  EXPECT_TRUE(holds(results[2], {0, 1, 2}));
}

TEST(Engine, BadRunsAreErrorsThatWriteNothing) {
  Engine engine(
      {.inputs = {{"a", DType::f32, {{"n", 2}}}, {"b", DType::f32, {{"n", 2}}}},
       .body = [](const NamedArrays& in) { return std::vector{add(in.at("a"), in.at("b"))}; }});
  const Array a = iota({3, 2});
  const auto with_b = [&](const Array& b) { return [&, b] { engine.run({{"a", a}, {"b", b}}); }; };
  EXPECT_TRUE(fails(with_b({}), ErrorCode::invalid_argument, {"'b' is missing"}));
  EXPECT_TRUE(fails(with_b(iota({1, 2})), ErrorCode::shape, {"[n, 2], where n is 3"}));
  EXPECT_TRUE(fails(with_b(a.astype(DType::f64)), ErrorCode::dtype, {"'b' has dtype f64"}));
  EXPECT_TRUE(fails([&] { engine.run({{"c", a}}); }, ErrorCode::invalid_argument,
                    {"no input 'c'", "a, b"}));
  const auto onto = [&](Array out) {
    return [&, out]() mutable { engine.run(std::array{a, a}, {&out, 1}); };
  };
  const Array small = full({2, 2}, 7);
  EXPECT_TRUE(fails(onto(small), ErrorCode::shape, {"output 0", "[3, 2]"}));
  EXPECT_TRUE(fails(onto(freeze(a)), ErrorCode::read_only));
  EXPECT_TRUE(fails(onto(small.index(0, 0).broadcast_to({3, 2})), ErrorCode::overlap));
  EXPECT_TRUE(holds(small, Floats(4, 7)));
}

TEST(Engine, BadDataNamesItsNodeAndLeavesTheEngineUsable) {
  Engine engine({.inputs = {{"x", DType::i64}}, .body = [](const NamedArrays& a) {
                   const NodeName name("lookup");
                   return std::vector{index_select(iota({3}), a.at("x"))};
                 }});
  const auto at = [&](std::int64_t i) {
    return run(engine, Array::from_values<std::int64_t>({1}, {i}));
  };
  EXPECT_TRUE(fails([&] { at(3); }, ErrorCode::invalid_argument, {"in 'lookup': index_select"}));
  EXPECT_TRUE(holds(at(2), {2}));
}

TEST(Engine, AKernelThatFailsGivesWayToTheNext) {
  register_kernel(
      {.name = "broken.erf", .op = "erf", .plan = [](const Problem& problem, const std::string&) {
         if (problem.input(0).size() != 77) decline("it is for one test");
         Plan plan(problem);
         plan.run = [](const Arguments&) { throw std::runtime_error("broken"); };
         return plan;
       }});
  Engine engine(graph_of([](const Array& x, const NamedArrays&) { return sum(erf(x)); }));
  EXPECT_TRUE(holds(run(engine, full({77}, 9)), {77}));
}

TEST(Engine, AnInputThatTheBodyReadsHasAProgramForEachValue) {
  Engine engine({.inputs = {{"x", DType::f32, {{6}}}, {"rows", DType::i64, {{1}}}},
                 .weights = {{"rows", Array::from_values<std::int64_t>({1}, {1})}},
                 .body = [](const NamedArrays& a) {
                   return std::vector{
                       a.at("x").reshape({a.at("rows").to_vector<std::int64_t>()[0], -1})};
                 }});
  EXPECT_EQ(run(engine, iota({6})).shape(), Shape({1, 6}));
  for (const std::int64_t rows : {2, 3, 2}) {
    const Array given = Array::from_values<std::int64_t>({1}, {rows});
    EXPECT_EQ(engine.run({{"x", iota({6})}, {"rows", given}})[0].shape(), Shape({rows, 6 / rows}));
  }
  EXPECT_EQ(engine.usage().programs, 3);
}

TEST(Engine, WhatAGraphCannotRecordIsAnError) {
  Array escaped;
  Engine engine(graph_of([&](const Array& x, const NamedArrays&) {
    escaped = neg(x);
    EXPECT_TRUE(fails([&] { relu(x, into(x)); }, ErrorCode::unsupported, {"destination"}));
    EXPECT_TRUE(fails([&] { relu(x, into(iota({2}))); }, ErrorCode::unsupported));
    escaped.reshape({-1, 1});
    EXPECT_TRUE(fails([&] { relu(x, into(escaped)); }, ErrorCode::unsupported));
    return escaped;
  }));
  EXPECT_TRUE(holds(run(engine, iota({2})), {0, -1}));
  EXPECT_TRUE(fails([&] { relu(escaped); }, ErrorCode::device, {"symbolic"}));
  EXPECT_TRUE(fails([&] { escaped.to_vector(); }, ErrorCode::device, {"symbolic"}));
}

TEST(Engine, ThePolicyHoldsForEveryStep) {
  const Graph graph =
      graph_of([](const Array& x, const NamedArrays&) { return dropout(x.astype(DType::f64)); });
  Engine strict(graph, {.strict = true});
  EXPECT_TRUE(fails([&] { run(strict, iota({3})); }, ErrorCode::strict, {"reference"}));
  Engine limited(graph, {.scratch_limit = 8});
  EXPECT_TRUE(fails([&] { run(limited, iota({3})); }, ErrorCode::out_of_memory, {"scratch_limit"}));
  const FreshContext context;
  check_random_graph(1, {.tune = true, .tune_budget = 0.001, .verify = true});
}

TEST(Clones, CompileAndPackNothingAndOutliveTheirParent) {
  auto parent = std::make_unique<Engine>(scaling_graph());
  run(*parent, ones(3));
  const std::int64_t packed = parent->usage().packed;
  const std::byte* const weight = parent->weights().at("w").data();
  const FreshContext context;
  Engine clone = parent->clone();
  parent.reset();
  plan_cache::clear();
  const Array x = ones(3);
  Context::current().reset_stats();
  EXPECT_TRUE(holds(run(clone, x), {2, 2, 2}));
  EXPECT_EQ(stats().engine_builds + stats().plan_builds + stats().weight_packs, 0);
  EXPECT_EQ(clone.usage().packed, packed);
  EXPECT_EQ(clone.weights().at("w").data(), weight);
}

TEST(Refit, FoldsAgainForEveryShapeAndCloneWithoutCompiling) {
  Engine engine(scaling_graph());
  Engine clone = engine.clone();
  EXPECT_TRUE(holds(run(engine, ones(1)), {2}));
  EXPECT_TRUE(holds(run(clone, ones(2)), {2, 2}));
  const FreshContext context;
  const Array gamma = full({1}, 3);
  engine.refit({{"gamma", gamma}});
  neg(gamma, into(gamma));
  EXPECT_TRUE(holds(run(engine, ones(1)), {6}));
  EXPECT_TRUE(holds(run(clone, ones(2)), {6, 6}));
  EXPECT_EQ(stats().engine_builds, 0);
  EXPECT_TRUE(holds(run(clone, ones(3)), {6, 6, 6}));
}

TEST(Refit, APackedWeightIsKeptOnlyOnceAndComesBackWhole) {
  const auto body = [](const Array& x, const NamedArrays& a) {
    return add(matmul(linear(x, a.at("w")), a.at("m")), a.at("b"));
  };
  NamedArrays weights = {
      {"w", noise({130, 70}, 1)}, {"m", noise({130, 90}, 2)}, {"b", noise({90}, 3)}};
  int alive = 0;
  NamedArrays given;
  {
    const FreshContext counting({}, [&](std::int64_t bytes, Device device) {
      const Storage storage = Storage::allocate(bytes, device);
      ++alive;
      return Storage::borrow(storage.data(), bytes, device, [storage, &alive] { --alive; });
    });
    for (const auto& [name, values] : weights) given[name] = freeze(values);
  }
  Engine engine(graph_of(body, std::move(given)));
  engine.warmup({{"x", {64, 70}}});
  EXPECT_EQ(alive, 1);
  for (const auto& [name, values] : engine.weights())
    EXPECT_EQ(values.to_vector(), weights[name].to_vector());
  for (const std::int64_t rows : {64, 1, 300}) {
    weights[rows == 1 ? "w" : "b"] = rows == 1 ? noise({130, 70}, 4) : noise({90}, 5);
    engine.refit({*weights.find(rows == 1 ? "w" : "b")});
    EXPECT_TRUE(is_close(run(engine, noise({rows, 70}, 0)), body(noise({rows, 70}, 0), weights)));
  }
}

TEST(Refit, AFrozenWeightThatTheCallerStillHoldsIsNeverWrittenOver) {
  const Array held = freeze(noise({64, 128}, 1));
  const NamedArrays weights = {{"a", held}, {"b", noise({64, 128}, 2)}, {"c", noise({64, 128}, 3)}};
  const auto body = [](const Array& x, const NamedArrays& w) {
    return maximum(maximum(linear(x, w.at("a")), linear(x, w.at("b"))), linear(x, w.at("c")));
  };
  Engine engine(graph_of(body, weights));
  const Array x = noise({64, 128}, 0);
  EXPECT_TRUE(is_close(run(engine, x), body(x, weights)));
  EXPECT_EQ(held.to_vector(), noise({64, 128}, 1).to_vector());
  for (const auto& [name, values] : weights)
    EXPECT_EQ(engine.weight(name).to_vector(), values.to_vector());
}

TEST(Refit, PacksOnlyWhatChanged) {
  Engine engine(
      graph_of([](const Array& x,
                  const NamedArrays& a) { return maximum(mul(x, exp(a.at("p"))), neg(a.at("q"))); },
               {{"p", full({2}, 0)}, {"q", full({2}, 0)}}));
  run(engine, iota({2}));
  const FreshContext context;
  engine.refit({{"q", full({2}, -5)}});
  EXPECT_EQ(stats().weight_packs, 1);
  EXPECT_TRUE(holds(run(engine, iota({2})), {5, 5}));
}

TEST(Refit, ABadOneChangesNothing) {
  const auto index = [](std::int64_t i) { return Array::from_values<std::int64_t>({1}, {i}); };
  Engine engine(graph_of(
      [](const Array& x, const NamedArrays& a) {
        return mul(x.slice(0, {.stop = a.at("length").to_vector<std::int64_t>()[0]}),
                   index_select(a.at("a"), a.at("pick")));
      },
      {{"a", iota({3})}, {"pick", index(2)}, {"length", index(2)}}));
  EXPECT_TRUE(holds(run(engine, iota({4})), {0, 2}));
  const auto with = [&](const std::string& name, const Array& value) {
    return [&, name, value] { engine.refit({{"a", full({3}, 9)}, {name, value}}); };
  };
  EXPECT_TRUE(fails(with("z", index(0)), ErrorCode::invalid_argument, {"'z'"}));
  EXPECT_TRUE(fails(with("pick", iota({1})), ErrorCode::dtype, {"'pick'", "i64"}));
  EXPECT_TRUE(fails(with("pick", index(0).reshape({})), ErrorCode::shape));
  EXPECT_TRUE(fails(with("pick", index(3)), ErrorCode::invalid_argument, {"index_select"}));
  EXPECT_TRUE(fails(with("length", index(3)), ErrorCode::invalid_argument, {"compile it again"}));
  EXPECT_TRUE(holds(run(engine, iota({4})), {0, 2}));
  EXPECT_TRUE(holds(run(engine, iota({5})), {0, 2}));
  with("length", index(2))();
  EXPECT_TRUE(holds(run(engine, iota({4})), {0, 9}));
}

}  // namespace
}  // namespace opweave::testing
