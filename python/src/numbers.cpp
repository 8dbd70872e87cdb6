// Python numbers as operands, and lists of them as arrays.

#include "bindings.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/graph.hpp"

namespace opweave::python {
namespace {

std::optional<Scalar> to_scalar(nb::handle number) {
  if (std::int64_t value = 0; PyLong_Check(number.ptr()) && nb::try_cast(nb::int_(number), value))
    return value;
  if (double value = 0; nb::try_cast(number, value)) return value;
  return std::nullopt;
}

/// NumPy's letter for the kind of an array's dtype.
char kind_of(nb::handle values) {
  const nb::object kind = values.attr("dtype").attr("kind");
  return nb::str(nb::handle(kind)).c_str()[0];
}

/// Nested lists as a NumPy array of bools, integers or floats.
nb::object numbers_in(nb::handle lists) {
  nb::object values;
  try {
    values = nb::module_::import_("numpy").attr("array")(lists);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ValueError)) throw;
    fail(ErrorCode::shape, "got uneven lists, expected one length at each depth");
  }
  if (std::string_view("biuf").find(kind_of(values)) == std::string_view::npos) {
    fail(ErrorCode::dtype, "got values of NumPy's dtype ",
         nb::str(values.attr("dtype").attr("name")).c_str(),
         ", expected bools, floats or integers of at most 64 bits");
  }
  return values;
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
  if (is_size(number)) {
    return without_gil([&, size = to_size(number)] {
      // A private context keeps this call out of the caller's counters and policy.
      thread_local Context own({.threads = 1, .cache_dir = ""});
      const Context::Scope scope(own);
      return opweave::to_array(size).astype(dtype);
    });
  }
  try {
    if (const std::optional<Scalar> value = to_scalar(number))
      return without_gil([&] { return Array::scalar(*value, dtype); });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::dtype) throw;
  }
  fail(ErrorCode::dtype, "got ", nb::repr(number).c_str(), ", expected a value of dtype ", dtype);
}

Array number_on(Device device, const Array& number) {
  if (device == number.device() || device.type == DeviceType::symbolic || is_symbolic(number))
    return number;
  return without_gil([&] {
    const DType dtype = number.dtype();
    return is_floating(dtype) ? Array::scalar(number.item<double>(), dtype, device)
                              : Array::scalar(number.item<std::int64_t>(), dtype, device);
  });
}

Array list_as(std::optional<DType> dtype, nb::handle lists, Device device) {
  const nb::object values = numbers_in(lists);
  const char kind = kind_of(values);
  const DType target = dtype.value_or(kind == 'b'   ? DType::boolean
                                      : kind == 'f' ? DType::f32
                                                    : DType::i64);
  // The dtype holds all the numbers if it holds the extreme ones. Any float may be infinite or NaN.
  const nb::object checked =
      is_floating(target)
          ? nb::object(values[nb::module_::import_("numpy").attr("isfinite")(values)])
          : values;
  if (nb::cast<std::int64_t>(checked.attr("size")) > 0) {
    for (const char* extreme : {"min", "max"})
      number_as(target, plain_number(checked.attr(extreme)()));
  }
  const Array wide = to_array(values.attr("astype")(is_floating(target) ? "float64" : "int64"));
  return without_gil([&] {
    const Array here = wide.astype(target);
    return device == Device{} || device.type == DeviceType::symbolic ? here : here.to(device);
  });
}

}  // namespace opweave::python
