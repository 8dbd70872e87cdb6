#include <latch>
#include <thread>

#include "opweave/opweave.hpp"
#include "resnet50.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

class Frozen : public ::testing::Test {
 protected:
  Frozen() { packed_weights::clear(); }
  ~Frozen() override { packed_weights::set_limit(limit_); }

  static Array weights(float value) { return freeze(full({16, 16, 3, 3}, value)); }
  float run(const Array& w) const { return conv(x_, w).to_vector()[0] / 144; }

  std::int64_t limit_ = packed_weights::usage().limit;
  Array x_ = full({1, 16, 3, 3}, 1, "nhwc");
  // The kernel for small convolutions packs nothing.
  FreshContext context_{{.deny = {"highway.conv"}}};
};

TEST_F(Frozen, IsASnapshotThatIsPackedOnce) {
  const Array source = full({16, 16, 3, 3}, 1);
  const Array frozen = freeze(source);
  add(source, source, into(source));
  EXPECT_EQ(run(frozen), 1);
  EXPECT_EQ(run(frozen), 1);
  EXPECT_EQ(stats().weight_packs, 1);
  EXPECT_EQ(stats().reorders, 0);
  EXPECT_EQ(frozen.layout(), "nchw");
}

TEST_F(Frozen, EachViewHasItsOwnForm) {
  const Array both = freeze(concat(std::array{weights(1), weights(2)}));
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(run(both.slice(0, {0, 16})), 1);
    EXPECT_EQ(run(both.slice(0, {16})), 2);
  }
  EXPECT_EQ(stats().weight_packs, 2);
}

TEST_F(Frozen, FormsGoWithTheirArrayAndAreNeverServedForItsSuccessor) {
  for (const float value : {1.0F, 2.0F, 3.0F}) EXPECT_EQ(run(weights(value)), value);
  EXPECT_EQ(packed_weights::usage().used, 0);
}

TEST_F(Frozen, TheLeastRecentlyUsedFormGoesFirst) {
  const Array a = weights(1);
  const Array b = weights(2);
  const Array c = weights(3);
  run(a);
  run(b);
  packed_weights::set_limit(packed_weights::usage().used);
  run(a);
  run(c);
  EXPECT_EQ(packed_weights::usage().used, packed_weights::usage().limit);
  context_.reset_stats();
  EXPECT_EQ(run(a), 1);
  EXPECT_EQ(stats().weight_packs, 0);
  EXPECT_EQ(run(b), 2);
  EXPECT_EQ(stats().weight_packs, 1);
}

TEST_F(Frozen, AFormOverTheLimitIsMadeOnEveryCall) {
  packed_weights::set_limit(100);
  EXPECT_EQ(run(weights(2)), 2);
  EXPECT_EQ(stats().reorders, 1);
  EXPECT_EQ(stats().weight_packs, 0);
}

TEST_F(Frozen, ThreadsShareAFormWhileItIsCleared) {
  const Array shared = weights(2);
  std::latch start(4);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const FreshContext own({.threads = 1, .deny = {"highway.conv"}});
      start.arrive_and_wait();
      for (int i = 0; i < 50; ++i) {
        EXPECT_EQ(run(shared), 2);
        if (i % 7 == 0) packed_weights::clear();
      }
    });
  }
}

TEST_F(Frozen, AWarmResNet50OnlyRunsKernels) {
  std::mt19937 random(0);
  const example::ResNet50 network(random);
  const Array image = example::random_array(random, {1, 3, 224, 224});
  network(image);
  context_.reset_stats();
  const Array logits = network(image);
  const Stats warm = stats();
  EXPECT_EQ(warm.kernel_runs, 56);
  EXPECT_LE(warm.reorders + warm.copy_back + warm.add_back, 2);
  EXPECT_EQ(warm.weight_packs, 0);
  EXPECT_EQ(warm.plan_builds, 0);
  EXPECT_EQ(warm.reference_fallbacks, 0);

  const FreshContext oracle({.only = {"reference"}});
  EXPECT_LT(example::relative_error(logits, network(image)), 1e-5);
}

}  // namespace
}  // namespace opweave::testing
