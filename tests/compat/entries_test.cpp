// The cache entries that earlier releases stored still stand in for tuning and compiling.

#include "ops/planning_policy.hpp"
#include "opweave/extend/problem.hpp"
#include "opweave/invoke.hpp"
#include "opweave/opweave.hpp"
#include "plan/cache/record.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

/// A release's entries as if this machine had made them: only the fingerprint is replaced.
class Released final : public Store {
 public:
  explicit Released(const std::string& release) {
    // Compiling anything saves an entry, which tells the fingerprint.
    const FreshContext context({.threads = 1});
    const std::shared_ptr<Store> self(this, [](Store*) {});
    const Engine engine({.inputs = {{"x", DType::f32, {{1}}}},
                         .body = [](const NamedArrays& a) { return std::vector{relu(a.at("x"))}; }},
                        context.policy(), {.store = self});
    const DiskStore folder(OPWEAVE_RELEASES "/" + release + "/plans");
    for (const DiskStore::Item& item : folder.list()) {
      Record record = Record::decode(folder.peek(item.name).value_or(""));
      EXPECT_EQ(record.name(), item.name);
      record.fingerprint = fingerprint_;
      entries_[record.name()] = record.encode();
    }
  }

  std::optional<std::string> load(const std::string& name) override {
    return entries_.contains(name) ? std::optional(entries_[name]) : std::nullopt;
  }
  void save(const std::string& /*name*/, std::string_view bytes) override {
    fingerprint_ = inspect_entry(bytes).fingerprint;
  }

 private:
  std::string fingerprint_;
  std::map<std::string, std::string> entries_;
};

TEST(Release0_1, ATunedPlanIsUsed) {
  const FreshContext context({.threads = 1, .tune = true}, {}, std::make_shared<Released>("0.1"));
  const Array x = full({1, 32, 16, 16}, 1);
  const Array y = conv(x, freeze(full({32, 32, 3, 3}, 0.5)), {}, {.stride = 2});
  EXPECT_TRUE(holds(y, Floats(y.size(), 144)));
  EXPECT_EQ(stats().disk_hits, 1);
  EXPECT_EQ(stats().tunings, 0);
}

TEST(Release0_1, AttentionWithoutLengthsKeepsItsKey) {
  for (const char* name : {"attention", "attention_backward"}) {
    const OpDef& op = find_operator(name);
    const auto key_of = [&](std::size_t inputs, const Descriptor& last = {}) {
      Problem problem;
      problem.op = &op;
      problem.settings = Options(op);
      problem.planning = std::make_shared<PlanningPolicy>(Policy{.threads = 1}, true);
      problem.inputs.resize(inputs);
      problem.inputs.back().descriptor = last;
      Key key;
      problem.encode(key);
      return key;
    };
    // The release's operator had no entry for `lengths`.
    const Key released = key_of(op.inputs.size() - 1);
    EXPECT_EQ(key_of(op.inputs.size()), released);
    EXPECT_NE(key_of(op.inputs.size(), {DType::i64, {2}}), released);
  }
}

TEST(Release0_1, ACompiledGraphIsUsed) {
  const auto store = std::make_shared<Released>("0.1");
  const FreshContext context({.threads = 1});
  Engine engine = load_engine(OPWEAVE_RELEASES "/0.1/traced.engine", {.store = store});
  EXPECT_TRUE(holds(engine.run({{"x", iota({1, 1, 3, 3})}})[0], {0, 1, 5, 7}));
  EXPECT_EQ(stats().engine_hits, 1);
  EXPECT_EQ(stats().engine_builds, 0);
}

TEST(Release0_2, ATunedPlanWithAProgramAsItsEpilogueIsUsed) {
  const FreshContext context({.threads = 1, .tune = true}, {}, std::make_shared<Released>("0.2"));
  const Array x = full({1, 32, 16, 16}, 1);
  Epilogue squared;
  squared.apply("mul", {Epilogue::head(), Epilogue::head()});
  const Array y = conv(x, freeze(full({32, 32, 3, 3}, 0.5)), {.stride = 2}, squared);
  EXPECT_TRUE(holds(y, Floats(y.size(), 144 * 144)));
  EXPECT_EQ(stats().disk_hits, 1);
  EXPECT_EQ(stats().tunings, 0);
}

TEST(Release0_2, ACompiledGraphWithSymbolicSizesIsUsed) {
  const auto store = std::make_shared<Released>("0.2");
  const FreshContext context({.threads = 1});
  Engine engine = load_engine(OPWEAVE_RELEASES "/0.2/stateful.engine", {.store = store});
  EXPECT_TRUE(holds(engine.run({{"total", full({3}, 1)}, {"x", iota({3})}})[0], {1, 3, 5}));
  EXPECT_EQ(stats().engine_hits, 1);
  EXPECT_EQ(stats().engine_builds, 0);
}

}  // namespace
}  // namespace opweave::testing
