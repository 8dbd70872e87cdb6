#include <cuda_runtime_api.h>

#include <thread>

#include "cuda/captured.hpp"
#include "cuda/emulation/machine.hpp"
#include "cuda/emulation/streams.hpp"
#include "kernels/cuda/threads/launch.hpp"
#include "opweave/extend/fields.hpp"
#include "opweave/extend/kernel.hpp"
#include "opweave/invoke.hpp"
#include "opweave/opweave.hpp"
#include "support/arrays.hpp"
#include "support/cases.hpp"
#include "support/graphs.hpp"

namespace opweave::testing {
namespace {

using emulation::machine;

constexpr Device kGpu{DeviceType::cuda};
constexpr Device kSecondGpu{DeviceType::cuda, 1};

TEST(EmulationDeathTest, TheHostCannotReadDeviceMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Array x = iota({2}).to(kGpu);
  EXPECT_DEATH(static_cast<void>(*reinterpret_cast<const volatile float*>(x.data())), "");
}

TEST(Emulation, WorkIsDoneOnlyWhenSomethingWaitsForIt) {
  const Array y = relu(iota({2}).to(kGpu));
  const Event event = current_stream(kGpu).record();
  EXPECT_FALSE(event.is_reached());
  current_stream(kGpu).synchronize();
  EXPECT_TRUE(event.is_reached());
}

TEST(Services, AWarmCallNeitherAllocatesNorWaits) {
  for (const Case& c : all_cases()) {
    if (!c.aliasing) continue;
    const Instance instance = c.instance(c.dtypes.front()).on(kGpu);
    const FreshContext context({.device = kGpu});
    std::vector<Output> outputs;
    for (const Array& result : instance.results()) outputs.push_back(into(result));
    std::vector<Array> results(outputs.size());
    invoke(instance.call(outputs), results);
    const std::int64_t allocations = machine().allocations;
    const std::int64_t waits = machine().waits;
    invoke(instance.call(outputs), results);
    EXPECT_EQ(machine().allocations, allocations) << c.op->name;
    EXPECT_EQ(machine().waits, waits) << c.op->name;
    EXPECT_EQ(stats().reference_fallbacks, 0) << c.op->name;
  }
}

TEST(Services, EachDeviceHasItsOwnPlanAndTheThreadKeepsItsDevice) {
  const Array values = iota({3});
  plan_cache::clear();
  const FreshContext context;
  const Array x = neg(values.to(kGpu));
  const Array y = neg(x.to(kSecondGpu));
  EXPECT_EQ(stats().plan_builds, 2);
  EXPECT_EQ(y.device(), kSecondGpu);
  EXPECT_EQ(emulation::current_device(), 0);
  EXPECT_TRUE(holds(y, {0, 1, 2}));
  EXPECT_TRUE(fails([&] { add(x, y); }, ErrorCode::device, {"cuda:1", "cuda:0"}));
}

TEST(Services, ANewThreadHasADriverContextWhenItPlans) {
  const Array x = iota({3, 5}).to(kGpu);
  std::jthread([&] {
    EXPECT_FALSE(emulation::has_driver_context());
    EXPECT_THAT(explain([&] { matmul(x, x.transpose()); }).kernel,
                ::testing::StartsWith("cublaslt"));
    EXPECT_TRUE(emulation::has_driver_context());
  }).join();
}

TEST(Services, ACopyBetweenDevicesReadsBeforeLaterWorkOverwrites) {
  const Array x = iota({3}).to(kGpu);
  const Array y = x.to(kSecondGpu);
  neg(x, into(x));
  current_stream(kGpu).synchronize();
  EXPECT_TRUE(holds(y, {0, 1, 2}));
}

TEST(Services, WhatAGraphKeptIsFreedAfterIt) {
  FreshContext context;
  context.set_stream(Stream::create(kGpu));
  const Array x = iota({64}).to(kGpu);
  relu(x);
  device_pool::trim(kGpu);
  const std::int64_t before = device_pool::usage(kGpu).used;
  {
    const Captured graph(context.stream(kGpu), [&] {
      relu(x);
      EXPECT_TRUE(
          fails([&] { x.to(kSecondGpu); }, ErrorCode::invalid_argument, {"being captured"}));
    });
    device_pool::trim(kGpu);
    EXPECT_GT(device_pool::usage(kGpu).used, before);
  }
  device_pool::trim(kGpu);
  EXPECT_EQ(device_pool::usage(kGpu).used, before);
}

TEST(Services, AFullDeviceIsAnErrorOnlyOnceFreedMemoryHasComeBack) {
  device_pool::trim(kGpu);
  device_pool::trim(kSecondGpu);
  const std::int64_t in_use = device_pool::usage(kGpu).used + device_pool::usage(kSecondGpu).used;
  const std::int64_t usual = std::exchange(machine().memory, in_use + 6000);
  const auto take = [] { return Array::zeros({DType::f32, {1000}}, kGpu); };
  take();
  const Array kept = take();
  EXPECT_TRUE(fails(take, ErrorCode::out_of_memory, {"4000 bytes on cuda:0"}));
  machine().memory = usual;
}

TEST(Services, ABorrowedStreamIsReleasedAfterItsLastArray) {
  cudaStream_t handle = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking), cudaSuccess);
  bool released = false;
  Array y;
  {
    FreshContext context;
    context.set_stream(Stream::borrow(handle, kGpu, [&] {
      released = true;
      cudaStreamDestroy(handle);
    }));
    y = relu(iota({3}).to(kGpu));
    EXPECT_FALSE(handle->pending.empty());
  }
  EXPECT_FALSE(released);
  y = {};
  EXPECT_TRUE(released);
}

