// Dropout's masks in CUDA graphs: an engine's own, and those that the application captures.

#include <set>
#include <thread>

#include "cuda/captured.hpp"
#include "opweave/seed.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

constexpr Device kGpu{DeviceType::cuda};
const Shape kShape = {1, 2, 8, 8};

Array ones() { return full(kShape, 1); }
Array seed_of(std::int64_t value) { return Array::from_values({1}, std::vector{value}); }

/// The mask that the CPU draws.
Floats mask_of(std::int64_t seed) { return dropout(ones(), {.seed = seed}).to_vector(); }

Graph dropping() {
  return graph_of([](const Array& x, const NamedArrays&) { return dropout(abs(x), {.seed = 7}); });
}

class Seeds : public ::testing::Test {
 protected:
  Seeds() { context_.set_stream(stream_); }

  Array empty() const { return Array::empty(x_.descriptor(), kGpu); }

  const Stream stream_ = Stream::create(kGpu);
  FreshContext context_;
  const Array x_ = ones().to(kGpu);
  const Array y_ = empty();
  const Array grad_ = empty();
};

TEST_F(Seeds, EachReplayDrawsANewMaskThatTheWholeGraphShares) {
  const Array again = empty();
  const auto step = [&] {
    dropout(x_, {.seed = 101}, into(y_));
    dropout(x_, {.seed = 101}, into(again));
    dropout_backward(x_, {.seed = 101}, into(grad_));
  };
  step();
  const Captured graph(stream_, step);
  std::set<Floats> masks;
  for (int i = 0; i < 4; ++i) {
    graph.replay();
    masks.insert(y_.to_vector());
    EXPECT_EQ(y_.to_vector() == mask_of(101), i == 0);
    EXPECT_EQ(again.to_vector(), y_.to_vector());
    EXPECT_EQ(grad_.to_vector(), y_.to_vector());
  }
  EXPECT_EQ(masks.size(), 4);
}

TEST_F(Seeds, EachGraphStartsFromTheUsualMask) {
  const auto step = [&] { dropout(x_, {.seed = 106}, into(y_)); };
  step();
  const Captured first(stream_, step);
  const Captured second(stream_, step);
  for (int i = 0; i < 2; ++i) first.replay();
  second.replay();
  EXPECT_EQ(y_.to_vector(), mask_of(106));
}

TEST_F(Seeds, ABackwardCallGetsTheLatestForwardMaskInAnyGraphOrThread) {
  const auto forward = [&] { dropout(x_, {.seed = 102}, into(y_)); };
  const auto backward = [&] { dropout_backward(x_, {.seed = 102}, into(grad_)); };
  std::optional<Captured> backward_graph;
  std::jthread([&] {
    Context::current().set_stream(stream_);
    backward();
    backward_graph.emplace(stream_, backward);
  }).join();
  forward();
  const Captured forward_graph(stream_, forward);
  for (int i = 0; i < 3; ++i) {
    forward_graph.replay();
    backward_graph.value().replay();
    EXPECT_EQ(grad_.to_vector(), y_.to_vector());
    forward_graph.replay();
    backward();
    EXPECT_EQ(grad_.to_vector(), y_.to_vector());
    EXPECT_NE(y_.to_vector(), mask_of(102));
  }
  forward();
  backward_graph.value().replay();
  EXPECT_EQ(y_.to_vector(), mask_of(102));
  EXPECT_EQ(grad_.to_vector(), mask_of(102));
}

