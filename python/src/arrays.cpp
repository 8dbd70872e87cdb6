#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "bindings.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/printing.hpp"

namespace opweave::python {
namespace {

using namespace nb::literals;

/// Takes both `f(2, 3)` and `f((2, 3))`.
nb::handle list_in(const nb::args& args) { return args.size() == 1 ? args[0] : nb::handle(args); }

Array permuted(const Array& array, const nb::args& args) {
  return without_gil([&, axes = to_dims(list_in(args))] { return array.permute(axes); });
}

template <Array (*make)(const Array&, const Sizes&)>
Array with_shape(const Array& array, const nb::args& args) {
  return without_gil([&, shape = to_sizes(list_in(args))] { return make(array, shape); });
}

bool numpy_can_view(const Array& array) {
  return array.device() == Device{} && array.descriptor().is_strided() &&
         array.dtype() != DType::bf16;
}

nb::object to_numpy(const Array& array) {
  const Array plain = numpy_can_view(array) ? array : without_gil([&] {
    const Array here = array.device() == Device{} ? array : array.to(Device{});
    const DType dtype = here.dtype() == DType::bf16 ? DType::f32 : here.dtype();
    return (numpy_can_view(here) ? here : here.to({dtype, here.shape()})).as_read_only();
  });
  return nb::module_::import_("numpy").attr("from_dlpack")(plain, "copy"_a = false);
}

nb::object array_protocol(const Array& array, nb::handle dtype, std::optional<bool> copy) {
  if (copy == false && !numpy_can_view(array)) {
    throw nb::value_error(
        text("NumPy cannot view ", array.descriptor(), " on ", array.device(), " without a copy")
            .c_str());
  }
  return nb::module_::import_("numpy").attr("array")(to_numpy(array), "dtype"_a = dtype,
                                                     "copy"_a = copy);
}

std::int64_t length(const Array& array) {
  if (array.rank() == 0) throw nb::type_error("an array without axes has no length");
  return sizes_of(array)[0].fix();
}

nb::object item_of(const Array& array) {
  if (is_floating(array.dtype()))
    return nb::float_(without_gil([&] { return array.item<double>(); }));
  const std::int64_t value = without_gil([&] { return array.item<std::int64_t>(); });
  return array.dtype() == DType::boolean ? nb::object(nb::bool_(value != 0)) : nb::int_(value);
}

std::string printed(const Array& array) {
  return without_gil([&] { return to_string(array); });
}

std::string represented(const Array& array) {
  const std::string_view opening = "Array(";
  const std::string values = printed(array);
  // An array that cannot be read is described in angle brackets.
  if (values.starts_with('<')) return text(opening, values, ")");
  std::string result(opening);
  for (const char letter : values) {
    if (result.back() == '\n' && letter != '\n') result.append(opening.size(), ' ');
    result += letter;
  }
  const std::string place = array.device() == Device{} ? "" : text(", ", array.device());
  return text(result, ", ", array.descriptor(), place, array.is_frozen() ? ", frozen" : "", ")");
}

Array reversed_axes(const Array& array) {
  Dims axes = Dims::iota(array.rank());
  std::ranges::reverse(axes);
  return without_gil([&] { return array.permute(axes); });
}

Array new_array(nb::handle values, nb::handle dtype, nb::handle device) {
  const auto wanted = dtype.is_none() ? std::nullopt : std::optional(to_dtype(dtype));
  if (!nb::hasattr(values, "__dlpack__")) {
    return list_as(wanted, values,
                   device.is_none() ? Context::current().policy().device : to_device(device));
  }
  const Array source = to_array(values);
  const Device place = device.is_none() ? source.device() : to_device(device);
  return without_gil([&] {
    const Array converted = copy(source, {wanted});
    return place == source.device() ? converted : converted.to(place);
  });
}

void bind_properties(nb::class_<Array>& array) {
  using Integers = nb::typed<nb::tuple, int, nb::ellipsis>;
  array
      .def_prop_ro(
          "shape", [](const Array& a) { return Integers(to_python(sizes_of(a))); },
          "In a graph with `symbolic_sizes`, a dynamic axis has a Size.")
      .def_prop_ro(
          "strides", [](const Array& a) { return Integers(to_tuple(a.descriptor().strides())); },
          "In elements. That of a blocked axis steps from block to block.")
      .def_prop_ro("ndim", &Array::rank)
      .def_prop_ro(
          "size", [](const Array& a) { return to_python(sizes_of(a).product()); },
          nb::sig("def size(self) -> int"))
      .def_prop_ro("dtype", [](const Array& a) { return to_string(a.dtype()); })
      .def_prop_ro("layout", &Array::layout,
                   "A tag such as 'nhwc' if dense, otherwise 'strided' or 'blocked'.")
      .def_prop_ro("device", [](const Array& a) { return to_string(a.device()); })
      .def_prop_ro("data_ptr",
                   [](const Array& a) { return reinterpret_cast<std::uintptr_t>(a.data()); })
      .def_prop_ro("is_frozen", &Array::is_frozen)
      .def_prop_ro("is_read_only", &Array::is_read_only)
      .def("__len__", length);
}

void bind_values(nb::class_<Array>& array) {
  array
      .def("item", item_of, nb::sig("def item(self) -> typing.Any"),
           "The only element, as a bool, an int or a float.")
      .def(
          "tolist", [](const Array& a) { return to_numpy(a).attr("tolist")(); },
          nb::sig("def tolist(self) -> typing.Any"), "The elements in nested lists.")
      .def("__bool__", [](const Array& a) { return static_cast<bool>(nb::bool_(to_numpy(a))); })
      .def("__float__", [](const Array& a) { return nb::float_(item_of(a)); })
      .def("__int__", [](const Array& a) { return nb::int_(item_of(a)); })
      .def("__index__",
           [](const Array& a) {
             if (a.rank() > 0 || is_floating(a.dtype()) || a.dtype() == DType::boolean)
               throw nb::type_error("only an integer array without axes stands for an int");
             return nb::int_(item_of(a));
           })
      .def(
          "__format__",
          [](const Array& a, const nb::str& spec) {
            return nb::len(spec) == 0 ? nb::cast(printed(a)) : item_of(a).attr("__format__")(spec);
          },
          nb::sig("def __format__(self, spec: str, /) -> str"))
      .def("__str__", printed)
      .def("__repr__", represented);
}

void bind_views(nb::class_<Array>& array) {
  array
      .def(
          "__iter__",
          [](const Array& a) {
            nb::list rows;
            for (std::int64_t i = 0; i < length(a); ++i)
              rows.append(without_gil([&] { return a.index(0, i); }));
            return nb::iter(rows);
          },
          nb::sig("def __iter__(self) -> collections.abc.Iterator[Array]"))
      .def("reshape", with_shape<reshape>,
           nb::sig("def reshape(self, *shape: int | collections.abc.Sequence[int]) -> Array"),
           "A view where the layout allows one, otherwise a read-only copy.")
      .def("permute", permuted,
           nb::sig("def permute(self, *axes: int | collections.abc.Sequence[int]) -> Array"))
      .def("broadcast_to", with_shape<broadcast_to>,
           nb::sig("def broadcast_to(self, *shape: int | collections.abc.Sequence[int]) -> Array"))
      .def("transpose", &Array::transpose, "a"_a = -2, "b"_a = -1,
           nb::call_guard<nb::gil_scoped_release>(), "A view with two axes swapped.")
      .def_prop_ro("T", reversed_axes, "A view with the axes in reverse order.")
      .def_prop_ro(
          "mT", [](const Array& a) { return without_gil([&] { return a.transpose(); }); },
          "A view with the last two axes swapped.");
}

void bind_conversions(nb::class_<Array>& array) {
  array
      .def("to_layout", &Array::to_layout, "layout"_a, nb::call_guard<nb::gil_scoped_release>(),
           "A copy in a layout such as 'nchw', 'nhwc' or 'nChw16c'.")
      .def(
          "to",
          [](const Array& a, nb::handle device) {
            const Device target = to_device(device);
            return without_gil([&] { return a.to(target); });
          },
          "device"_a, "A copy on a device such as 'cuda:0' or 'cpu'. It keeps a dense layout.")
      .def(
          "astype",
          [](const Array& a, nb::handle dtype) {
            const DType target = to_dtype(dtype);
            return without_gil([&] { return a.astype(target); });
          },
          "dtype"_a, "A copy with another dtype and the same axis order.")
      .def("numpy", to_numpy, nb::sig("def numpy(self) -> numpy.typing.NDArray[typing.Any]"),
           "A view of the same memory. From a GPU, a blocked layout or bf16 (as float32), a "
           "read-only copy.")
      .def("__array__", array_protocol, "dtype"_a = nb::none(), "copy"_a = nb::none());
}

}  // namespace

void bind_arrays(nb::module_& module) {
  nb::class_<Array> array(module, "Array",
                          "A handle to elements with a dtype, a shape and a layout.");
  bind_properties(array);
  bind_values(array);
  bind_views(array);
  bind_indexing(array);
  bind_arithmetic(array);
  bind_pickling(array);
  bind_conversions(array);
  bind_dlpack(array);

  module.def(
      "array",
      [](nb::handle values, nb::handle dtype, nb::handle device) {
        return naming("array", [&] { return new_array(values, dtype, device); });
      },
      "values"_a, "dtype"_a = nb::none(), "device"_a = nb::none(),
      "A new array from a number, nested lists or another array.\n\n"
      "Without a dtype, Python's bools, ints and floats become bool, i64 and f32. It is an error "
      "if the dtype cannot hold a number. Without a device, numbers go to the current context's, "
      "and an array stays on its own.");
  module.def("from_dlpack", to_array,
             nb::sig("def from_dlpack(source: opweave.typing.ArrayLike, /) -> Array"),
             "An array over the same memory.");
  module.def(
      "freeze",
      [](nb::handle source) {
        const Array given = to_array(source);
        return without_gil([&] { return freeze(given); });
      },
      nb::sig("def freeze(source: opweave.typing.ArrayLike, /) -> Array"),
      "An immutable snapshot, which kernels pack once and then reuse.");
  for (const auto& [name, make] :
       {std::pair("empty", &Array::empty), std::pair("zeros", &Array::zeros)}) {
    module.def(
        name,
        [make](nb::handle shape, nb::handle dtype, std::string_view layout, nb::handle device) {
          const Descriptor descriptor(to_dtype(dtype), to_dims(shape), layout);
          const Device place =
              device.is_none() ? Context::current().policy().device : to_device(device);
          return without_gil([&] { return make(descriptor, place); });
        },
        "shape"_a, "dtype"_a = "f32", "layout"_a = "row_major", "device"_a = nb::none(),
        "A new array, on the current context's device if none is given.");
  }
  module.def(
      "pinned",
      [](nb::handle shape, nb::handle dtype, std::string_view layout) {
        const Descriptor descriptor(to_dtype(dtype), to_dims(shape), layout);
        return without_gil([&] { return Array::pinned(descriptor); });
      },
      "shape"_a, "dtype"_a = "f32", "layout"_a = "row_major",
      "A new array in the CPU's page-locked memory, for a `transfer` that does not block.");
}

}  // namespace opweave::python
