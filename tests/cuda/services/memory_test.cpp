// Where device memory and pinned memory come from, and when they go back.

#include "cuda/emulation/memory.hpp"

#include <cuda_runtime_api.h>

#include <thread>

#include "cuda/captured.hpp"
#include "cuda/emulation/machine.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

using emulation::machine;

constexpr Device kGpu{DeviceType::cuda};
constexpr Device kSecondGpu{DeviceType::cuda, 1};

/// A framework's allocator for the default stream. It takes device memory from one block, and fills
/// what it gets back with NaN in that stream's order.
class Arena {
 public:
  Allocator allocator() const {
    return [block = block_, used = used_](std::int64_t bytes, Device device) {
      if (device != kGpu) return Storage::allocate(bytes);
      std::byte* const data =
          block.data() + std::exchange(*used, *used + ((bytes + 255) / 256 * 256));
      return Storage::borrow(data, bytes, device,
                             [block, data, bytes] { cudaMemsetAsync(data, 0xFF, bytes); });
    };
  }

 private:
  Storage block_ = Storage::allocate(std::int64_t{512} << 20, kGpu);
  std::shared_ptr<std::int64_t> used_ = std::make_shared<std::int64_t>();
};

Graph layer(const Array& weights) {
  return graph_of(
      [](const Array& x, const NamedArrays& a) {
        return softmax(dropout(softmax(linear(x, a.at("w"))), {.seed = 1}));
      },
      {{"w", weights}});
}

Array expected_of(const Array& x, const Array& weights) {
  return layer(weights).body({{"x", x}, {"w", weights}})[0];
}

TEST(Memory, AllThatAnEngineAllocatesOnTheGpuComesFromTheContextsAllocator) {
  machine().dry = true;
  {
    const Arena arena;
    Context context({}, arena.allocator());
    const Context::Scope scope(context);
    const std::int64_t allocations = machine().allocations;
    Engine engine(layer(noise({8, 8}, 2)), {.tune = true, .device = kGpu}, {.cuda_graph = true});
    for (int i = 0; i < 3; ++i) engine.run({{"x", noise({2, 8}, 0).to(kGpu)}}, {i});
    engine.refit({{"w", noise({8, 8}, 3)}});
    const Array x = noise({1, 8, 4, 4}, 0).to(kGpu);
    conv(x, freeze(x.to_layout("hwio")));
    EXPECT_EQ(machine().allocations, allocations);
    context.synchronize();
  }
  device_pool::trim(kGpu);
  machine().dry = false;
}

TEST(Memory, TheAllocatorGetsAnEnginesMemoryBackAfterTheWorkOfEveryStream) {
  const Arena arena;
  const Array x = noise({2, 8}, 0).to(kGpu);
  Array out = full({2, 8}, 0).to(kGpu);
  Context context({}, arena.allocator());
  const Context::Scope scope(context);
  {
    Engine engine(layer(noise({8, 8}, 4)), {.device = kGpu});
    engine.run({{"x", x}});
    context.set_stream(Stream::create(kGpu));
    engine.run({&x, 1}, {&out, 1});
  }
  Stream::default_of(kGpu).synchronize();
  EXPECT_TRUE(is_close(out, expected_of(noise({2, 8}, 0), noise({8, 8}, 4))));
}

TEST(Memory, AnEngineKeepsAWeightOnTheGpuAlone) {
  const Array weights = noise({128, 128}, 5);
  const auto is_freed = std::make_shared<bool>(false);
  std::optional<Engine> engine;
  {
    Context context({}, [is_freed](std::int64_t bytes, Device device) {
      const Storage block = Storage::allocate(bytes, device);
      return Storage::borrow(block.data(), bytes, device, [block, is_freed] { *is_freed = true; });
    });
    const Context::Scope scope(context);
    const Array frozen = freeze(weights);
    const FreshContext plain;
    engine.emplace(layer(frozen), Policy{.device = kGpu});
  }
  EXPECT_FALSE(*is_freed);
  const Array x = noise({2, 128}, 0);
  EXPECT_TRUE(is_close(engine->run({{"x", x.to(kGpu)}})[0], expected_of(x, weights)));
  EXPECT_TRUE(*is_freed);
  EXPECT_EQ(engine->weight("w").device(), Device{});
  EXPECT_EQ(engine->weight("w").to_vector(), weights.to_vector());

  // An engine on the CPU must not depend on the GPU's copy.
  const std::int64_t enqueued = machine().enqueued;
  EXPECT_TRUE(is_close(Engine(layer(weights)).run({{"x", x}})[0], expected_of(x, weights)));
  EXPECT_EQ(machine().enqueued, enqueued);
}

TEST(Memory, ThePoolKeepsSomeFreedMemoryAndYieldsTheRest) {
  device_pool::trim(kGpu);
  machine().dry = true;
  const auto spare_after = [](std::int64_t bytes) {
    Storage::allocate(bytes, kGpu);
    current_stream(kGpu).synchronize();
    return device_pool::usage(kGpu).reserved - device_pool::usage(kGpu).used;
  };
  const std::int64_t eighth = machine().memory / 8;
  EXPECT_EQ(spare_after(eighth), eighth);
  EXPECT_LT(spare_after(6 * eighth), 3 * eighth);
  machine().dry = false;
}

TEST(Memory, GpusThatExchangeArraysReachEachOthersPools) {
  const Array x = iota({3}).to(kGpu);
  const Array y = x.to(kSecondGpu);
  EXPECT_TRUE(emulation::is_mapped_for(x.data(), 1));
  EXPECT_TRUE(emulation::is_mapped_for(y.data(), 0));
}

TEST(Memory, PinnedMemoryIsUsedAgainOnlyAfterItsCopies) {
  const Array x = full({300}, 0).to(kGpu);
  const auto send = [&](float value) {
    const Array pinned = copy(full({300}, value), {}, into(Array::pinned(x.descriptor())));
    transfer(pinned, x, {.blocking = false});
    return pinned.data();
  };
  device_pool::trim(kGpu);
  const std::byte* const first = send(1);
  const Array other = copy(full({300}, 2), {}, into(Array::pinned(x.descriptor())));
  EXPECT_TRUE(holds(x, Floats(300, 1)));
  EXPECT_EQ(send(3), first);
}

TEST(Memory, AContextAndPinnedMemoryMayEndDuringAnotherThreadsCapture) {
  FreshContext context;
  context.set_stream(Stream::create(kGpu));
  const Array x = iota({3}).to(kGpu);
  neg(x, into(x));
  const Captured graph(context.stream(kGpu), [&] {
    std::jthread([] {
      FreshContext other;
      other.set_stream(Stream::create(kGpu));
      const Array table = iota({3, 2}).to(kGpu);
      const Array picked = embedding(table, Array::zeros({DType::i64, {1}}, kGpu));
      transfer(picked, Array::pinned(picked.descriptor()));
    }).join();
    neg(x, into(x));
  });
  graph.replay();
  EXPECT_TRUE(holds(x, {0, 1, 2}));
}

}  // namespace
}  // namespace opweave::testing
