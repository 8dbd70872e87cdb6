#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "opweave/array.hpp"
#include "opweave/context.hpp"
#include "opweave/extend/schema.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/size.hpp"

namespace opweave::python {

namespace nb = nanobind;

void bind_arrays(nb::module_& module);
void bind_context(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_engines(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_operators(nb::module_& module);
void bind_scopes(nb::module_& module);
void bind_sizes(nb::module_& module);

// arithmetic.cpp

/// Adds Python's arithmetic and comparison operators.
void bind_arithmetic(nb::class_<Array>& array);

// context.cpp

/// Sets one field of a policy by name. Errors name `owner`.
void set_in_policy(std::string_view owner, Policy& policy, nb::handle name, nb::handle value);
nb::dict to_python(const Policy& policy);

// contracts.cpp

/// What the public headers say of an operator. It is empty for one that they do not declare.
std::string_view contract_of(std::string_view name);

// devices.cpp

/// A name such as "cuda:1", or PyTorch's device object.
Device to_device(nb::handle object);
/// A Stream as it is, a `cudaStream_t` as an integer, or another library's stream, which is kept
/// alive. If the stream does not report its device, that is taken to be `usual`, or the first GPU
/// if `usual` is the CPU.
Stream to_stream(nb::handle object, Device usual);

// dlpack.cpp

/// An Array as it is, and any other DLPack object or capsule without a copy. The current context's
/// stream waits for an object on a GPU.
Array to_array(nb::handle object);
/// Adds `__dlpack__` and `__dlpack_device__`.
void bind_dlpack(nb::class_<Array>& array);

// indexing.cpp

/// Adds `__getitem__` and `__setitem__`.
void bind_indexing(nb::class_<Array>& array);

// numbers.cpp

/// A symbolic size counts as a number.
bool is_number(nb::handle object);
/// Converts a NumPy scalar to a Python number. A Python number stays as it is.
nb::object plain_number(nb::handle number);
/// A Python number as an array without axes. It must be one of the dtype's values, up to a float's
/// rounding.
Array number_as(DType dtype, nb::handle number);
/// Puts an array from `number_as` on `device`, in the order of the current context's stream and
/// without blocking. For the symbolic device it stays on the CPU, to become a constant.
Array number_on(Device device, const Array& number);
/// A number or nested lists as a new array. Each number must be one of the dtype's values, as for
/// `number_as`. Without a dtype they are bool, i64 or f32, according to their Python types.
Array list_as(std::optional<DType> dtype, nb::handle lists, Device device);

// operators.cpp

/// Calls an operator as its Python function does.
nb::object call_operator(const OpDef& op, const nb::args& args, const nb::kwargs& kwargs);

// pickling.cpp

/// Adds what `pickle` and `copy` need.
void bind_pickling(nb::class_<Array>& array);

// sizes.cpp

bool is_size(nb::handle object);
/// Whether the object is a symbolic size, or a list with one.
bool has_sizes(nb::handle object);
/// These take plain integers too.
Size to_size(nb::handle object);
Sizes to_sizes(nb::handle object);
nb::object to_python(const Size& size);
nb::tuple to_python(const Sizes& sizes);

// store.cpp

/// Wraps a Python object as a Store, or gives null for None. The caller keeps the object alive.
/// Errors name `owner`.
std::shared_ptr<Store> borrow_store(std::string_view owner, nb::handle object);
/// As `borrow_store`, but the result keeps the object alive. For a context.
std::shared_ptr<Store> to_store(nb::handle object);
void route_warnings();

// values.cpp

std::string class_of(nb::handle object);
bool is_list(nb::handle object);
/// A list or tuple as it is, and anything else as a tuple of one.
nb::object as_list(nb::handle object);
bool is_mapping(nb::handle object);
/// The items of a mapping whose keys are names. Errors name `owner`.
std::vector<std::pair<std::string, nb::object>> items_of(std::string_view owner,
                                                         nb::handle mapping);
std::int64_t to_integer(nb::handle object);
Dims to_dims(nb::handle object);
nb::tuple to_tuple(const Dims& dims);
/// Takes opweave's name for a dtype, or NumPy's or PyTorch's dtype object.
DType to_dtype(nb::handle object);

/// Converts a Python object to an option's value. Errors name `owner` and the field.
Value to_value(std::string_view owner, std::string_view field, nb::handle object);
nb::object to_python(const Value& value);
/// "stride: int | collections.abc.Sequence[int]", for signatures.
std::string annotation_of(const Field& field);
/// The same with its default.
std::string parameter_of(const Field& field);

/// Runs `body`, and puts `what` before the message of its error.
template <class Body>
auto naming(std::string_view what, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail(error.code(), what, ": ", error.what());
  }
}

/// Runs `body` with the GIL released. Anything that may call an operator must do so: the operator
/// may wait for a plan that another thread is loading from a store written in Python, and that
/// thread needs the GIL.
template <class Body>
auto without_gil(const Body& body) {
  const nb::gil_scoped_release released;
  return body();
}

}  // namespace opweave::python
