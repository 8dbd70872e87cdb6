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
void bind_operators(nb::module_& module);

// dlpack.cpp

/// An Array as it is, and any other DLPack object or capsule without a copy.
Array to_array(nb::handle object);
nb::object to_capsule(const Array& array, bool versioned);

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
