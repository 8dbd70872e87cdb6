// Streams, events, transfers and a GPU's pool.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "bindings.hpp"
#include "opweave/caches.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/transfer.hpp"

namespace opweave::python {
namespace {

using namespace nb::literals;
using ReleaseGil = nb::call_guard<nb::gil_scoped_release>;

std::uintptr_t number_of(const Stream& stream) {
  return reinterpret_cast<std::uintptr_t>(stream.handle());
}

void* handle_of(nb::handle stream) {
  nb::object number = nb::getattr(stream, "cuda_stream", stream);
  if (const nb::object protocol = nb::getattr(stream, "__cuda_stream__", nb::none());
      !protocol.is_none()) {
    // In the protocol's first version, `__cuda_stream__` was an attribute and not a method.
    const nb::object answer = PyCallable_Check(protocol.ptr()) != 0 ? protocol() : protocol;
    std::pair<int, nb::object> versioned;
    number = nb::try_cast(answer, versioned) && versioned.first == 0 ? versioned.second : answer;
  }
  std::uintptr_t handle = 0;
  if (!nb::try_cast(number, handle, false)) {
    fail(ErrorCode::invalid_argument, "stream: got ", nb::repr(number).c_str(),
         ", expected a Stream, a handle, or an object with cuda_stream or __cuda_stream__");
  }
  return reinterpret_cast<void*>(handle);  // NOLINT(performance-no-int-to-ptr)
}

/// PyTorch's stream has `device.index`, cuda.core's `device.device_id` and CuPy's `device_id`.
Device device_of(nb::handle stream, Device usual) {
  const nb::object owner = nb::getattr(stream, "device", stream);
  for (const char* name : {"index", "device_id"}) {
    if (int index = 0; nb::try_cast(nb::getattr(owner, name, nb::none()), index) && index >= 0)
      return {DeviceType::cuda, index};
  }
  return usual == Device{} ? Device{DeviceType::cuda} : usual;
}

/// A stream's release callback, which keeps `object` alive. It may be destroyed on any thread, or
/// after the interpreter has shut down.
std::function<void()> keeper_of(nb::handle object) {
  const std::shared_ptr<PyObject> kept(object.inc_ref().ptr(), [](PyObject* doomed) {
    if (Py_IsInitialized() == 0) return;
    const nb::gil_scoped_acquire gil;
    Py_DECREF(doomed);
  });
  return [kept] {};
}

Stream borrow(nb::handle source, nb::handle device) {
  if (device.is_none()) return to_stream(source, Context::current().policy().device);
  const Device expected = to_device(device);
  Stream stream = to_stream(source, expected);
  if (stream.device() != expected)
    fail(ErrorCode::device, "stream: got one of ", stream.device(), ", expected ", expected);
  return stream;
}

void wait(const Stream& stream, nb::handle other) {
  const Event event = nb::isinstance<Event>(other) ? nb::cast<Event>(other)
                                                   : to_stream(other, stream.device()).record();
  without_gil([&] { stream.wait(event); });
}

void bind_event(nb::module_& module) {
  nb::class_<Event>(module, "Event", "A point in a stream's work, from `Stream.record`.")
      .def("is_reached", &Event::is_reached, "Whether all work before it is done.")
      .def("synchronize", &Event::synchronize, ReleaseGil(), "Blocks until it is reached.")
      .def("seconds_since", &Event::seconds_since, "earlier"_a, ReleaseGil(),
           "The device's time from `earlier` to this event, after waiting for both.");
}

void bind_stream(nb::module_& module) {
  nb::class_<Stream>(module, "Stream", "A device's ordered queue of work.")
      .def(
          "__init__",
          [](Stream* self, nb::handle device) {
            new (self) Stream(Stream::create(to_device(device)));
          },
          "device"_a = "cuda", "A new stream, which does not wait for the default one.")
      .def_static(
          "default", [](nb::handle device) { return Stream::default_of(to_device(device)); },
          "device"_a = "cuda", "CUDA's legacy default stream.")
      .def_static("borrow", borrow, "source"_a, "device"_a = nb::none(),
                  "Another library's stream: an object with `__cuda_stream__` or `cuda_stream`, "
                  "which is kept alive, or a `cudaStream_t` as an integer, which must outlive the "
                  "arrays that are made or used on it.")
      .def_prop_ro("device", [](const Stream& s) { return to_string(s.device()); })
      .def_prop_ro("cuda_stream", number_of, "The `cudaStream_t`. 0 for a default stream.")
      .def("__cuda_stream__", [](const Stream& s) { return std::pair(0, number_of(s)); })
      .def("is_capturing", &Stream::is_capturing,
           "Whether its work is being recorded into a CUDA graph.")
      .def("synchronize", &Stream::synchronize, ReleaseGil(), "Blocks until its work is done.")
      .def("record", &Stream::record, "Marks the end of the work so far.")
      .def("wait", wait, "other"_a,
           "Later work starts after an Event, or after another stream's work so far.")
      .def(
          "__eq__",
          [](const Stream& a, const Stream& b) {
            return a.device() == b.device() && a.handle() == b.handle();
          },
          nb::is_operator())
      .def("__hash__", number_of)
      .def("__repr__", [](const Stream& s) {
        return text("Stream(", s.device(), ", ",
                    s.handle() == nullptr ? "default" : text(number_of(s)), ")");
      });
}

struct DevicePool {
  Device device;
};

void bind_pool(nb::module_& module) {
  nb::class_<DevicePool>(module, "DevicePool", "A GPU's memory pool, which keeps what is freed.")
      .def_prop_ro(
          "used", [](DevicePool pool) { return device_pool::usage(pool.device).used; },
          "The bytes of live arrays and scratch memory.")
      .def_prop_ro(
          "reserved", [](DevicePool pool) { return device_pool::usage(pool.device).reserved; },
          "The bytes taken from the device.")
      .def(
          "trim", [](DevicePool pool) { device_pool::trim(pool.device); }, ReleaseGil(),
          "Waits for the device, and gives the unused memory back to it.");
  module.def(
      "device_pool", [](nb::handle device) { return DevicePool{to_device(device)}; },
      "device"_a = "cuda", "The pool that a GPU's arrays come from.");
}

}  // namespace

Device to_device(nb::handle object) { return parse_device(nb::str(object).c_str()); }

Stream to_stream(nb::handle object, Device usual) {
  if (nb::isinstance<Stream>(object)) return nb::cast<Stream>(object);
  void* const handle = handle_of(object);
  const Device device = device_of(object, usual);
  if (!PyLong_Check(object.ptr())) return Stream::borrow(handle, device, keeper_of(object));
  // A bare handle keeps nothing alive. If it is the context's current stream, use that Stream
  // object, which does.
  Stream current = current_stream(device);
  return current.handle() == handle ? current : Stream::borrow(handle, device);
}

void bind_devices(nb::module_& module) {
  bind_event(module);
  bind_stream(module);
  bind_pool(module);
  module.def(
      "transfer",
      [](nb::handle source, nb::handle destination, bool blocking) {
        const Array from = to_array(source);
        const Array to = to_array(destination);
        without_gil([&] { transfer(from, to, {blocking}); });
      },
      "source"_a, "destination"_a, nb::kw_only(), "blocking"_a = true,
      nb::sig("def transfer(source: opweave.typing.ArrayLike, destination: "
              "opweave.typing.ArrayLike, *, blocking: bool = True) -> None"),
      "Copies between arrays of one dtype and shape on any devices. If it is not `blocking`, leave "
      "an array on the CPU alone until the stream has done the copy.");
}

}  // namespace opweave::python
