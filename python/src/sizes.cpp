// Symbolic sizes. A size that is the same in every run is always a Python int.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "bindings.hpp"
#include "opweave/ops/sort.hpp"
#include "opweave/ops/vision.hpp"

namespace opweave::python {
namespace {

using namespace nb::literals;

bool is_integer(nb::handle object) {
  std::int64_t unused = 0;
  return is_size(object) || (!PyFloat_Check(object.ptr()) && !nb::hasattr(object, "__len__") &&
                             PyIndex_Check(object.ptr()) != 0 && nb::try_cast(object, unused));
}

nb::object from_result(const Size& size) { return to_python(size); }
nb::object from_result(bool truth) { return nb::bool_(truth); }

/// Defines a Python operator. With any other operand than an integer, the size acts as its present
/// value does.
template <class Function>
void def_operator(nb::class_<Size>& type, const char* name, const Function& function,
                  bool is_reflected = false) {
  const std::string method = text("__", is_reflected ? "r" : "", name, "__");
  const auto call = [=](const Size& self, nb::handle other) -> nb::object {
    if (is_integer(other))
      return is_reflected ? from_result(function(to_size(other), self))
                          : from_result(function(self, to_size(other)));
    // An Array's own operator keeps the size symbolic.
    if (!PyNumber_Check(other.ptr()) || nb::isinstance<Array>(other)) return nb::not_implemented();
    const nb::object plain = nb::module_::import_("operator").attr(name);
    return is_reflected ? plain(other, self.fix()) : plain(self.fix(), other);
  };
  type.def(method.c_str(), call, nb::arg().none(),
           nb::sig(text("def ", method, "(self, other: object, /) -> typing.Any").c_str()));
}

template <class Function>
void def_arithmetic(nb::class_<Size>& type, const char* name, const Function& function) {
  def_operator(type, name, function);
  def_operator(type, name, function, true);
}

template <class Function>
void def_forwarded(nb::class_<Size>& type, const std::string& name, const Function& function) {
  type.def(name.c_str(), function,
           nb::sig(text("def ", name, "(self, *arguments: typing.Any) -> typing.Any").c_str()));
}

void bind_size(nb::module_& module) {
  nb::class_<Size> type(
      module, "Size",
      "A size that differs from run to run, in the body of a Graph with `symbolic_sizes`.\n\n"
      "It stands wherever an int does. `+`, `-`, `*`, `//` and `%` with integers keep it symbolic. "
      "A comparison gives the present answer, and the body is called again for a run that gives "
      "the other. Any other use, such as `int(size)`, ties the trace to its present value.");
  using S = const Size&;
  def_arithmetic(type, "add", [](S a, S b) { return a + b; });
  def_arithmetic(type, "sub", [](S a, S b) { return a - b; });
  def_arithmetic(type, "mul", [](S a, S b) { return a * b; });
  def_arithmetic(type, "floordiv", [](S a, S b) { return a / b; });
  def_arithmetic(type, "mod", [](S a, S b) { return a % b; });
  def_operator(type, "eq", [](S a, S b) { return a == b; });
  def_operator(type, "ne", [](S a, S b) { return a != b; });
  def_operator(type, "lt", [](S a, S b) { return a < b; });
  def_operator(type, "le", [](S a, S b) { return a <= b; });
  def_operator(type, "gt", [](S a, S b) { return a > b; });
  def_operator(type, "ge", [](S a, S b) { return a >= b; });
  const auto present = [](S size) { return nb::int_(size.fix()); };
  type.def("__neg__", [](S size) { return to_python(-size); })
      .def("__abs__", [](S size) { return to_python(max_of(size, -size)); })
      .def("__bool__", [](S size) { return size != 0; })
      .def("__index__", present)
      .def("__int__", present)
      .def("__hash__", [=](S size) { return nb::hash(present(size)); })
      .def("__float__", [](S size) { return static_cast<double>(size.fix()); })
      .def(
          "__array__",
          [=](S size, nb::handle dtype, nb::handle /*copy*/) {
            return nb::module_::import_("numpy").attr("array")(present(size), dtype);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__repr__", [](S size) { return text("Size(", size, ")"); });
  // In everything else, a size acts as its present value does.
  for (const std::string name :
       {"truediv", "pow", "divmod", "lshift", "rshift", "and", "or", "xor"}) {
    const auto apply = [name](nb::handle a, nb::handle b) {
      if (name == "divmod") return nb::builtins()["divmod"](a, b);
      return nb::module_::import_("operator").attr(text("__", name, "__").c_str())(a, b);
    };
    def_forwarded(type, text("__", name, "__"),
                  [=](S a, const nb::args& b) { return apply(present(a), b[0]); });
    def_forwarded(type, text("__r", name, "__"),
                  [=](S a, const nb::args& b) { return apply(b[0], present(a)); });
  }
  for (const std::string name : {"__invert__", "__round__", "__trunc__", "__floor__", "__ceil__",
                                 "__str__", "__format__", "bit_length"})
    def_forwarded(type, name, [=](S size, const nb::args& more) {
      return present(size).attr(name.c_str())(*more);
    });
  for (const char* name : {"__pos__", "__copy__", "__deepcopy__"})
    def_forwarded(type, name, [](S size, const nb::args& /*memo*/) { return to_python(size); });
}

}  // namespace

bool is_size(nb::handle object) { return nb::isinstance<Size>(object); }

bool has_sizes(nb::handle object) {
  if (!is_list(object)) return is_size(object);
  for (const nb::handle item : object) {
    if (is_size(item)) return true;
  }
  return false;
}

Size to_size(nb::handle object) {
  return is_size(object) ? nb::cast<Size>(object) : Size(to_integer(object));
}

Sizes to_sizes(nb::handle object) {
  if (!has_sizes(object)) return to_dims(object);
  Sizes sizes;
  for (const nb::handle item : as_list(object)) sizes.push_back(to_size(item));
  return sizes;
}

nb::object to_python(const Size& size) {
  return size.number() ? nb::object(nb::int_(size.example())) : nb::cast(size);
}

nb::tuple to_python(const Sizes& sizes) {
  nb::list items;
  for (const Size& size : sizes) items.append(to_python(size));
  return nb::tuple(items);
}

void bind_sizes(nb::module_& module) {
  bind_size(module);
  module.def(
      "min_of",
      [](nb::handle a, nb::handle b) { return to_python(min_of(to_size(a), to_size(b))); },
      nb::sig("def min_of(a: int, b: int, /) -> int"), "The lesser of two sizes, without a guard.");
  module.def(
      "max_of",
      [](nb::handle a, nb::handle b) { return to_python(max_of(to_size(a), to_size(b))); },
      nb::sig("def max_of(a: int, b: int, /) -> int"),
      "The greater of two sizes, without a guard.");
  module.def(
      "arange",
      [](nb::handle start, nb::handle stop, std::int64_t step, nb::handle dtype) {
        return without_gil([step, first = to_size(start), end = to_size(stop),
                            type = to_dtype(dtype)] { return arange(first, end, step, type); });
      },
      "start"_a, "stop"_a, "step"_a = 1, "dtype"_a = "i64",
      nb::sig("def arange(start: int, stop: int, step: int = 1, dtype: object = 'i64') -> Array"),
      "As `range`, for integer ends that may be symbolic sizes.");
  module.def(
      "read_sizes",
      [](nb::handle x) {
        return to_python(without_gil([given = to_array(x)] { return read_sizes(given); }));
      },
      nb::sig("def read_sizes(x: opweave.typing.ArrayLike, /) -> tuple[int, ...]"),
      "The elements of an integer array as sizes. In a graph each run reads them, and the trace "
      "serves any values.");
  module.def(
      "nonzero",
      [](nb::handle x) { return without_gil([given = to_array(x)] { return nonzero(given); }); },
      nb::sig("def nonzero(x: opweave.typing.ArrayLike, /) -> Array"),
      "The indices of the elements that are not zero, in row-major order, as i64 [count, rank].");
  module.def(
      "unique",
      [](nb::handle x, std::optional<std::int64_t> axis, bool sorted) {
        const Unique found =
            without_gil([&, given = to_array(x)] { return unique(given, {axis, sorted}); });
        return nb::make_tuple(found.values, found.indices, found.inverse, found.counts);
      },
      "x"_a, "axis"_a = nb::none(), "sorted"_a = true,
      nb::sig("def unique(x: opweave.typing.ArrayLike, axis: int | None = None, sorted: bool = "
              "True) -> tuple[Array, Array, Array, Array]"),
      "The distinct elements of x, or its distinct slices along an axis: their values, where each "
      "first occurs, the position of each of x's among them, and how often each occurs. Unless "
      "they are sorted, they come in the order of their first occurrences. No NaN equals another.");
  module.def(
      "nms",
      [](nb::handle boxes, nb::handle scores, double iou_threshold,
         std::optional<double> score_threshold, std::optional<std::int64_t> max_boxes) {
        return without_gil([&, corners = to_array(boxes), given = to_array(scores)] {
          return nms(corners, given, {iou_threshold, score_threshold, max_boxes});
        });
      },
      "boxes"_a, "scores"_a, "iou_threshold"_a = NmsOptions().iou_threshold,
      "score_threshold"_a = nb::none(), "max_boxes"_a = nb::none(),
      nb::sig("def nms(boxes: opweave.typing.ArrayLike, scores: opweave.typing.ArrayLike, "
              "iou_threshold: float = 0.5, score_threshold: float | None = None, max_boxes: int | "
              "None = None) -> Array"),
      "The boxes that `nms_padded` keeps, without the padding. For scores [N] the result is their "
      "indices, and for more axes their positions in the scores, as i64 [count, rank].");
}

}  // namespace opweave::python
