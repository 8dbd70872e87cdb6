#include <unistd.h>

#include <fstream>
#include <sstream>

#include "plan/cache/record.hpp"
#include "support/extreme_graphs.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

namespace fs = std::filesystem;

struct MemoryStore : Store {
  std::optional<std::string> load(const std::string& name) override {
    return entries.contains(name) ? std::optional(entries[name]) : std::nullopt;
  }
  void save(const std::string& name, std::string_view bytes) override { entries[name] = bytes; }

  std::map<std::string, std::string> entries;
};

class EngineCache : public ::testing::Test {
 protected:
  /// Compiles and runs the graph, holds it to eager code, and says whether the store had it.
  bool is_hit(const Graph& graph, const Array& x = noise({2, 3}, 0), const Policy& policy = {}) {
    const FreshContext context;
    Engine engine(graph, policy, {.store = store_});
    NamedArrays arrays = graph.weights;
    arrays[graph.inputs[0].name] = x;
    EXPECT_TRUE(is_close(engine.run({{graph.inputs[0].name, x}})[0], graph.body(arrays)[0]));
    EXPECT_EQ(stats().engine_hits + stats().engine_builds, 1);
    return stats().engine_hits == 1;
  }

  static Graph layers(unsigned seed, const std::string& prefix = "") {
    return {.inputs = {{prefix + "x"}},
            .weights = {{prefix + "w", noise({4000, 3}, seed)},
                        {prefix + "v", exp(noise({4000}, seed))}},
            .body = [prefix](const NamedArrays& a) {
              const NodeName name(prefix + "layer");
              const Array& v = a.at(prefix + "v");
              return std::vector{
                  relu(batch_norm(linear(a.at(prefix + "x"), a.at(prefix + "w")), v, v))};
            }};
  }

  const std::shared_ptr<MemoryStore> store_ = std::make_shared<MemoryStore>();
};

TEST_F(EngineCache, NewWeightsAndNamesAreAHitWithTheNewAnswer) {
  EXPECT_FALSE(is_hit(layers(1)));
  EXPECT_TRUE(is_hit(layers(2)));
  EXPECT_TRUE(is_hit(layers(3, "other.")));
  Engine renamed(layers(3, "other."), {}, {.store = store_});
  EXPECT_EQ(renamed.explain({{"other.x", noise({2, 3}, 0)}}).steps[0].name, "other.layer");
}

TEST_F(EngineCache, EntriesHaveNoWeightsAndCanBeTakenOut) {
  EXPECT_FALSE(is_hit(layers(1)));
  ASSERT_EQ(store_->entries.size(), 1);
  const auto entries = std::exchange(store_->entries, {});
  EXPECT_LT(entries.begin()->second.size(), 4000 * sizeof(float));
  EXPECT_THAT(inspect_entry(entries.begin()->second).problem, ::testing::HasSubstr("f32[2, 3]"));
  EXPECT_FALSE(is_hit(layers(2)));
  EXPECT_EQ(store_->entries, entries);
}

TEST_F(EngineCache, AnotherShapeSettingAxisOrOperandOrderIsAMiss) {
  const auto difference = [](bool swapped, std::int64_t axis) {
    return graph_of([=](const Array& x, const NamedArrays&) {
      const Array y = softmax(x, {axis});
      return swapped ? sub(y, x) : sub(x, y);
    });
  };
  for (const bool again : {false, true}) {
    EXPECT_EQ(is_hit(difference(false, 0)), again);
    EXPECT_EQ(is_hit(difference(true, 0)), again);
    EXPECT_EQ(is_hit(difference(false, 1)), again);
    EXPECT_EQ(is_hit(difference(false, 0), noise({3, 2}, 0)), again);
    EXPECT_EQ(is_hit(difference(false, 0), noise({2, 3}, 0), {.precision = Precision::bf16}),
              again);
    EXPECT_EQ(is_hit(difference(false, 0), noise({2, 3}, 0), {.threads = 7}), again);
  }
}

