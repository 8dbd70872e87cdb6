#pragma once

#include <string_view>

#include "bindings.hpp"
#include "opweave/engine.hpp"

namespace opweave::python {

/// `opweave.Graph`. The C++ body only borrows the Python one, so whatever holds a copy of `graph`
/// must hold `body` too. That way Python's garbage collector sees every reference, and none is
/// released without the GIL.
struct PythonGraph {
  Graph graph;
  nb::object body = {};
  /// The rest of the file that the graph was moved out of, if it came from one.
  ModelFile file = {};

  std::array<nb::handle, 1> references() const { return {body}; }
};

/// From a Graph, a path, serialized ONNX, or an object that has SerializeToString.
PythonGraph to_graph(nb::handle model);

/// From a mapping. Errors name `owner` and the key.
NamedArrays to_named_arrays(std::string_view owner, nb::handle mapping);
/// In the form that Graph's constructor takes.
using Declarations = nb::typed<nb::dict, nb::str, nb::typed<nb::tuple, nb::str, nb::any>>;
Declarations to_python(const std::vector<Graph::Input>& inputs);

/// The type slots that show a class's `references()` to Python's garbage collector. No `tp_clear`
/// is needed: the references never change, so a cycle through them also has some other link that
/// the collector can clear.
template <class T>
nb::type_slots collected() {
  static constexpr traverseproc kTraverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (!nb::inst_ready(self)) return 0;
    for (const nb::handle held : nb::inst_ptr<T>(self)->references()) Py_VISIT(held.ptr());
    return 0;
  };
  static const PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(kTraverse)},
                                      {0, nullptr}};
  return {slots};
}

}  // namespace opweave::python
