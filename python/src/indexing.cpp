// `x[key]` and `x[key] = values`.

#include "opweave/ops/indexing.hpp"

#include "bindings.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/graph.hpp"

namespace opweave::python {
namespace {

using namespace nb::literals;

Array sliced(const Array& array, int axis, nb::handle range) {
  const nb::object ends[] = {range.attr("start"), range.attr("stop")};
  // Python converts the parts that are not symbolic, and clamps them to 64 bits.
  const auto plain = [](const nb::object& end) { return is_size(end) ? nb::none() : end; };
  const nb::slice numbers(plain(ends[0]), plain(ends[1]), nb::object(range.attr("step")));
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(numbers.ptr(), &start, &stop, &step) != 0) {
    const nb::python_error error;
    fail(ErrorCode::invalid_argument, "slice: ", nb::str(error.value()).c_str());
  }
  const Size first = is_size(ends[0]) ? to_size(ends[0]) : start;
  const Size end = is_size(ends[1]) ? to_size(ends[1]) : stop;
  return without_gil([&] { return slice(array, axis, first, end, step); });
}

/// What a key selects. Integers, slices, None and an ellipsis make a view, and any arrays of
/// indices then pick from the consecutive axes of that view which start at `axis`.
struct Selection {
  Array view;
  int axis = 0;
  std::vector<Array> indices = {};
};

/// How many axes an array in a key stands for.
int axes_of(const Array& picker) { return picker.dtype() == DType::boolean ? picker.rank() : 1; }

/// Adds an array of indices for `axis`, or a mask for the axes from there on.
void pick(Selection& selection, int axis, const Array& picker) {
  if (selection.indices.empty()) selection.axis = axis;
  if (axis != selection.axis + std::ssize(selection.indices))
    fail(ErrorCode::unsupported, "index: got arrays for axes that are not next to each other");
  if (picker.dtype() != DType::boolean) return selection.indices.push_back(picker);
  const Sizes masked = sizes_of(selection.view).from(axis).first(picker.rank());
  if (picker.rank() == 0 || sizes_of(picker) != masked) {
    fail(ErrorCode::shape, "index: got a mask of shape ", sizes_of(picker), ", expected ",
         picker.rank() == 0 ? "one with axes" : text(masked));
  }
  const Array positions = nonzero(picker);
  for (int i = 0; i < picker.rank(); ++i) selection.indices.push_back(positions.index(1, i));
}

Selection select(const Array& array, nb::handle key) {
  const nb::tuple items =
      PyTuple_Check(key.ptr()) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
  std::vector<Array> pickers;
  int unnamed = array.rank();
  int ellipses = 0;
  for (const nb::handle item : items) {
    const bool is_array = !PyLong_Check(item.ptr()) && nb::hasattr(item, "__dlpack__");
    pickers.push_back(is_array ? to_array(item) : Array());
    if (item.is(nb::ellipsis())) {
      ++ellipses;
    } else if (!item.is_none()) {
      unnamed -= is_array ? axes_of(pickers.back()) : 1;
    }
  }
  if (unnamed < 0 || ellipses > 1) {
    fail(ErrorCode::invalid_argument, "index: expected at most ", array.rank(),
         " indices and one ellipsis for shape ", array.shape());
  }
  Selection selection{array};
  Array& view = selection.view;
  int axis = 0;
  for (std::size_t i = 0; i < pickers.size(); ++i) {
    const nb::handle item = items[i];
    if (pickers[i]) {
      without_gil([&] { pick(selection, axis, pickers[i]); });
      axis += axes_of(pickers[i]);
    } else if (item.is(nb::ellipsis())) {
      axis += unnamed;
    } else if (item.is_none()) {
      Sizes shape = sizes_of(view);
      shape.insert(axis++, 1);
      view = without_gil([&] { return reshape(view, shape); });
    } else if (PySlice_Check(item.ptr())) {
      view = sliced(view, axis++, item);
    } else if (PyIndex_Check(item.ptr()) != 0 && !PyBool_Check(item.ptr()) &&
               !nb::hasattr(item, "__len__")) {
      view = without_gil([&, position = to_size(item)] { return index_at(view, axis, position); });
    } else {
      fail(ErrorCode::invalid_argument, "index: got ", class_of(item),
           ", expected an integer, a slice, an array, None or ...");
    }
  }
  return selection;
}

Array get_item(const Array& array, nb::handle key) {
  const Selection selection = select(array, key);
  if (selection.indices.empty()) return selection.view;
  return without_gil([&] { return index(selection.view, selection.indices, {selection.axis}); });
}

/// The right side of an assignment to `target`.
Array assigned(const Array& target, nb::handle values) {
  if (is_number(values))
    return number_on(target.device(), number_as(target.dtype(), plain_number(values)));
  return is_list(values) ? list_as(target.dtype(), values, target.device()) : to_array(values);
}

void set_item(const Array& array, nb::handle key, nb::handle values) {
  const Selection selection = select(array, key);
  const Array& view = selection.view;
  Array source = naming("assign", [&] { return assigned(view, values); });
  without_gil([&] {
    if (selection.indices.empty()) return view.assign(source);
    if (source.device() != view.device() && !is_symbolic(source) && !is_symbolic(view))
      source = source.to(view.device());
    if (source.dtype() != view.dtype()) source = source.astype(view.dtype());
    index_put(view, source, selection.indices, {.axis = selection.axis}, into(view));
  });
}

}  // namespace

void bind_indexing(nb::class_<Array>& array) {
  array.def("__getitem__", get_item, "key"_a.none())
      .def("__setitem__", set_item, "key"_a.none(), "values"_a);
}

}  // namespace opweave::python
