// What holds without a GPU. tests/cuda/capi has the rest.

#include "handles.hpp"

namespace opweave::testing {
namespace {

TEST(CStreams, TheCpusStreamHasDoneItsWork) {
  CStream stream;
  CEvent event;
  std::int32_t reached = 0;
  ok(ow_context_stream(nullptr, kCpu, stream.place()));
  ok(ow_stream_record(stream, event.place()));
  ok(ow_event_is_reached(event, &reached));
  EXPECT_EQ(reached, 1);
  ok(ow_context_synchronize(nullptr));
}

TEST(CStreams, ATransferOnTheCpuIsACopy) {
  const Array to = full({3}, 0);
  ok(ow_array_transfer(to_c(iota({3})), to_c(to), 0, nullptr));
  EXPECT_TRUE(holds(to, counting(3)));
  EXPECT_TRUE(is_invalid(ow_array_transfer(to_c(to), to_c(to), 2, nullptr), "the flags are 2"));
}

TEST(CStreams, AGpuThatIsNotThereIsAnErrorThatReleasesNothing) {
  const DLDevice absent{kDLCUDA, 999};
  CStream stream;
  EXPECT_TRUE(gives(ow_stream_create(absent, stream.place()), OW_ERROR_DEVICE, "cuda:999"));
  const auto release = [](void*) { ADD_FAILURE(); };
  EXPECT_TRUE(gives(ow_stream_borrow(nullptr, absent, release, nullptr, stream.place()),
                    OW_ERROR_DEVICE, "cuda:999"));
  EXPECT_EQ(stream, nullptr);
}

TEST(CStreams, NullHandlesAreErrors) {
  CEvent event;
  double seconds = 0;
  DLManagedTensorVersioned* tensor = nullptr;
  for (const ow_status status :
       {ow_stream_describe(nullptr, nullptr, nullptr, nullptr), ow_stream_synchronize(nullptr),
        ow_stream_record(nullptr, event.place()), ow_stream_wait(nullptr, nullptr),
        ow_event_synchronize(nullptr), ow_event_seconds_since(nullptr, nullptr, &seconds),
        ow_context_set_stream(nullptr, nullptr), ow_array_transfer(nullptr, nullptr, 0, nullptr),
        ow_array_to_dlpack_for(to_c(iota({1})), nullptr, nullptr, &tensor)}) {
    EXPECT_EQ(status, OW_ERROR_INVALID_ARGUMENT);
  }
}

}  // namespace
}  // namespace opweave::testing
