// `pickle` and `copy` for arrays.

#include <nanobind/stl/string.h>

#include "bindings.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/graph.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::python {
namespace {

using namespace nb::literals;

/// The state is (version, dtype, shape, layout, device, is_frozen, the bytes in row-major order).
constexpr int kVersion = 1;
constexpr std::size_t kStateSize = 7;

/// A copy keeps a layout that has a tag.
std::string kept_layout(const Array& array) {
  const Descriptor& from = array.descriptor();
  return from.is_dense() && !from.is_opaque() && !from.is_row_major() ? from.layout() : "row_major";
}

nb::tuple state_of(const Array& array) {
  const Descriptor plain(array.dtype(), array.shape());
  const Array values = without_gil([&] {
    const Array here = array.device() == Device{} ? array : array.to(Device{});
    return here.descriptor().matches(plain) ? here : here.to(plain);
  });
  return nb::make_tuple(kVersion, text(array.dtype()), to_tuple(array.shape()), kept_layout(array),
                        text(is_symbolic(array) ? Device{} : array.device()), array.is_frozen(),
                        nb::bytes(values.data(), plain.extent().size()));
}

Array array_from(const nb::tuple& state) {
  std::string layout;
  nb::bytes bytes;
  if (state.size() != kStateSize || !nb::int_(kVersion).equal(state[0]) ||
      !nb::try_cast(state[3], layout) || !nb::try_cast(state[6], bytes)) {
    fail(ErrorCode::invalid_argument, "expected an array's state of version ", kVersion);
  }
  const Descriptor plain(to_dtype(state[1]), to_dims(state[2]));
  if (std::ssize(bytes) != plain.extent().size()) {
    fail(ErrorCode::shape, "got ", bytes.size(), " bytes, expected ", plain.extent().size(),
         " for ", plain);
  }
  const Array stored = Array::borrow(bytes.data(), plain);
  const Device device = to_device(state[4]);
  const bool is_frozen = state[5].is(nb::bool_(true));
  return without_gil([&] {
    const Array here = stored.to_layout(layout);
    const Array placed = device == Device{} ? here : here.to(device);
    return is_frozen ? freeze(placed) : placed;
  });
}

/// A frozen array cannot change, so it serves as its own copy.
Array copy_of(const Array& array) {
  return without_gil([&] {
    if (array.is_frozen()) return array;
    return is_symbolic(array) ? copy(array) : array.to_layout(kept_layout(array));
  });
}

}  // namespace

void bind_pickling(nb::class_<Array>& array) {
  array
      // Unlike `__getstate__`, this serves every protocol of pickle.
      .def("__reduce__",
           [](nb::pointer_and_handle<Array> self) {
             return nb::make_tuple(nb::module_::import_("copyreg").attr("__newobj__"),
                                   nb::make_tuple(self.h.type()), state_of(*self.p));
           })
      .def("__setstate__",
           [](Array& self, const nb::tuple& state) {
             new (&self) Array(naming("pickle", [&] { return array_from(state); }));
           })
      .def("__copy__", copy_of)
      .def(
          "__deepcopy__", [](const Array& self, nb::handle /*memo*/) { return copy_of(self); },
          "memo"_a);
}

}  // namespace opweave::python
