#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "call.hpp"
#include "graphs.hpp"
#include "opweave/engine.hpp"
#include "opweave/extend/fields.hpp"
#include "opweave/extend/text.hpp"
#include "signals.hpp"

namespace opweave::python {
namespace {

using namespace nb::literals;
using ReleaseGil = nb::call_guard<nb::gil_scoped_release>;

/// `opweave.Engine`, with the Python objects that the engine borrows.
struct PythonEngine {
  nb::object body;
  nb::object store;
  Engine engine;

  std::array<nb::handle, 2> references() const { return {body, store}; }
};

PythonEngine compile(nb::handle model, nb::handle store, std::int64_t max_programs, bool cuda_graph,
                     std::int64_t shape_cache_limit,
                     const std::map<std::string, std::string>& state,
                     const std::optional<std::filesystem::path>& weights_file,
                     const nb::kwargs& settings) {
  const auto with_settings = [&](Policy policy) {
    for (const auto [name, value] : settings) set_in_policy("compile", policy, name, value);
    return policy;
  };
  const Policy requested = with_settings(Context::current().policy());
  const EngineOptions options{.max_programs = max_programs,
                              .cuda_graph = cuda_graph,
                              .store = borrow_store("compile", store),
                              .shape_cache_limit = shape_cache_limit,
                              .weights_file = weights_file.value_or("")};
  PythonGraph given = to_graph(model);
  for (const auto& [output, input] : state) given.graph.state[output] = input;
  // The settings are applied twice. The file's policy depends on the requested device, and the
  // caller's settings must then override the file's.
  const Policy policy = with_settings(given.file.policy(requested));
  return {given.body, nb::borrow(store),
          interruptibly([&] { return Engine(std::move(given.graph), policy, options); })};
}

/// Converts one input of a run. None gives no array.
Array to_input(const Engine& engine, const Graph::Input& input, nb::handle object) {
  if (object.is_none()) return {};
  try {
    // The importer carries these in a wider dtype.
    if (!is_floating(input.dtype) && !nb::isinstance<Array>(object) &&
        nb::hasattr(object, "astype")) {
      const std::string given = nb::str(nb::getattr(object, "dtype", nb::none())).c_str();
      if (input.dtype == DType::i32 && (given == "int16" || given == "uint16"))
        return to_array(object.attr("astype")("int32"));
      if (input.dtype == DType::i64 && given == "uint32")
        return to_array(object.attr("astype")("int64"));
    }
    return is_number(object)
               ? number_on(engine.policy().device, number_as(input.dtype, plain_number(object)))
               : to_array(object);
  } catch (const Error& error) {
    fail(error.code(), "the input '", input.name, "': ", error.what());
  }
}

/// Converts inputs that are given by name or by position to a list in the graph's order.
std::vector<Array> to_inputs(const Engine& engine, nb::handle given) {
  const std::vector<Graph::Input>& declared = engine.inputs();
  std::vector<Array> inputs(declared.size());
  if (!is_mapping(given)) {
    const nb::object list = as_list(given);
    if (nb::len(list) > inputs.size())
      fail(ErrorCode::invalid_argument, "got ", nb::len(list), " inputs, expected ", inputs.size());
    for (std::size_t i = 0; i < nb::len(list); ++i)
      inputs[i] = to_input(engine, declared[i], list[i]);
    return inputs;
  }
  std::map<std::string_view, std::size_t> positions;
  for (std::size_t i = 0; i < declared.size(); ++i) positions[declared[i].name] = i;
  for (const auto& [name, value] : items_of("inputs", given)) {
    const auto found = positions.find(name);
    if (found == positions.end()) {
      std::vector<std::string> names(declared.size());
      std::ranges::transform(declared, names.begin(), &Graph::Input::name);
      fail(ErrorCode::invalid_argument, "there is no input '", name, "', expected one of ",
           join(names));
    }
    inputs[found->second] = to_input(engine, declared[found->second], value);
  }
  return inputs;
}

NamedArrays by_name(const Engine& engine, const std::vector<Array>& inputs) {
  NamedArrays named;
  for (std::size_t i = 0; i < inputs.size(); ++i) named[engine.inputs()[i].name] = inputs[i];
  return named;
}

std::vector<Output> to_outputs(nb::handle out, nb::handle accumulate) {
  const nb::object destinations = as_list(out);
  std::vector<Output> outputs(nb::len(destinations));
  if (is_list(accumulate) ? nb::len(accumulate) != outputs.size()
                          : nb::hasattr(accumulate, "__len__")) {
    fail(ErrorCode::invalid_argument,
         "run: expected accumulate to be a bool, or a list with one for each of the ",
         outputs.size(), " items of out");
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const nb::object destination = destinations[i];
    if (nb::isinstance<Skip>(destination)) {
      outputs[i] = skip();
    } else if (!destination.is_none()) {
      const Array array = naming("run: out", [&] { return to_array(destination); });
      const nb::object flag = is_list(accumulate) ? accumulate[i] : nb::borrow(accumulate);
      outputs[i] = nb::bool_(flag) ? add_to(array) : into(array);
    }
  }
  return outputs;
}

/// What to write in place of the methods of ONNX Runtime's session.
constexpr std::pair<const char*, const char*> kInPlaceOfSessions[] = {
    {"get_inputs", "engine.inputs"},
    {"get_outputs", "engine.outputs"},
    {"get_modelmeta", "engine.metadata"},
    {"get_providers", "engine.policy"},
    {"io_binding", "engine.run(inputs, out=[...])"},
    {"run_with_iobinding", "engine.run(inputs, out=[...])"}};

nb::list run(PythonEngine& self, nb::handle given, nb::handle out, nb::handle accumulate,
             std::optional<std::int64_t> seed, nb::handle chosen) {
  if (is_mapping(out)) {
    fail(ErrorCode::invalid_argument,
         "run: got a mapping as its second argument, as ONNX Runtime takes the inputs. Write "
         "engine.run(inputs), or engine.run(inputs, outputs=[names])");
  }
  Engine& engine = self.engine;
  const std::vector<Array> inputs = to_inputs(engine, given);
  std::vector<Array> results;
  if (!chosen.is_none()) {
    if (!out.is_none())
      fail(ErrorCode::invalid_argument, "run: got out and outputs, expected one of them");
    std::vector<std::string> names;
    if (!nb::try_cast(as_list(chosen), names))
      fail(ErrorCode::invalid_argument, "run: outputs is ", nb::repr(chosen).c_str(),
           ", expected names");
    results = interruptibly([&] { return engine.run_for(names, by_name(engine, inputs), {seed}); });
  } else if (out.is_none()) {
    results = interruptibly([&] { return engine.run(by_name(engine, inputs), {seed}); });
  } else {
    const std::vector<Output> outputs = to_outputs(out, accumulate);
    results.resize(outputs.size());
    interruptibly([&] { engine.run(inputs, outputs, results, {seed}); });
  }
  nb::list objects;
  for (Array& result : results) objects.append(result ? nb::cast(std::move(result)) : nb::none());
  return objects;
}

using Layout = nb::typed<nb::tuple, nb::str, nb::typed<nb::tuple, int, nb::ellipsis>,
                         nb::typed<nb::tuple, int, nb::ellipsis>>;

/// A dtype, a shape and strides. A layout that is not strided has no strides.
Layout layout_of(const Descriptor& d) {
  return Layout(nb::make_tuple(text(d.dtype()), to_tuple(d.shape()),
                               to_tuple(d.is_strided() ? d.strides() : Dims())));
}

nb::list infer(PythonEngine& self, nb::handle given) {
  const std::vector<Array> inputs = to_inputs(self.engine, given);
  nb::list layouts;
  for (const Descriptor& d : interruptibly([&] { return self.engine.infer(inputs); }))
    layouts.append(layout_of(d));
  return layouts;
}

void warmup(PythonEngine& self, nb::handle given) {
  std::map<std::string, Shape, std::less<>> shapes;
  for (const auto& [name, shape] : items_of("warmup", given))
    shapes[name] = naming(text("warmup: '", name, "'"), [&] { return to_dims(shape); });
  interruptibly([&] { self.engine.warmup(shapes); });
}

void refit(PythonEngine& self, nb::handle given) {
  const NamedArrays weights = to_named_arrays("refit", given);
  interruptibly([&] { self.engine.refit(weights); });
}

EngineReport explain(PythonEngine& self, nb::handle given, int timed_runs, nb::handle out) {
  if (!out.is_none()) {
    if (timed_runs > 0)
      fail(ErrorCode::invalid_argument, "explain: got out and timed_runs, expected one of them");
    const std::vector<Array> inputs = to_inputs(self.engine, given);
    const std::vector<Output> outputs = to_outputs(out, nb::bool_(false));
    return interruptibly([&] { return self.engine.explain(inputs, outputs); });
  }
  const NamedArrays inputs = by_name(self.engine, to_inputs(self.engine, given));
  return interruptibly([&] { return self.engine.explain(inputs, timed_runs); });
}

std::vector<Layout> reads_of(const EngineReport::Step& step) {
  std::vector<Layout> layouts;
  layouts.reserve(step.inputs.size() + step.constants.size());
  for (const EngineReport::Operand& input : step.inputs)
    layouts.push_back(layout_of(input.descriptor));
  for (const Descriptor& constant : step.constants) layouts.push_back(layout_of(constant));
  return layouts;
}

std::vector<Layout> writes_of(const EngineReport::Step& step) {
  std::vector<Layout> layouts;
  layouts.reserve(step.results.size());
  for (const Descriptor& result : step.results) layouts.push_back(layout_of(result));
  return layouts;
}

void bind_report(nb::module_& module) {
  using Step = EngineReport::Step;
  using Integers = nb::typed<nb::tuple, int, nb::ellipsis>;
  nb::class_<EngineReport> report(module, "EngineReport",
                                  "One of an engine's programs. Print it for a table.");
  nb::class_<Step>(report, "Step",
                   "A kernel's run. `dtype`, `shape` and `layout` are its result's.")
      .def_ro("name", &Step::name)
      .def_ro("operation", &Step::operation,
              "The operator with its epilogue, as 'conv+add+relu', or 'reorder' for a conversion.")
      .def_ro("kernel", &Step::kernel)
      .def_ro("detail", &Step::detail)
      .def_prop_ro("dtype", [](const Step& s) { return text(s.result.dtype()); })
      .def_prop_ro("shape", [](const Step& s) { return Integers(to_tuple(s.result.shape())); })
      .def_prop_ro("layout", [](const Step& s) { return s.result.layout(); })
      .def_prop_ro("action", [](const Step& s) { return text(s.action); })
      .def_prop_ro("reads", reads_of, "The dtype, shape and strides of each operand.")
      .def_prop_ro("writes", writes_of, "The same of each result.")
      .def_ro("workspace", &Step::workspace, "In bytes.")
      .def_ro("flops", &Step::flops)
      .def_ro("seconds", &Step::seconds, "None without `timed_runs`.")
      .def("__repr__", [](const Step& s) {
        return text("Step(", s.operation, ", ", s.kernel, ", ", s.result, ")");
      });
  report.def_ro("steps", &EngineReport::steps)
      .def_ro("arena", &EngineReport::arena, "In bytes.")
      .def_ro("peak_live", &EngineReport::peak_live,
              "The most bytes of the arena that are in use at one step.")
      .def("graphviz", to_graphviz,
           "A picture of the steps and their layouts, in the DOT language.")
      .def("__repr__", [](const EngineReport& r) { return to_string(r); });
}

void bind_properties(nb::class_<PythonEngine>& engine) {
  using Usage = Engine::Usage;
  nb::class_<Usage>(engine, "Usage")
      .def_ro("programs", &Usage::programs)
      .def_ro("packed", &Usage::packed, "Bytes of folded and packed weights, which clones share.")
      .def_ro("arena", &Usage::arena, "Bytes of this engine's own.")
      .def_ro("shapes", &Usage::shapes, "Bytes of all else that is kept for shapes.")
      .def("__repr__", [](const Usage& u) {
        return text("Usage(programs=", u.programs, ", packed=", u.packed, ", arena=", u.arena,
                    ", shapes=", u.shapes, ")");
      });
  engine
      .def_prop_ro(
          "inputs", [](const PythonEngine& e) { return to_python(e.engine.inputs()); },
          "Each input's dtype and shape, in the graph's order and in the form that Graph takes.")
      .def_prop_ro(
          "outputs",
          [](const PythonEngine& e) {
            return to_python(without_gil([&] { return e.engine.outputs(); }));
          },
          "Each output's dtype and shape, as the model declares them. An output without a "
          "declaration "
          "is listed once the graph has been compiled.")
      .def_prop_ro(
          "metadata", [](const PythonEngine& e) { return e.engine.metadata(); },
          "What the model says of itself, such as ONNX's `metadata_props` and `producer_name`.")
      .def("__repr__",
           [](const PythonEngine& e) {
             return printable(without_gil([&] { return to_string(e.engine); }));
           })
      .def_prop_ro(
          "output_names",
          [](const PythonEngine& e) {
            return without_gil([&] { return e.engine.output_names(); });
          },
          "Empty if the graph names none and has not been compiled yet.")
      .def_prop_ro("weight_names",
                   [](const PythonEngine& e) {
                     return without_gil([&] { return e.engine.weight_names(); });
                   })
      .def_prop_ro(
          "weights",
          [](const PythonEngine& e) { return without_gil([&] { return e.engine.weights(); }); },
          "Frozen, and on the CPU.")
      .def_prop_ro(
          "usage",
          [](const PythonEngine& e) { return interruptibly([&] { return e.engine.usage(); }); })
      .def_prop_ro("policy", [](const PythonEngine& e) { return to_python(e.engine.policy()); });
}

void bind_methods(nb::class_<PythonEngine>& engine) {
  engine
      .def("run", run, "inputs"_a.none() = nb::tuple(), "out"_a = nb::none(), nb::kw_only(),
           "accumulate"_a = false, "seed"_a = nb::none(), "outputs"_a = nb::none(),
           nb::sig("def run(self, inputs: opweave.typing.Inputs = (), "
                   "out: opweave.typing.Destinations | None = None, *, "
                   "accumulate: bool | collections.abc.Sequence[bool] = False, seed: int | None = "
                   "None, outputs: collections.abc.Sequence[str] | None = None) -> list[Array]"),
           "The outputs in the graph's order, or those that `outputs` names. `inputs` are by name "
           "or in the graph's order. `out` "
           "has for each output a destination, which may overlap the inputs, None for a new array, "
           "or SKIP. `accumulate` adds to the destinations. `seed` is "
           "added to that of each call that has one, such as `dropout`. Without it, random "
           "operators that have no seed give new values in each run.")
      .def("infer", infer, "inputs"_a = nb::tuple(),
           nb::sig("def infer(self, inputs: opweave.typing.Inputs = ()) -> "
                   "list[tuple[str, tuple[int, ...], tuple[int, ...]]]"),
           "Each output's dtype and shape for these inputs, and the dense strides that cost the "
           "least to write. It runs only what decides those shapes.")
      .def("warmup", warmup, "shapes"_a = nb::dict(),
           nb::sig("def warmup(self, shapes: collections.abc.Mapping[str, "
                   "collections.abc.Sequence[int]] = {}) -> None"),
           "Compiles ahead for row-major inputs of these shapes. Those without dynamic axes may be "
           "left out.")
      .def(
          "clone",
          [](const PythonEngine& e) { return PythonEngine{e.body, e.store, e.engine.clone()}; },
          "An engine for another thread. It shares the programs and weights.")
      .def("refit", refit, "weights"_a,
           nb::sig("def refit(self, weights: collections.abc.Mapping[str, "
                   "opweave.typing.ArrayLike]) -> None"),
           "New values for some weights, for this engine and its clones. A run sees all of the old "
           "values or all of the new, and after an error nothing has changed.")
      .def("explain", explain, "inputs"_a = nb::tuple(), "timed_runs"_a = 0, nb::kw_only(),
           "out"_a = nb::none(),
           nb::sig("def explain(self, inputs: opweave.typing.Inputs = (), timed_runs: int = 0, *, "
                   "out: opweave.typing.Destinations | None = None) -> EngineReport"),
           "The program for these inputs, and for the destinations that `run` would get as `out`. "
           "With `timed_runs`, each step has its least time of so "
           "many runs.")
      .def(
          "save",
          [](const PythonEngine& e, const std::filesystem::path& file) { e.engine.save(file); },
          "file"_a, ReleaseGil(), nb::sig("def save(self, file: str | os.PathLike[str]) -> None"),
          "One file with the graph, its present weights and the settings that decide its answer, "
          "which `compile` loads on any machine. "
          "A Graph without `symbolic_sizes` is saved for the shapes that it has run.");
}

}  // namespace

void bind_engines(nb::module_& module) {
  bind_report(module);
  nb::class_<PythonEngine> engine(
      module, "Engine", collected<PythonEngine>(), nb::is_weak_referenceable(),
      "A compiled graph. Threads that use one engine take turns; clones run side by side.");
  bind_properties(engine);
  bind_methods(engine);
  for (const auto& [theirs, ours] : kInPlaceOfSessions) {
    const std::string message = text(theirs, " is ONNX Runtime's, and opweave has ", ours);
    engine.def_prop_ro(
        theirs, [message](const PythonEngine&) { throw nb::attribute_error(message.c_str()); },
        "ONNX Runtime's name. Using it gives an error that names opweave's.");
  }

  const EngineOptions usual;
  std::vector<std::string> parameters;
  for (const Field& field : policy_schema().fields)
    parameters.push_back(text(annotation_of(field), " = ..."));
  const std::string signature = text(
      "def compile(model: opweave.typing.Model, *, store: opweave.typing.Store | None = None, "
      "max_programs: int = ",
      usual.max_programs,
      ", cuda_graph: bool = False, shape_cache_limit: int = ", usual.shape_cache_limit,
      ", state: collections.abc.Mapping[str, str] = {}, ",
      "weights_file: str | os.PathLike[str] | None = None, ", join(parameters), ") -> Engine");
  module.def("compile", compile, "model"_a.none(), nb::kw_only(), "store"_a = nb::none(),
             "max_programs"_a = usual.max_programs, "cuda_graph"_a = usual.cuda_graph,
             "shape_cache_limit"_a = usual.shape_cache_limit, "state"_a = nb::dict(),
             "weights_file"_a = nb::none(), "settings"_a, nb::sig(signature.c_str()),
             "An engine from a file (ONNX or a saved engine), an ONNX model or its bytes, or a "
             "Graph.\n\nThe settings are those of a Context, and default to the current one's "
             "policy. A saved engine keeps its precision and its restrictions on kernels, such as "
             "`winograd=False`, unless they are given here. It holds at most "
             "`max_programs` programs, one for each set of shapes and layouts, and "
             "`shape_cache_limit` bytes for other shapes than the latest. `state` maps an output's "
             "name to the input that it updates in place. `weights_file` keeps the packed weights, "
             "for later engines and other processes to map.");
}

}  // namespace opweave::python
