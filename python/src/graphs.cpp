// Graphs with a body in Python, and models as graphs.

#include "graphs.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <list>

#include "opweave/engine.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/onnx.hpp"

namespace opweave::python {
namespace {

using namespace nb::literals;

Dimension to_dimension(nb::handle size) {
  if (size.is_none()) return {};
  if (PyUnicode_Check(size.ptr())) return nb::cast<std::string>(size);
  return to_integer(size);
}

Graph::Input to_input(const std::string& name, nb::handle declaration) {
  if (!is_list(declaration) || nb::len(declaration) != 2 ||
      !(declaration[1].is_none() || is_list(declaration[1]))) {
    fail(ErrorCode::invalid_argument, "got ", nb::repr(declaration).c_str(),
         ", expected a dtype and a shape, such as ('f32', ['batch', 3])");
  }
  Graph::Input input{name, to_dtype(declaration[0])};
  if (const nb::object shape = declaration[1]; !shape.is_none()) {
    input.shape.emplace();
    for (const nb::handle size : shape) input.shape->push_back(to_dimension(size));
  }
  return input;
}

Graph::Body calling(nb::handle body) {
  return [body](const NamedArrays& arrays) {
    const nb::gil_scoped_acquire gil;
    nb::dict named;
    for (const auto& [name, array] : arrays) named[nb::cast(name)] = nb::cast(array);
    const nb::object result = body(named);
    std::vector<Array> outputs;
    for (const nb::handle output : as_list(result)) {
      outputs.push_back(
          naming(text("the graph's output ", outputs.size()), [&] { return to_array(output); }));
    }
    return outputs;
  };
}

void construct(PythonGraph* self, const nb::callable& body, nb::handle inputs, nb::handle weights,
               const std::vector<std::string>& outputs, bool symbolic_sizes,
               const std::map<std::string, std::string>& state) {
  Graph graph{.weights = to_named_arrays("Graph: weights", weights),
              .body = calling(body),
              .outputs = outputs,
              .symbolic_sizes = symbolic_sizes,
              .state = state};
  for (const auto& [name, declaration] : items_of("Graph: inputs", inputs)) {
    graph.inputs.push_back(
        naming(text("Graph: inputs: '", name, "'"), [&] { return to_input(name, declaration); }));
  }
  new (self) PythonGraph{std::move(graph), body};
}

PythonGraph from_file(const std::filesystem::path& file) {
  ModelFile model = read_model_file(file);
  Graph graph = std::exchange(model.graph, {});
  return {.graph = std::move(graph), .file = std::move(model)};
}

PythonGraph from_bytes([[maybe_unused]] const nb::bytes& bytes) {
#if OPWEAVE_HAS_ONNX
  const std::string_view serialized(bytes.c_str(), bytes.size());
  return {without_gil([&] { return onnx::parse(serialized); })};
#else
  fail(ErrorCode::unsupported,
       "compile: got a serialized model, and this build of opweave reads no ONNX; build it with "
       "OPWEAVE_ONNX=ON");
#endif
}

/// `with NodeName(...)`. One object may be entered again inside its own block.
struct NameBlock {
  std::string name;
  std::shared_ptr<std::list<NodeName>> entered = std::make_shared<std::list<NodeName>>();
};

}  // namespace

PythonGraph to_graph(nb::handle model) {
  if (nb::isinstance<PythonGraph>(model)) return nb::cast<PythonGraph>(model);
  if (PyUnicode_Check(model.ptr()) || nb::hasattr(model, "__fspath__"))
    return without_gil([file = nb::cast<std::filesystem::path>(model)] { return from_file(file); });
  if (nb::hasattr(model, "SerializeToString"))
    return from_bytes(nb::bytes(model.attr("SerializeToString")()));
  if (PyBytes_Check(model.ptr()) || PyByteArray_Check(model.ptr()) ||
      PyMemoryView_Check(model.ptr()))
    return from_bytes(nb::bytes(model));
  fail(ErrorCode::invalid_argument, "compile: got ", class_of(model),
       ", expected a path, an ONNX model or its bytes, or a Graph");
}

NamedArrays to_named_arrays(std::string_view owner, nb::handle mapping) {
  NamedArrays arrays;
  for (const auto& [name, value] : items_of(owner, mapping))
    arrays[name] = naming(text(owner, ": '", name, "'"), [&] { return to_array(value); });
  return arrays;
}

Declarations to_python(const std::vector<Graph::Input>& inputs) {
  nb::dict declarations;
  for (const auto& [name, dtype, shape] : inputs) {
    nb::list sizes;
    for (const auto& [size, label] : shape.value_or(std::vector<Dimension>())) {
      sizes.append(size != Dimension::kDynamic ? nb::cast(size)
                   : label.empty()             ? nb::none()
                                               : nb::cast(label));
    }
    declarations[nb::cast(name)] =
        nb::make_tuple(text(dtype), shape ? nb::object(nb::tuple(sizes)) : nb::none());
  }
  return Declarations(declarations);
}

void bind_graphs(nb::module_& module) {
  nb::class_<PythonGraph>(
      module, "Graph", collected<PythonGraph>(),
      "A function of named inputs and weights, for `compile`.\n\n"
      "`body` gets a dict of them all and gives an array or a list. It is called on symbolic "
      "arrays: "
      "they have a dtype and a shape, and operators and views on them are recorded. That happens "
      "once "
      "for each set of input shapes, or with `symbolic_sizes` once for all. An input is a dtype "
      "and "
      "a shape, such as ('f32', ['batch', 3]). A name or None is a dynamic axis, and a shape of "
      "None "
      "is any shape. `state` maps an output's name to the input that it updates in place.")
      .def("__init__", construct, "body"_a, "inputs"_a = nb::dict(), "weights"_a = nb::dict(),
           "outputs"_a = nb::tuple(), nb::kw_only(), "symbolic_sizes"_a = false,
           "state"_a = nb::dict(),
           nb::sig("def __init__(self, body: opweave.typing.Body, "
                   "inputs: collections.abc.Mapping[str, opweave.typing.Input] = {}, "
                   "weights: collections.abc.Mapping[str, opweave.typing.ArrayLike] = {}, "
                   "outputs: collections.abc.Sequence[str] = (), *, symbolic_sizes: bool = False, "
                   "state: collections.abc.Mapping[str, str] = {}) -> None"))
      .def_prop_ro("inputs", [](const PythonGraph& g) { return to_python(g.graph.inputs); });

  module.def("_onnx_operators", [] {
#if OPWEAVE_HAS_ONNX
    return onnx::supported_operators();
#else
    return std::vector<std::string>();
#endif
  });

  nb::class_<NameBlock>(
      module, "NodeName",
      "In a graph's body, names the calls of a `with` block for reports and errors.")
      .def(nb::init<std::string>(), "name"_a)
      .def("__enter__", [](NameBlock& block) { block.entered->emplace_back(block.name); })
      .def(
          "__exit__",
          [](NameBlock& block, const nb::args& /*exception*/) {
            if (!block.entered->empty()) block.entered->pop_back();
          },
          nb::sig("def __exit__(self, *exception: object) -> None"));
}

}  // namespace opweave::python
