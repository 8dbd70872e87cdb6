#include "cuda/captured.hpp"
#include "opweave/opweave.hpp"
#include "support/arrays.hpp"
#include "support/cases.hpp"

namespace opweave::testing {
namespace {

constexpr Device kGpu{DeviceType::cuda};

class Capture : public ::testing::Test {
 protected:
  Capture() { context_.set_stream(stream_); }

  const Stream stream_ = Stream::create(kGpu);
  FreshContext context_{{.device = kGpu}};
};

TEST_F(Capture, AReplayOfEveryOperatorGivesWhatItsWarmCallGave) {
  for (const Case& c : all_cases()) {
    if (!c.aliasing) continue;
    SCOPED_TRACE(c.op->name + "/" + c.name);
    Instance instance = [&] {
      const FreshContext on_the_cpu;
      return c.instance(c.dtypes.front());
    }();
    instance = instance.on(kGpu);
    std::vector<Output> outputs;
    for (const Array& result : instance.results()) outputs.push_back(into(result));
    std::vector<Array> results(outputs.size());
    invoke(instance.call(outputs), results);
    std::vector<std::vector<double>> expected;
    for (const Array& result : results) {
      expected.push_back(result ? result.to_vector<double>() : std::vector<double>());
      if (result) copy(Array::zeros(result.descriptor(), kGpu), {}, into(result));
    }
    const Captured graph(stream_, [&] { invoke(instance.call(outputs), results); });
    graph.replay();
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!results[i]) continue;
      // Some vendor kernels add in an order that varies.
      double largest = 0;
      for (const double value : expected[i])
        largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
      EXPECT_THAT(
          results[i].to_vector<double>(),
          ::testing::Pointwise(::testing::NanSensitiveDoubleNear(1e-5 * largest), expected[i]));
    }
  }
}

TEST_F(Capture, NothingRunsUntilTheReplay) {
  const Array x = iota({3}).to(kGpu);
  add(x, x, into(x));
  const Captured graph(stream_, [&] { add(x, x, into(x)); });
  EXPECT_EQ(x.to_vector(), Floats({0, 2, 4}));
  graph.replay();
  graph.replay();
  EXPECT_EQ(x.to_vector(), Floats({0, 8, 16}));
}

TEST_F(Capture, TheGraphKeepsItsTemporariesIntermediatesAndPlans) {
  const Array x = iota({2, 2}).to(kGpu);
  const Array out = Array::empty(x.descriptor(), kGpu);
  const auto step = [&] {
    const Array y = add(x, x);
    copy(y.transpose(), {}, into(y));
    copy(y, {}, into(out));
  };
  step();
  const Captured graph(stream_, step);
  context_.trim();
  plan_cache::clear();
  device_pool::trim(kGpu);
  const Array bystanders[] = {full({2, 2}, 7).to(kGpu), full({2, 2}, 7).to(kGpu)};
  transfer(full({2, 2}, 1), x.slice(0, {0, 2}));
  graph.replay();
  EXPECT_EQ(out.to_vector(), Floats(4, 2));
  for (const Array& bystander : bystanders) EXPECT_EQ(bystander.to_vector(), Floats(4, 7));
}

TEST_F(Capture, TheGraphKeepsTheHostsSideOfACopyUntilItsEnd) {
  const Array x = Array::zeros({DType::f32, {3}}, kGpu);
  const auto released = std::make_shared<std::atomic<bool>>(false);
  const Array pinned = copy(iota({3}), {}, into(Array::pinned(x.descriptor())));
  {
    const Captured graph(stream_, [&] {
      transfer(Array::borrow(pinned.data(), x.descriptor(), {}, [released] { *released = true; }),
               x, {.blocking = false});
    });
    graph.replay();
    EXPECT_EQ(x.to_vector(), Floats({0, 1, 2}));
    EXPECT_FALSE(*released);
  }
  // A driver tells of a graph's end on a thread of its own, some time later.
  for (int i = 0; i < 1000000 && !*released; ++i) context_.synchronize();
  EXPECT_TRUE(*released);
}

TEST_F(Capture, AnArrayMayBeDroppedInTheMiddle) {
  const Array x = iota({3}).to(kGpu);
  Array other = neg(x, into(Array::empty(x.descriptor(), kGpu)));
  const Captured graph(stream_, [&] {
    other = {};
    neg(x, into(x));
  });
  graph.replay();
  EXPECT_EQ(x.to_vector(), Floats({0, -1, -2}));
}

TEST_F(Capture, WhatCannotBeCapturedIsAnErrorThatLeavesTheCaptureWhole) {
  const Array x = iota({3}).to(kGpu);
  neg(x, into(x));
  explain([&] { abs(x); });
  const Captured graph(stream_, [&] {
    EXPECT_TRUE(fails([&] { exp(x); }, ErrorCode::invalid_argument, {"once before the capture"}));
    EXPECT_TRUE(fails([&] { abs(x); }, ErrorCode::invalid_argument, {"once before the capture"}));
    EXPECT_TRUE(fails([&] { x.to_vector(); }, ErrorCode::invalid_argument, {"being captured"}));
    EXPECT_TRUE(fails([&] { context_.synchronize(); }, ErrorCode::invalid_argument));
    neg(x, into(x));
  });
  graph.replay();
  EXPECT_EQ(x.to_vector(), Floats({0, 1, 2}));
}

}  // namespace
}  // namespace opweave::testing