TEST_F(EngineCache, ARunTimeOptionIsInTheKey) {
  const auto leaky = [](double slope) {
    return graph_of([=](const Array& x, const NamedArrays&) { return leaky_relu(x, {slope}); });
  };
  EXPECT_FALSE(is_hit(leaky(0.1)));
  EXPECT_FALSE(is_hit(leaky(0.2)));
}

TEST_F(EngineCache, AConstantThatAPassReadIsInTheKey) {
  const auto gelu_with = [](float half) {
    return graph_of(
        [](const Array& x, const NamedArrays& a) {
          return mul(mul(x, add(erf(div(x, full({}, std::sqrt(2.0F)))), full({}, 1))),
                     a.at("half"));
        },
        {{"half", full({}, half)}});
  };
  for (const bool again : {false, true}) {
    EXPECT_EQ(is_hit(gelu_with(0.5)), again);
    EXPECT_EQ(is_hit(gelu_with(0.75)), again);
  }
}

TEST_F(EngineCache, ADamagedEntryIsAMissAndIsReplaced) {
  EXPECT_FALSE(is_hit(layers(1)));
  std::string& entry = store_->entries.begin()->second;
  entry.resize(entry.size() / 2);
  EXPECT_FALSE(is_hit(layers(1)));
  EXPECT_TRUE(is_hit(layers(1)));
}

TEST_F(EngineCache, AnEntryOfRelease0_1IsUsedUnlessAFaultyPassCouldHaveChangedIt) {
  const auto is_hit_as_released = [&](const Graph& graph) {
    store_->entries.clear();
    EXPECT_FALSE(is_hit(graph));
    // That release wrote neither the revision of the passes nor the count of assumptions.
    std::string& entry = store_->entries.begin()->second;
    Record record = Record::decode(entry);
    record.payload.resize(record.payload.size() - (2 * sizeof(std::uint64_t)));
    entry = record.encode();
    return is_hit(graph);
  };
  EXPECT_TRUE(is_hit_as_released(
      graph_of([](const Array& x, const NamedArrays&) { return relu(neg(x)); })));
  const Graph attends = graph_of([](const Array& x, const NamedArrays&) {
    return matmul(softmax(matmul(x, x.transpose())), x);
  });
  EXPECT_FALSE(is_hit_as_released(attends));
  EXPECT_TRUE(is_hit(attends));
}

TEST_F(EngineCache, RandomGraphsComeBackWhole) {
  for (unsigned seed = 200; seed < 210; ++seed) {
    check_random_graph(seed, {}, {.store = store_});
    const FreshContext context;
    check_random_graph(seed, {}, {.store = store_});
    EXPECT_EQ(stats().engine_builds, 0);
  }
}

TEST_F(EngineCache, AGraphThatWasStoredForOrdinaryWeightsIsNotUsedForExtremeOnes) {
  for (unsigned seed = 1000; seed < 1040; ++seed) check_extreme_graph(seed, {}, {.store = store_});
}

class EngineFile : public EngineCache {
 protected:
  ~EngineFile() override { fs::remove(file_); }

  const fs::path file_ = fs::temp_directory_path() / ("opweave é " + std::to_string(getpid()));
  const Array x_ = noise({2, 3}, 0);
};

TEST_F(EngineFile, HoldsThePresentWeightsAndPrecisionAndCanBeRefitted) {
  Engine engine(layers(1), {.threads = 1, .precision = Precision::bf16});
  EXPECT_TRUE(fails([&] { engine.save(file_); }, ErrorCode::invalid_argument, {"warmup"}));
  const Array before = engine.run({{"x", x_}})[0];
  engine.refit(layers(2).weights);
  engine.warmup({{"x", {5, 3}}});
  engine.save(file_);

  Engine loaded = load_engine(file_);
  EXPECT_EQ(loaded.policy().precision, Precision::bf16);
  for (const Array& x : {x_, noise({5, 3}, 1)})
    EXPECT_TRUE(is_close(loaded.run({{"x", x}})[0], engine.run({{"x", x}})[0], 1e-2));
  EXPECT_TRUE(
      fails([&] { loaded.warmup({{"x", {4, 3}}}); }, ErrorCode::shape, {"[2, 3] or [5, 3]"}));
  loaded.refit(layers(1).weights);
  EXPECT_TRUE(is_close(loaded.run({{"x", x_}})[0], before, 1e-2));
}

