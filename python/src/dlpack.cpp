// DLPack's Python protocol: capsules, which a consumer renames when it takes their tensor.

#include "opweave/interop/dlpack.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include "bindings.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::python {
namespace {

using namespace nb::literals;
using IntPair = std::pair<int, int>;

// The special values of the protocol's `stream` argument. The per-thread default stream needs none
// here, because the protocol uses CUDA's own handle for it.
constexpr std::int64_t kNoWaiting = -1;
constexpr std::int64_t kLegacyStream = 1;

template <class Managed>
constexpr const char* kName =
    std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";
template <class Managed>
constexpr const char* kUsedName =
    std::is_same_v<Managed, DLManagedTensor> ? "used_dltensor" : "used_dltensor_versioned";

template <class Managed>
Managed* unused_tensor(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kName<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kName<Managed>));
}

template <class Managed>
Array consume(nb::handle capsule) {
  auto* const tensor = unused_tensor<Managed>(capsule.ptr());
  if (tensor == nullptr) return {};
  Array array = from_dlpack(tensor);
  PyCapsule_SetName(capsule.ptr(), kUsedName<Managed>);
  return array;
}

template <class Managed>
nb::object wrap(Managed* tensor) {
  PyObject* capsule = PyCapsule_New(tensor, kName<Managed>, [](PyObject* self) {
    if (auto* const unused = unused_tensor<Managed>(self)) unused->deleter(unused);
  });
  if (capsule == nullptr) {
    tensor->deleter(tensor);
    throw nb::python_error();
  }
  return nb::steal(capsule);
}

/// The keywords that make a producer on a GPU order its work before the current context's stream.
nb::dict stream_request(nb::handle producer) {
  nb::dict keywords;
  const nb::object where = nb::getattr(producer, "__dlpack_device__", nb::none());
  if (IntPair device;
      !where.is_none() && nb::try_cast(where(), device) && device.first == kDLCUDA) {
    const auto handle =
        reinterpret_cast<std::intptr_t>(current_stream({DeviceType::cuda, device.second}).handle());
    keywords["stream"] = handle == 0 ? kLegacyStream : handle;
  }
  return keywords;
}

nb::object ask_for_capsule(nb::handle object) {
  const nb::object method = nb::getattr(object, "__dlpack__", nb::none());
  if (method.is_none()) {
    fail(ErrorCode::invalid_argument, "got ", class_of(object),
         ", expected an array that supports DLPack");
  }
  // PyTorch exports a lazily negated view without its sign.
  if (const nb::object is_neg = nb::getattr(object, "is_neg", nb::none());
      !is_neg.is_none() && nb::cast<bool>(is_neg())) {
    fail(ErrorCode::unsupported, "got a lazily negated tensor, expected its resolve_neg()");
  }
  try {
    const nb::dict stream = stream_request(object);
    try {
      return method("max_version"_a = nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION),
                    **stream);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) throw;
      return method(**stream);
    }
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    fail(ErrorCode::unsupported, class_of(object),
         " refuses DLPack export: ", nb::str(error.value()).c_str());
  }
}

IntPair as_pair(Device device) {
  const DLDevice where = to_dlpack(device);
  return {where.device_type, where.device_id};
}

Device requested_device(IntPair device) {
  if (device.first == kDLCPU) return {};
  if (device.first == kDLCUDA) return {DeviceType::cuda, device.second};
  fail(ErrorCode::device, "dl_device has the type ", device.first, ", expected kDLCPU or kDLCUDA");
}

/// The stream that has to wait for an export to `device`, if any does.
std::optional<Stream> consumer_stream(Device device, std::optional<std::int64_t> stream) {
  if (stream == kNoWaiting || (device == Device{} && !stream)) return {};
  if (device == Device{} || stream.value_or(kLegacyStream) < kLegacyStream) {
    fail(ErrorCode::invalid_argument, "__dlpack__: stream is ", stream.value_or(0), ", expected ",
         device == Device{} ? "None on the CPU"
                            : "None or 1 (the legacy default), 2 (per thread), -1 or a handle");
  }
  return to_stream(nb::int_(stream.value_or(kLegacyStream)), device);
}

/// Raises the BufferError that the protocol asks for. It is an `opweave.Error` too, like every
/// other refusal of ours.
[[noreturn]] void refuse(const Error& error) {
  const nb::object type = nb::module_::import_("opweave._native").attr("_ExportError");
  const nb::object value = type(error.what());
  value.attr("code") = text(error.code()).c_str();
  PyErr_SetObject(type.ptr(), value.ptr());
  throw nb::python_error();
}

/// A copy of the array, in a strided layout on `device`.
Array strided_copy(const Array& array, Device device) {
  const nb::gil_scoped_release released;
  const Descriptor strided = array.descriptor().strided_like(array.dtype(), array.shape());
  if (device == array.device()) return array.to(strided);
  const Array moved = array.to(device);
  return moved.descriptor().is_strided() ? moved : moved.to(strided);
}

nb::object export_array(const Array& array, std::optional<std::int64_t> stream,
                        std::optional<IntPair> max_version, std::optional<IntPair> dl_device,
                        std::optional<bool> copy) try {
  const Device device = dl_device ? requested_device(*dl_device) : array.device();
  const bool moves = device != array.device();
  if (moves && copy == false)
    fail(ErrorCode::device, "an array on ", array.device(), " cannot reach ", device,
         " without a copy");
  const std::optional<Stream> consumer = consumer_stream(device, stream);
  // A frozen array is copied by default: PyTorch ignores the read-only flag, and a write to the
  // array would leave its packed copies stale.
  const bool copies = moves || copy.value_or(array.is_frozen());
  const Array exported = copies ? strided_copy(array, device) : array;
  if (consumer) {
    exported.storage().order_before(*consumer);
    exported.storage().note_use(*consumer);
  }
  if (!max_version || max_version->first < 1) return wrap(to_legacy_dlpack(exported));
  DLManagedTensorVersioned* const tensor = to_dlpack(exported);
  if (copies) tensor->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
  // A consumer that did not ask for a copy would expect its writes to reach the array, so the copy
  // is marked read-only.
  if (copies && !moves && !copy) tensor->flags |= DLPACK_FLAG_BITMASK_READ_ONLY;
  return wrap(tensor);
} catch (const Error& error) {
  refuse(error);
}

}  // namespace

Array to_array(nb::handle object) {
  if (const Array* own = nullptr; !object.is_none() && nb::try_cast(object, own, false))
    return *own;
  const nb::object capsule =
      PyCapsule_CheckExact(object.ptr()) ? nb::borrow(object) : ask_for_capsule(object);
  if (Array array = consume<DLManagedTensorVersioned>(capsule)) return array;
  if (Array array = consume<DLManagedTensor>(capsule)) return array;
  fail(ErrorCode::invalid_argument, "expected a DLPack capsule that has not been used");
}

void bind_dlpack(nb::class_<Array>& array) {
  array
      .def("__dlpack__", export_array, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", [](const Array& a) { return as_pair(a.device()); });
}

}  // namespace opweave::python