/// Its kernels write zeros, and take the device this long.
const OpDef* timed_operator(std::initializer_list<double> seconds) {
  const OpDef* const op = &register_operator(
      {.name = "timed_zeros",
       .summary = "",
       .inputs = {{"x"}},
       .outputs = {{"out"}},
       .options = no_options(),
       .infer = [](const Problem& p) -> Specs { return {Spec{DType::f32, p.input(0).shape()}}; }});
  for (const double cost : seconds) {
    const auto plan = [cost](const Problem& problem, const std::string&) {
      Plan result(problem);
      result.run = [cost,
                    bytes = result.outputs[0].descriptor.extent().size()](const Arguments& a) {
        auto* const stream = static_cast<cudaStream_t>(a.queue->stream.handle());
        cudaMemsetAsync(a.outputs[0], 0, bytes, stream);
        emulation::enqueue(stream, [cost] { machine().seconds += cost; });
      };
      return result;
    };
    register_kernel(
        {.name = text("takes.", cost), .op = op->name, .plan = plan, .device = DeviceType::cuda});
  }
  return op;
}

TEST(Services, TuningGoesByTheDevicesClock) {
  const OpDef* const op = timed_operator({3, 1, 2});
  const Array x = iota({4}).to(kGpu);
  const FreshContext context({.tune = true, .tune_budget = 1e9});
  const Output out;
  const NoOptions options;
  const Explanation tuned = explain({*op, {&x, 1}, options, {&out, 1}});
  EXPECT_EQ(tuned.kernel, "takes.1");
  ASSERT_EQ(tuned.timings.size(), 3);
  EXPECT_NEAR(tuned.timings.back().seconds, 3, 1e-3);
}

TEST(Services, VerifyModeCatchesAWrongKernelOnTheDevice) {
  register_kernel({.name = "wrong.sign",
                   .op = "sign",
                   .plan =
                       [](const Problem& problem, const std::string&) {
                         Plan plan(problem);
                         plan.run = [](const Arguments& a) { cudaMemsetAsync(a.outputs[0], 0, 8); };
                         return plan;
                       },
                   .device = DeviceType::cuda});
  const Array x = iota({2}).to(kGpu);
  const FreshContext context({.verify = true});
  EXPECT_NO_THROW(exp(x, add_to(x)));
  EXPECT_TRUE(fails([&] { sign(x); }, ErrorCode::mismatch, {"wrong.sign"}));
}

TEST(Services, AnEnginesGraphsGoWithTheirProgramsAndWeights) {
  Engine engine(
      graph_of([](const Array& x, const NamedArrays& a) { return mul(sin(x), a.at("w")); },
               {{"w", iota({1})}}),
      {.device = kGpu}, {.max_programs = 1, .cuda_graph = true});
  const auto used_after = [&](int size) {
    engine.refit({{"w", iota({1})}});
    const Array x = iota({9}).to(kGpu).slice(0, {0, size});
    Array out = full({9}, 0).to(kGpu).slice(0, {0, size});
    for (int i = 0; i < 3; ++i) engine.run({&x, 1}, {&out, 1});
    device_pool::trim(kGpu);
    return device_pool::usage(kGpu).used;
  };
  const std::int64_t first = used_after(9);
  for (const int size : {8, 7, 9}) EXPECT_EQ(used_after(size), first);
}

TEST(ServicesDeathTest, NoStaticDestructorCallsTheDriver) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [] {
    static Context context;
    context.set_stream(Stream::create(kGpu));
    const Context::Scope scope(context);
    static const Array x = freeze(iota({2, 8, 4, 4}).to(kGpu));
    static const Array y = conv(x, x);
    static const Array z = matmul(x, x);
    static const Array pinned = Array::pinned(x.descriptor());
    static const Event event = context.stream(kGpu).record();
    // Registered last, so it runs before any of their destructors.
    std::atexit([] { machine().driver_is_gone = true; });
    std::exit(0);
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(0), "");
}

TEST(Divisor, IsExactOnBothSidesOfThirtyOneBits) {
  constexpr std::int64_t kLimit = std::int64_t{1} << 31;
  const std::int64_t values[] = {
      1,     2,          3,          7,      49,         641,        65535,
      65537, kLimit / 2, kLimit - 1, kLimit, kLimit + 1, 3 * kLimit, kLimit * kLimit};
  for (const std::int64_t divisor : values) {
    for (const std::int64_t near : values) {
      for (const std::int64_t index : {near - 1, near, near + 1}) {
        std::int64_t quotient = index;
        EXPECT_EQ(kernels::cuda::Divisor(divisor).split(quotient), index % divisor);
        EXPECT_EQ(quotient, index / divisor);
      }
    }
  }
}

}  // namespace
}  // namespace opweave::testing
