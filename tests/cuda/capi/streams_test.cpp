// The emulation does a stream's work only when something waits for it, and new memory is NaN, so a
// missing wait gives wrong values.

#include "capi/handles.hpp"
#include "opweave/interop/dlpack.hpp"
#include "opweave/ops/dropout.hpp"

namespace opweave::testing {
namespace {

constexpr DLDevice kGpu{kDLCUDA, 0};
constexpr std::int64_t kLength = 4;

CStream new_stream() {
  CStream stream;
  ok(ow_stream_create(kGpu, stream.place()));
  return stream;
}

CContext context_on(const ow_stream* stream) {
  CContext context = new_context();
  ok(ow_context_set_stream(context, stream));
  return context;
}

CArray moved(const ow_array* array, DLDevice device, ow_context* context) {
  CArray copy;
  ok(ow_array_to_device(array, device, context, copy.place()));
  return copy;
}

/// {0, 2, 4, 6}, which the context's stream has yet to compute.
CArray pending_sum(ow_context* context) {
  const CArray x = moved(to_c(iota({kLength})), kGpu, context);
  const CCall add = call_of("add", {});
  for (const int input : {0, 1}) ok(ow_call_set_input(add, input, x));
  ok(ow_call_run(add, context));
  return result_of(add);
}

void* handle_of(const ow_stream* stream) {
  void* handle = nullptr;
  ok(ow_stream_describe(stream, nullptr, &handle, nullptr));
  return handle;
}

CEvent record(const ow_stream* stream) {
  CEvent event;
  ok(ow_stream_record(stream, event.place()));
  return event;
}

bool is_reached(const ow_event* event) {
  std::int32_t reached = -1;
  ok(ow_event_is_reached(event, &reached));
  return reached == 1;
}

TEST(CStreams, AContextUsesTheDefaultStreamUntilItIsGivenAnother) {
  const CContext context = new_context();
  const CStream own = new_stream();
  CStream current;
  ok(ow_context_stream(context, kGpu, current.place()));
  EXPECT_EQ(handle_of(current), nullptr);
  ok(ow_context_set_stream(context, own));
  ok(ow_context_stream(context, kGpu, current.place()));
  EXPECT_NE(handle_of(current), nullptr);
  EXPECT_EQ(handle_of(current), handle_of(own));
}

TEST(CStreams, ACallReturnsBeforeItsWorkIsDone) {
  const CStream stream = new_stream();
  const CContext context = context_on(stream);
  const CEvent start = record(stream);
  const CArray sum = pending_sum(context);
  const CEvent end = record(stream);
  EXPECT_FALSE(is_reached(end));
  ok(ow_context_synchronize(context));
  EXPECT_TRUE(is_reached(end));
  double seconds = 0;
  ok(ow_event_seconds_since(end, start, &seconds));
  EXPECT_GT(seconds, 0);
}

TEST(CStreams, AnEventOrdersTwoStreams) {
  const CStream first = new_stream();
  const CStream second = new_stream();
  const CArray sum = pending_sum(context_on(first));
  ok(ow_stream_wait(second, record(first)));
  EXPECT_EQ(values_of(moved(sum, kCpu, context_on(second))), (Floats{0, 2, 4, 6}));
}

TEST(CStreams, AnExportMakesItsConsumerWait) {
  const CContext producer = context_on(new_stream());
  const CStream consumer = new_stream();
  DLManagedTensorVersioned* tensor = nullptr;
  ok(ow_array_to_dlpack_for(pending_sum(producer), consumer, producer, &tensor));
  CArray taken;
  ok(ow_array_from_dlpack(tensor, taken.place()));
  EXPECT_EQ(values_of(moved(taken, kCpu, context_on(consumer))), (Floats{0, 2, 4, 6}));
}

TEST(CStreams, ATransferToPinnedMemoryNeedNotBlock) {
  const CStream stream = new_stream();
  const CContext context = context_on(stream);
  CArray staged;
  CArray pinned;
  ok(ow_array_empty("f32", 1, &kLength, "row_major", kGpu, context, staged.place()));
  ok(ow_array_pinned("f32", 1, &kLength, "row_major", pinned.place()));
  ok(ow_array_transfer(pending_sum(context), staged, 0, context));
  ok(ow_array_transfer(staged, pinned, OW_TRANSFER_NON_BLOCKING, context));
  EXPECT_FALSE(is_reached(record(stream)));
  ok(ow_stream_synchronize(stream));
  EXPECT_EQ(values_of(pinned), (Floats{0, 2, 4, 6}));
}

TEST(CStreams, ABorrowedStreamIsReleasedAfterItsLastArray) {
  const CStream owner = new_stream();
  int releases = 0;
  CStream borrowed;
  ok(ow_stream_borrow(
      handle_of(owner), kGpu, [](void* count) { ++*static_cast<int*>(count); }, &releases,
      borrowed.place()));
  CArray sum = pending_sum(context_on(borrowed));
  borrowed.reset();
  EXPECT_EQ(releases, 0);
  sum.reset();
  EXPECT_EQ(releases, 1);
}

TEST(CStreams, ABadIndexFailsTheWaitAfterItsCall) {
  const CStream stream = new_stream();
  const CContext context = context_on(stream);
  const CCall call = call_of("embedding", {});
  const Array indices = Array::from_values({1}, std::vector<std::int64_t>{9});
  ok(ow_call_set_input(call, 0, moved(to_c(iota({3, 2})), kGpu, context)));
  ok(ow_call_set_input(call, 1, moved(to_c(indices), kGpu, context)));
  ok(ow_call_run(call, context));
  EXPECT_EQ(ow_stream_synchronize(stream), OW_ERROR_INVALID_ARGUMENT);
  EXPECT_THAT(ow_error_message(), ::testing::HasSubstr("embedding: indices holds 9"));
  ok(ow_context_synchronize(context));
}

TEST(CStreams, AContextTakesItsSeedFromTheGpuUntilThatIsUnset) {
  const CContext context = new_context();
  const CCall call = call_of("dropout", {});
  ok(ow_call_set_input(call, 0, moved(to_c(full({64}, 1)), kGpu, context)));
  const auto has_mask_of = [&](std::int64_t seed) {
    ok(ow_call_run(call, context));
    return values_of(moved(result_of(call), {kDLCPU, 0}, context)) ==
           dropout(full({64}, 1), {.seed = seed}).to_vector();
  };
  const Array seed = Array::from_values({1}, std::vector<std::int64_t>{5});
  ok(ow_context_set_seed(context, moved(to_c(seed), kGpu, context)));
  EXPECT_TRUE(has_mask_of(5));
  ok(ow_context_set_seed(context, nullptr));
  EXPECT_TRUE(has_mask_of(0));
}

TEST(CStreams, ThePoolKeepsFreedMemoryUntilItIsTrimmed) {
  const DLDevice second_gpu{kDLCUDA, 1};
  const auto usage = [&] {
    std::pair<std::int64_t, std::int64_t> bytes;
    ok(ow_device_pool_usage(second_gpu, &bytes.first, &bytes.second));
    return bytes;
  };
  CArray array = moved(to_c(iota({1024})), second_gpu, nullptr);
  EXPECT_GE(usage().first, 4096);
  array.reset();
  ok(ow_context_synchronize(nullptr));
  EXPECT_EQ(usage().first, 0);
  EXPECT_GE(usage().second, 4096);
  ok(ow_device_pool_trim(second_gpu));
  EXPECT_EQ(usage().second, 0);
}

}  // namespace
}  // namespace opweave::testing
