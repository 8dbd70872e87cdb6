#include <thread>

#include "opweave/invoke.hpp"
#include "opweave/opweave.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {
namespace {

using ::testing::HasSubstr;

TEST(Context, ScopesNestAndKeepTheirOwnCounters) {
  const Array x = iota({2});
  const FreshContext outer;
  {
    const FreshContext inner;
    relu(x);
    EXPECT_EQ(stats().kernel_runs, 1);
  }
  EXPECT_EQ(&Context::current(), &outer);
  EXPECT_EQ(stats().kernel_runs, 0);
}

TEST(Context, ServesOneThreadAtATime) {
  Context context;
  const auto enter = [&] { const Context::Scope scope(context); };
  {
    const Context::Scope scope(context);
    std::jthread(
        [&] { EXPECT_TRUE(fails(enter, ErrorCode::invalid_argument, {"another thread"})); });
  }
  std::jthread([&] { EXPECT_NO_THROW(enter()); });
}

TEST(Context, ScratchMemoryIsReusedUntilTrimmed) {
  const Array a = iota({32, 32});
  int allocations = 0;
  FreshContext context({}, [&](std::int64_t bytes, Device device) {
    ++allocations;
    return Storage::allocate(bytes, device);
  });
  for (int i = 0; i < 3; ++i) copy(a.transpose(), {}, into(a));
  EXPECT_EQ(allocations, 1);
  EXPECT_EQ(context.scratch_size(), 32 * 32 * 4);
  context.trim();
  EXPECT_EQ(context.scratch_size(), 0);
}

TEST(Context, ACallOverTheScratchLimitFailsBeforeItWrites) {
  const Array a = iota({32, 32});
  const FreshContext context({.scratch_limit = 1000});
  EXPECT_TRUE(fails([&] { copy(a.transpose(), {}, into(a)); }, ErrorCode::out_of_memory,
                    {"4096", "scratch_limit of 1000"}));
  EXPECT_TRUE(holds(a, counting(1024)));
}

TEST(Strict, ForbidsEachHiddenCopyAndSaysWhy) {
  const Array a = iota({2, 2});
  const Array nchw = iota({1, 8, 3, 3});
  const Array nhwc = nchw.to_layout("nhwc");
  const Array weights = iota({8, 8, 3, 3});
  const Array frozen = freeze(weights);
  const Array wide = a.astype(DType::f64);
  const FreshContext context({.strict = true, .deny = {"highway.conv"}});
  EXPECT_TRUE(
      fails([&] { matmul(a, a, into(a)); }, ErrorCode::strict, {"copy_back", "overlaps a"}));
  EXPECT_TRUE(
      fails([&] { conv(nchw, frozen); }, ErrorCode::strict, {"reordering x", "nchw", "nhwc"}));
  EXPECT_TRUE(
      fails([&] { conv(nhwc, weights); }, ErrorCode::strict, {"reordering weights", "freeze"}));
  EXPECT_TRUE(fails([&] { conv(nhwc, frozen, {}, {.padding = 1}, add_to(nchw)); },
                    ErrorCode::strict, {"add_back", "writes"}));
  EXPECT_TRUE(fails([&] { mse_loss(wide, wide); }, ErrorCode::strict, {"reference", "f64"}));
  EXPECT_TRUE(fails([&] { nhwc.reshape({-1}); }, ErrorCode::strict, {"reshape"}));
  EXPECT_TRUE(holds(a, counting(4)));
  EXPECT_EQ(stats().kernel_runs, 0);

  EXPECT_NO_THROW(conv(nhwc, frozen));
  EXPECT_NO_THROW(relu(a, into(a)));
  EXPECT_NO_THROW(nchw.to_layout("nChw8c"));
}

TEST(Explain, TellsTheKernelAndTheConversionsWithoutRunning) {
  const Array x = iota({1, 4, 3, 3});
  const Array weights = freeze(iota({4, 4, 3, 3}));
  const FreshContext context({.only = {"onednn"}});
  const Explanation e = explain([&] { conv(x, weights, {}, {.padding = 1}, into(x)); });
  EXPECT_EQ(e.kernel, "onednn.conv/channels_last");
  ASSERT_EQ(e.conversions.size(), 2);
  EXPECT_FALSE(e.conversions[0].kept);
  EXPECT_TRUE(e.conversions[1].kept);
  EXPECT_EQ(e.flops, 2 * 36 * 36);
  EXPECT_THAT(to_string(e), HasSubstr("out: copy_back, because it is f32[1, 4, 3, 3] nchw"));
  EXPECT_EQ(stats().kernel_runs + stats().weight_packs, 0);
  EXPECT_TRUE(holds(x, counting(36)));
}

TEST(Explain, TellsWhyOtherKernelsDeclined) {
  const Array x = iota({1, 1, 2, 2}).astype(DType::f64);
  const Explanation e = explain([&] { max_pool(x); });
  EXPECT_EQ(e.kernel, "reference.max_pool");
  EXPECT_THAT(to_string(e), HasSubstr("not highway.max_pool: x is f64"));
}

TEST(Explain, WritesNothingUnderAContextOfTheBodysOwn) {
  const Array x = iota({2});
  explain([&] {
    const FreshContext inner;
    add(x, x, into(x));
  });
  EXPECT_TRUE(holds(x, {0, 1}));
}

TEST(Context, AListOfKernelsDoesNotStopConversions) {
  const FreshContext context({.only = {"highway.relu"}});
  EXPECT_EQ(relu(freeze(iota({2, 2})).transpose().reshape({4})).to_vector(), Floats({0, 2, 1, 3}));
}

TEST(Infer, NeedsNoMemory) {
  const std::array inputs = {Descriptor(DType::bf16, {1 << 20, 5}),
                             Descriptor(DType::bf16, {5, 1 << 20})};
  const OpDef& op = find_operator("matmul");
  EXPECT_EQ(infer(op, inputs, Options(op)).at(0)->shape, Shape({1 << 20, 1 << 20}));
}

TEST(Explain, NeedsACall) {
  EXPECT_TRUE(fails([] { explain([] {}); }, ErrorCode::invalid_argument));
  EXPECT_TRUE(holds(relu(iota({2})), {0, 1}));
}

}  // namespace
}  // namespace opweave::testing
