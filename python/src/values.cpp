// Python objects as option values, shapes and dtypes, and back.

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cmath>

#include "bindings.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::python {
namespace {

Value convert(nb::handle object) {
  if (object.is_none()) return {};
  if (PyBool_Check(object.ptr())) return nb::cast<bool>(object);
  if (PyFloat_Check(object.ptr())) return nb::cast<double>(object);
  if (PyUnicode_Check(object.ptr())) {
    // Encode the string as a file name, so that any path can be given.
    const auto bytes = nb::steal<nb::bytes>(PyUnicode_EncodeFSDefault(object.ptr()));
    if (!bytes.is_valid()) throw nb::python_error();
    return std::string(bytes.c_str(), bytes.size());
  }
  if (std::vector<std::string> texts;
      is_list(object) && nb::len(object) > 0 && nb::try_cast(object, texts)) {
    return texts;
  }
  if (is_list(object)) return to_dims(object);
  if (PyLong_Check(object.ptr())) return to_integer(object);
  if (nb::hasattr(object, "__fspath__")) return convert(object.attr("__fspath__")());
  // NumPy's scalars and arrays.
  if (!PyType_Check(object.ptr()) && nb::hasattr(object, "tolist"))
    return convert(object.attr("tolist")());
  if (PyType_Check(object.ptr()) || nb::hasattr(object, "itemsize")) return text(to_dtype(object));
  return to_integer(object);
}

}  // namespace

std::string class_of(nb::handle object) { return nb::inst_name(object).c_str(); }

std::int64_t to_integer(nb::handle object) {
  const nb::object index = nb::steal(PyNumber_Index(object.ptr()));
  if (!index.is_valid()) {
    PyErr_Clear();
    fail(ErrorCode::invalid_argument, "got ", class_of(object), ", expected an integer");
  }
  std::int64_t value = 0;
  if (!nb::try_cast(index, value)) {
    fail(ErrorCode::overflow, "got ", nb::str(index).c_str(),
         ", expected an integer that fits in 64 bits");
  }
  return value;
}

bool is_list(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

nb::object as_list(nb::handle object) {
  return is_list(object) ? nb::borrow(object) : nb::make_tuple(object);
}

bool is_mapping(nb::handle object) {
  return PyDict_Check(object.ptr()) || (!is_list(object) && nb::hasattr(object, "keys"));
}

std::vector<std::pair<std::string, nb::object>> items_of(std::string_view owner,
                                                         nb::handle mapping) {
  if (!is_mapping(mapping))
    fail(ErrorCode::invalid_argument, owner, ": got ", class_of(mapping), ", expected a dict");
  std::vector<std::pair<std::string, nb::object>> items;
  for (const nb::handle key : mapping.attr("keys")()) {
    std::string name;
    if (!nb::try_cast(key, name)) {
      fail(ErrorCode::invalid_argument, owner, ": got the key ", nb::repr(key).c_str(),
           ", expected a name");
    }
    items.emplace_back(std::move(name), mapping[key]);
  }
  return items;
}

Dims to_dims(nb::handle object) {
  if (!nb::hasattr(object, "__len__") ||
      nb::getattr(object, "ndim", nb::int_(1)).equal(nb::int_(0)))
    return to_integer(object);
  Dims dims;
  for (const nb::handle item : object) dims.push_back(to_integer(item));
  return dims;
}

nb::tuple to_tuple(const Dims& dims) {
  nb::list items;
  for (const std::int64_t value : dims) items.append(value);
  return nb::tuple(items);
}

DType to_dtype(nb::handle object) {
  const std::string name =
      nb::str(PyType_Check(object.ptr()) ? object.attr("__name__") : object).c_str();
  return parse_dtype(name.starts_with("torch.") ? name.substr(6) : name);
}

Value to_value(std::string_view owner, std::string_view field, nb::handle object) {
  try {
    return convert(object);
  } catch (const Error& error) {
    fail(error.code(), owner, ": ", field, ": ", error.what());
  }
}

nb::object to_python(const Value& value) {
  return std::visit(
      []<class T>(const T& held) -> nb::object {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return nb::none();
        } else if constexpr (std::is_same_v<T, Dims>) {
          return to_tuple(held);
        } else if constexpr (std::is_same_v<T, std::string>) {
          // Decode the string as a file name, because it may be a path.
          return nb::steal(PyUnicode_DecodeFSDefaultAndSize(held.data(), std::ssize(held)));
        } else {
          return nb::cast(held);
        }
      },
      value);
}

std::string annotation_of(const Field& field) {
  static constexpr std::string_view kTypes[] = {"bool",
                                                "int",
                                                "float",
                                                "int | collections.abc.Sequence[int]",
                                                "str",
                                                "str | os.PathLike[str]",
                                                "str | collections.abc.Sequence[str]"};
  return text(field.name, ": ", kTypes[static_cast<int>(field.type)],
              field.optional ? " | None" : "");
}

std::string parameter_of(const Field& field) {
  Value shown = field.default_value;
  if (const auto* dims = std::get_if<Dims>(&shown); dims != nullptr && dims->size() == 1)
    shown = Value((*dims)[0]);
  const auto* real = std::get_if<double>(&shown);
  return text(
      annotation_of(field), " = ",
      real != nullptr && !std::isfinite(*real) ? "..." : nb::repr(to_python(shown)).c_str());
}

}  // namespace opweave::python