TEST_F(Seeds, AttentionsGradientSeesTheMaskOfItsReplay) {
  // With equal scores and the identity as values, the result is the dropped weights, and the
  // gradient of the values is their transpose.
  Floats identity(kShape.product());
  for (std::size_t i = 0; i < identity.size(); ++i) identity[i] = i % 8 == i / 8 % 8 ? 1 : 0;
  const Array eye = Array::from_values(kShape, identity).to(kGpu);
  const AttentionOptions options{.dropout = 0.5, .seed = 103};
  const Array sums = Array::empty({DType::f32, {1, 2, 8}}, kGpu);
  const auto forward = [&] { attention_saving(x_, x_, eye, {}, options, {into(y_), into(sums)}); };
  const auto backward = [&] {
    attention_backward(eye, x_, x_, eye, y_, sums, {}, options,
                       {skip(), skip(), into(grad_), skip()});
  };
  forward();
  backward();
  const Captured forward_graph(stream_, forward);
  const Captured backward_graph(stream_, backward);
  std::set<Floats> results;
  for (int i = 0; i < 3; ++i) {
    forward_graph.replay();
    backward_graph.replay();
    results.insert(y_.to_vector());
    EXPECT_TRUE(is_close(grad_.permute({0, 1, 3, 2}), y_.to(Device{})));
  }
  EXPECT_EQ(results.size(), 3);
}

TEST_F(Seeds, AScopesSeedIsReadInEachReplay) {
  const Array seed = seed_of(5).to(kGpu);
  const auto step = [&] {
    const SeedScope scope(seed);
    dropout(x_, {.seed = 104}, into(y_));
  };
  step();
  EXPECT_EQ(y_.to_vector(), mask_of(109));
  const Captured graph(stream_, step);
  for (const std::int64_t value : {1, 1, -200}) {
    transfer(seed_of(value), seed);
    graph.replay();
    EXPECT_EQ(y_.to_vector(), mask_of(104 + value));
  }
  EXPECT_EQ(dropout(x_, {.seed = 104}).to_vector(), mask_of(104));
}

TEST_F(Seeds, VerifyModeAndTuningFollowAScope) {
  context_.synchronize();
  const FreshContext checking({.tune = true, .verify = true});
  const SeedScope scope(seed_of(5).to(kGpu));
  EXPECT_EQ(dropout(x_, {.seed = 105}).to_vector(), mask_of(110));
}

TEST_F(Seeds, AScopeTakesOneIntegerOnAGpu) {
  const auto enter = [](const Array& seed) { return [=] { const SeedScope scope(seed); }; };
  EXPECT_TRUE(fails(enter(seed_of(1)), ErrorCode::device, {"expected a GPU"}));
  EXPECT_TRUE(fails(enter(x_), ErrorCode::dtype, {"expected i64"}));
  EXPECT_TRUE(fails(enter(x_.astype(DType::i64)), ErrorCode::shape, {"one element"}));
}

TEST_F(Seeds, AnEnginesGraphFollowsTheRunsSeedAndAScope) {
  Engine engine(dropping(), {.device = kGpu}, {.cuda_graph = true});
  Array y = y_;
  const auto run = [&](std::int64_t seed) {
    engine.run({&x_, 1}, {&y, 1}, {seed});
    return y.to_vector();
  };
  for (const std::int64_t seed : {3, 4, 0, 0, 4}) EXPECT_EQ(run(seed), mask_of(7 + seed));
  {
    const SeedScope scope(seed_of(100).to(kGpu));
    EXPECT_EQ(run(4), mask_of(111));
  }
  EXPECT_EQ(run(4), mask_of(11));
}

TEST_F(Seeds, ACapturedEngineDrawsNewMasksThatAnotherEnginesGraphSees) {
  Engine forward(dropping(), {.device = kGpu}, {.cuda_graph = true});
  Engine backward(
      graph_of([](const Array& x, const NamedArrays&) { return dropout_backward(x, {.seed = 7}); }),
      {.device = kGpu}, {.cuda_graph = true});
  const auto run = [&](Engine& engine, Array out) { engine.run({&x_, 1}, {&out, 1}, {1000}); };
  run(forward, y_);
  for (int i = 0; i < 2; ++i) run(backward, grad_);
  const Captured graph(stream_, [&] { run(forward, y_); });
  std::set<Floats> masks;
  for (int i = 0; i < 3; ++i) {
    graph.replay();
    run(backward, grad_);
    masks.insert(y_.to_vector());
    EXPECT_EQ(grad_.to_vector(), y_.to_vector());
  }
  EXPECT_EQ(masks.size(), 3);
}

}  // namespace
}  // namespace opweave::testing