TEST_F(EngineFile, KeepsItsRestrictionsAndAListOfKernelsOnlyForTheirTypeOfDevice) {
  Engine engine(layers(1), {.only = {"reference"}, .winograd = false});
  engine.run({{"x", x_}});
  const std::int64_t bytes = engine.save(file_);
  EXPECT_EQ(bytes, fs::file_size(file_));
  const Policy loaded = load_engine(file_).policy();
  EXPECT_EQ(loaded.only, engine.policy().only);
  EXPECT_FALSE(loaded.winograd);
  const Policy on_a_gpu = read_model_file(file_).policy({.device = {DeviceType::cuda}});
  EXPECT_TRUE(on_a_gpu.only.empty());
  EXPECT_FALSE(on_a_gpu.winograd);
}

TEST_F(EngineFile, PlansAgainUnderOtherKernels) {
  const NamedArrays inputs = {{"x", noise({1, 8, 4, 4}, 0)}, {"y", noise({1, 8, 4, 4}, 1)}};
  Engine engine(random_graph(5));
  const std::vector<Array> expected = engine.run(inputs);
  engine.save(file_);
  const FreshContext context({.only = {"reference"}});
  const std::vector<Array> results = load_engine(file_).run(inputs);
  for (std::size_t i = 0; i < results.size(); ++i) EXPECT_TRUE(is_close(results[i], expected[i]));
  EXPECT_GT(stats().reference_fallbacks, 0);
}

TEST_F(EngineFile, NeverUsesAValueOrShapeThatWasBuiltInForAnother) {
  Engine engine({.inputs = {{"x"}, {"k"}},
                 .weights = {{"k", full({1}, 2)}},
                 .body = [](const NamedArrays& a) {
                   return std::vector{mul(a.at("x"), full({}, a.at("k").to_vector().back()))};
                 }});
  engine.run({{"x", iota({2})}});
  engine.run({{"x", iota({2})}, {"k", full({3}, 4)}});
  engine.save(file_);
  Engine loaded = load_engine(file_);
  const auto run_with = [&](const Array& k) { return loaded.run({{"x", iota({2})}, {"k", k}})[0]; };
  EXPECT_TRUE(holds(run_with(full({3}, 4)), {0, 4}));
  EXPECT_TRUE(fails([&] { run_with(full({1}, 5)); }, ErrorCode::shape, {"saved values of 'k'"}));
  loaded.refit({{"k", full({1}, 5)}});
  EXPECT_TRUE(fails([&] { run_with({}); }, ErrorCode::shape, {"saved values of 'k'"}));
  loaded.refit({{"k", full({1}, 2)}});
  EXPECT_TRUE(holds(run_with({}), {0, 2}));
}

TEST_F(EngineFile, AnyDamageIsAnError) {
  Engine engine(graph_of([](const Array& x, const NamedArrays& a) { return add(x, a.at("w")); },
                         {{"w", iota({3})}}));
  engine.run({{"x", x_}});
  engine.save(file_);
  std::ostringstream whole;
  whole << std::ifstream(file_, std::ios::binary).rdbuf();
  const auto load = [&](const std::string& bytes) {
    return [this, bytes] {
      std::ofstream(file_, std::ios::binary) << bytes;
      load_engine(file_);
    };
  };
  for (std::size_t i = 0; i < whole.str().size(); i += 3) {
    std::string changed = whole.str();
    changed[i] ^= 0x40;
    EXPECT_THROW(load(changed)(), Error) << i;
    const std::string start = whole.str().substr(0, std::max<std::size_t>(i, 1));
    EXPECT_TRUE(fails(load(start), ErrorCode::invalid_argument, {file_.string()})) << i;
  }
  EXPECT_THROW(load("")(), Error);
  std::string newer = whole.str();
  newer[newer.find('\n') + 1] = 3;
  EXPECT_TRUE(fails(load(newer), ErrorCode::unsupported, {"format version 3"}));
  EXPECT_TRUE(fails([&] { engine.save(file_ / "below"); }, ErrorCode::store, {"cannot write"}));
}

}  // namespace
}  // namespace opweave::testing
