#include <latch>
#include <thread>

#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

constexpr Device kGpu{DeviceType::cuda};

/// Small integers, so that every kernel's sums are exact.
Array small_values(const Shape& shape) {
  Floats values = counting(shape.product());
  for (float& value : values) value = std::fmod(value, 3.0F) - 1;
  return Array::from_values(shape, values);
}

Array layers(const Array& x, const Array& filters, const Array& weights) {
  const Array y = relu(conv(x, filters, {}, {.padding = 1}));
  return linear(y.reshape({-1, 8}), weights, {});
}

TEST(Threads, ContextsOnTheirOwnStreamsGiveTheSerialResultsWhileCachesAreCleared) {
  constexpr int kThreads = 4;
  const Array filters = small_values({8, 8, 3, 3});
  const Array weights = small_values({5, 8});
  const Array frozen_filters = freeze(filters.to_layout("hwio").to(kGpu));
  const Array frozen_weights = freeze(weights.to(kGpu));
  std::latch ready(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int t = 0; t < kThreads; ++t) {
    threads.emplace_back([&, t] {
      const Array x = small_values({1, 8, 3, 3 + (t % 2)});
      const Floats expected = layers(x, filters, weights).to_vector();
      FreshContext context;
      context.set_stream(Stream::create(kGpu));
      ready.arrive_and_wait();
      for (int round = 0; round < 6; ++round) {
        const Array result = layers(x.to(kGpu), frozen_filters, frozen_weights);
        if (round == t) {
          plan_cache::clear();
          packed_weights::clear();
        }
        EXPECT_THAT(result.to_vector(), ::testing::Pointwise(::testing::FloatNear(1e-3), expected));
      }
    });
  }
}

TEST(Threads, AnArrayOutlivesTheThreadContextAndStreamThatMadeIt) {
  Array y;
  std::jthread([&] {
    FreshContext context;
    context.set_stream(Stream::create(kGpu));
    y = neg(iota({3}).to(kGpu));
    context.synchronize();
  }).join();
  EXPECT_TRUE(holds(y, {0, -1, -2}));
}

TEST(Streams, AnArrayIsNotFreedUnderAnotherStreamThatReadsIt) {
  FreshContext context;
  const Stream first = Stream::create(kGpu);
  const Stream second = Stream::create(kGpu);
  context.set_stream(first);
  Array x = neg(iota({3}).to(kGpu));
  second.wait(first);
  context.set_stream(second);
  const Array y = abs(x);
  x = {};
  first.synchronize();
  EXPECT_EQ(y.to_vector(), Floats({0, 1, 2}));
}

TEST(Streams, ScratchMemoryIsNotSharedBetweenStreams) {
  FreshContext context;
  const std::byte* const on_default = context.reserve_scratch(64, kGpu).data();
  EXPECT_EQ(context.reserve_scratch(64, kGpu).data(), on_default);
  const Array a = iota({2, 2}).to(kGpu);
  const Array b = full({2, 2}, 5).to(kGpu);
  copy(a.transpose(), {}, into(a));
  context.set_stream(Stream::create(kGpu));
  copy(b.transpose(), {}, into(b));
  EXPECT_EQ(b.to_vector(), Floats(4, 5));
  EXPECT_TRUE(holds(a, {0, 2, 1, 3}));
}

}  // namespace
}  // namespace opweave::testing
