// Python numbers as operands.

#include <cmath>
#include <cstring>

#include "bindings.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/graph.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::python {
namespace {

/// A private context for the binding's own calls, which must not appear in the caller's counters or
/// be subject to its policy.
Context& own_context() {
  thread_local Context own({.threads = 1, .cache_dir = ""});
  return own;
}

Array converted(const Array& array, DType dtype) {
  return without_gil([&] {
    const Context::Scope scope(own_context());
    return array.astype(dtype);
  });
}

template <class T>
T value_of(const Array& number) {
  T value = 0;
  std::memcpy(&value, converted(number, dtype_of<T>()).data(), sizeof value);
  return value;
}

}  // namespace

bool is_number(nb::handle object) {
  if (!object.is_valid() || PyCapsule_CheckExact(object.ptr()) || nb::isinstance<Array>(object))
    return false;
  // NumPy's scalars have `item`, and unlike its arrays no DLPack.
  return PyFloat_Check(object.ptr()) || PyLong_Check(object.ptr()) || is_size(object) ||
         (!nb::hasattr(object, "__dlpack__") && nb::hasattr(object, "item"));
}

nb::object plain_number(nb::handle number) {
  return nb::hasattr(number, "item") ? number.attr("item")() : nb::borrow(number);
}

Array number_as(DType dtype, nb::handle number) {
  if (is_size(number)) return converted(opweave::to_array(to_size(number)), dtype);
  if (double value = 0; is_floating(dtype) && nb::try_cast(number, value)) {
    Array array = converted(Array::from_values<double>({}, {value}), dtype);
    if (std::isfinite(value_of<double>(array)) || !std::isfinite(value)) return array;
  }
  if (std::int64_t value = 0;
      !is_floating(dtype) && PyLong_Check(number.ptr()) && nb::try_cast(nb::int_(number), value)) {
    Array array = converted(Array::from_values<std::int64_t>({}, {value}), dtype);
    if (value_of<std::int64_t>(array) == value) return array;
  }
  fail(ErrorCode::dtype, "got ", nb::repr(number).c_str(), ", expected a value of dtype ", dtype);
}

// This uses `fill`, which passes the value as a kernel argument. A copy from the host would block,
// and could not be captured into a CUDA graph.
Array number_on(Device device, const Array& number) {
  if (device == number.device() || device.type == DeviceType::symbolic || is_symbolic(number))
    return number;
  FillOptions options{.dtype = number.dtype()};
  if (is_floating(number.dtype())) {
    options.value = value_of<double>(number);
  } else {
    options.integer = value_of<std::int64_t>(number);
  }
  return without_gil([&] {
    const Array place = Array::empty(number.descriptor(), device);
    Context& own = own_context();
    own.set_stream(current_stream(device));
    const Context::Scope scope(own);
    fill(options, into(place));
    // Drop the caller's stream, so that the private context does not keep it alive.
    own.set_stream(Stream::default_of(device));
    return place;
  });
}

}  // namespace opweave::python
