#include <memory>

#include "boundary.hpp"
#include "handles.hpp"
#include "opweave/caches.hpp"
#include "opweave/interop/dlpack.hpp"

using namespace opweave;
using namespace opweave::capi;

struct ow_event {
  Event event;
};

namespace {

const Stream& stream_of(const ow_stream* handle) { return required(handle, "stream").stream; }
const Event& event_of(const ow_event* handle) { return required(handle, "event").event; }

}  // namespace

ow_status ow_stream_create(DLDevice device, ow_stream** stream) {
  return create(__func__, stream, [&] { return new ow_stream{Stream::create(device_of(device))}; });
}

ow_status ow_stream_borrow(void* cuda_stream, DLDevice device, ow_stream_release_fn release,
                           void* user, ow_stream** stream) {
  return create(__func__, stream, [&] {
    // Allocate the handle first, because nothing may fail once the stream owns `release`.
    auto handle = std::make_unique<ow_stream>();
    std::function<void()> give_back;
    if (release != nullptr) give_back = [=] { release(user); };
    handle->stream = Stream::borrow(cuda_stream, device_of(device), std::move(give_back));
    return handle.release();
  });
}

void ow_stream_free(ow_stream* stream) { delete stream; }

ow_status ow_stream_describe(const ow_stream* stream, DLDevice* device, void** cuda_stream,
                             int32_t* capturing) {
  return guard(__func__, [&] {
    const Stream& given = stream_of(stream);
    if (capturing != nullptr) *capturing = given.is_capturing() ? 1 : 0;
    offer(device, to_dlpack(given.device()));
    offer(cuda_stream, given.handle());
  });
}

ow_status ow_stream_synchronize(const ow_stream* stream) {
  return guard(__func__, [&] { stream_of(stream).synchronize(); });
}

ow_status ow_stream_record(const ow_stream* stream, ow_event** event) {
  return create(__func__, event, [&] { return new ow_event{stream_of(stream).record()}; });
}

ow_status ow_stream_wait(const ow_stream* stream, const ow_event* event) {
  return guard(__func__, [&] { stream_of(stream).wait(event_of(event)); });
}

void ow_event_free(ow_event* event) { delete event; }

ow_status ow_event_is_reached(const ow_event* event, int32_t* reached) {
  return guard(__func__,
               [&] { required(reached, "reached") = event_of(event).is_reached() ? 1 : 0; });
}

ow_status ow_event_synchronize(const ow_event* event) {
  return guard(__func__, [&] { event_of(event).synchronize(); });
}

ow_status ow_event_seconds_since(const ow_event* event, const ow_event* earlier, double* seconds) {
  return guard(__func__, [&] {
    double& place = required(seconds, "seconds");
    place = event_of(event).seconds_since(required(earlier, "earlier").event);
  });
}

ow_status ow_device_pool_usage(DLDevice device, int64_t* used, int64_t* reserved) {
  return guard(__func__, [&] {
    const device_pool::Usage usage = device_pool::usage(device_of(device));
    offer(used, usage.used);
    offer(reserved, usage.reserved);
  });
}

ow_status ow_device_pool_trim(DLDevice device) {
  return guard(__func__, [&] { device_pool::trim(device_of(device)); });
}
