#include "opweave/interop/dlpack.hpp"
#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

constexpr Device kGpu{DeviceType::cuda};

TEST(Transfer, KeepsADenseLayoutAndItsValues) {
  for (const char* layout : {"nchw", "nhwc", "nChw8c"}) {
    const Array x = iota({2, 3, 4, 5}, layout).to(kGpu);
    EXPECT_EQ(x.device(), kGpu);
    EXPECT_EQ(x.layout(), layout);
    EXPECT_TRUE(holds(x, counting(120)));
  }
}

TEST(Transfer, WritesNothingIntoTheGapsOfAViewOnEitherSide) {
  const Array on_gpu = full({6}, 9).to(kGpu);
  const Array on_cpu = full({6}, 7);
  const FreshContext context;
  transfer(iota({3}).slice(0, {.step = -1}), on_gpu.slice(0, {.step = 2}));
  EXPECT_EQ(stats().reorders, 2);
  EXPECT_TRUE(holds(on_gpu, {2, 9, 1, 9, 0, 9}));
  transfer(on_gpu.slice(0, {0, 3}), on_cpu.slice(0, {.start = 1, .step = 2}));
  EXPECT_TRUE(holds(on_cpu, {7, 2, 7, 9, 7, 1}));
}

TEST(Transfer, RejectsWhatDoesNotFit) {
  const Array x = iota({2, 3}).to(kGpu);
  EXPECT_TRUE(fails([&] { transfer(iota({3, 2}), x); }, ErrorCode::shape, {"[2, 3]", "[3, 2]"}));
  EXPECT_TRUE(fails([&] { transfer(iota({2, 3}).astype(DType::f16), x); }, ErrorCode::dtype));
  EXPECT_TRUE(fails([&] { transfer(iota({2, 3}), freeze(x)); }, ErrorCode::read_only));
  const Array columns = iota({2, 3}, "ba");
  const FreshContext context({.strict = true});
  EXPECT_TRUE(fails([&] { transfer(columns, x); }, ErrorCode::strict, {"reorder"}));
  EXPECT_TRUE(holds(x, counting(6)));
}

TEST(Transfer, PinnedMemoryTravelsInTheStreamsOrder) {
  FreshContext context;
  context.set_stream(Stream::create(kGpu));
  const Array pinned = Array::pinned({DType::f32, {3}});
  const Array x = Array::empty(pinned.descriptor(), kGpu);
  copy(iota({3}), {}, into(pinned));
  transfer(pinned, x, {.blocking = false});
  transfer(add(x, x), pinned, {.blocking = false});
  const Event done = context.stream(kGpu).record();
  done.synchronize();
  EXPECT_TRUE(done.is_reached());
  EXPECT_TRUE(holds(pinned, {0, 2, 4}));
}

TEST(Transfer, EmptyArraysAndNewPaddingAreRight) {
  EXPECT_EQ(relu(iota({0, 3}).to(kGpu)).to(Device{}).shape(), Shape({0, 3}));
  const Array padded = Array::empty({DType::f32, {1, 3, 1, 1}, "nChw8c"}, kGpu);
  EXPECT_TRUE(holds(Array(padded.storage(), {DType::f32, {5}}, 12), Floats(5, 0)));
  EXPECT_TRUE(holds(Array::zeros({DType::f16, {3}}, kGpu), {0, 0, 0}));
}

TEST(Transfer, ADLPackConsumersStreamWaitsForTheArray) {
  FreshContext consumer;
  consumer.set_stream(Stream::create(kGpu));
  DLManagedTensorVersioned* tensor = nullptr;
  {
    FreshContext producer;
    producer.set_stream(Stream::create(kGpu));
    tensor = to_dlpack(neg(iota({3}).to(kGpu)), consumer.stream(kGpu));
  }
  EXPECT_EQ(tensor->dl_tensor.device.device_type, kDLCUDA);
  EXPECT_EQ(abs(from_dlpack(tensor)).to_vector(), Floats({0, 1, 2}));
}

TEST(Devices, MixedOrMissingOnesAreErrors) {
  const Array x = iota({2}).to(kGpu);
  EXPECT_TRUE(fails([&] { add(x, iota({2})); }, ErrorCode::device, {"b is on cpu"}));
  EXPECT_TRUE(fails([&] { x.to({DeviceType::cuda, 99}); }, ErrorCode::device, {"cuda:99"}));
}

TEST(Devices, TheCallersAllocatorSuppliesResultsAndScratchMemory) {
  const Array x = iota({2, 2}).to(kGpu);
  std::vector<Device> asked;
  const FreshContext context({}, [&](std::int64_t bytes, Device device) {
    asked.push_back(device);
    return Storage::allocate(bytes, device);
  });
  const Array y = relu(x);
  copy(y.transpose(), {}, into(y));
  EXPECT_THAT(asked, ::testing::ElementsAre(kGpu, kGpu));
  EXPECT_TRUE(holds(y, {0, 2, 1, 3}));
}

}  // namespace
}  // namespace opweave::testing
