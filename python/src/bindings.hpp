#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

#include "opweave/array.hpp"
#include "opweave/context.hpp"
#include "opweave/extend/schema.hpp"

namespace opweave::python {

namespace nb = nanobind;

void bind_arrays(nb::module_& module);
void bind_context(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_operators(nb::module_& module);

// devices.cpp

/// A name such as "cuda:1", or PyTorch's device object.
Device to_device(nb::handle object);
/// A Stream as it is, a `cudaStream_t` as an integer, or another library's stream, which is kept
/// alive. One that does not tell its device is of `usual`, or of the first GPU if that is the CPU.
Stream to_stream(nb::handle object, Device usual);

// dlpack.cpp

/// An Array as it is, and any other DLPack object or capsule without a copy. The current context's
/// stream waits for an object on a GPU.
Array to_array(nb::handle object);
/// Adds `__dlpack__` and `__dlpack_device__`.
void bind_dlpack(nb::class_<Array>& array);

// numbers.cpp

bool is_number(nb::handle object);
/// A Python number as an array without axes. It must be one of the dtype's values, up to a float's
/// rounding.
Array number_as(DType dtype, nb::handle number);
/// Such an array on `device`, in the order of the current context's stream. Nothing waits.
Array number_on(Device device, const Array& number);

// store.cpp

/// Null for None.
std::shared_ptr<Store> to_store(nb::handle object);
void route_warnings();

// values.cpp

std::string class_of(nb::handle object);
Dims to_dims(nb::handle object);
nb::tuple to_tuple(const Dims& dims);
/// Our name for a dtype, or NumPy's or PyTorch's dtype object.
DType to_dtype(nb::handle object);

/// Errors name `owner` and the field.
Value to_value(std::string_view owner, std::string_view field, nb::handle object);
nb::object to_python(const Value& value);
/// "stride: int | collections.abc.Sequence[int] = 1", for signatures.
std::string parameter_of(const Field& field);

/// Runs `body` while other Python threads run. Anything that may call an operator must: it may wait
/// for a plan that another thread is loading from a store written in Python.
template <class Body>
auto without_gil(const Body& body) {
  const nb::gil_scoped_release released;
  return body();
}

}  // namespace opweave::python
