// A function for each operator in the registry. Its signature, and from that its type stub, comes
// from the operator's definition.

#include <algorithm>

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "call.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/ops/dropout.hpp"

namespace opweave::python {
namespace {

std::string signature_of(const OpDef& op, bool saved) {
  const std::string array = "opweave.typing.ArrayLike";
  const auto sequence = [](const std::string& of) {
    return text("collections.abc.Sequence[", of, "]");
  };
  if (runs_a_program(op)) {
    return text("def ", op.name, "(function: collections.abc.Callable[..., ", array, " | ",
                sequence(array), "], /, *arrays: ", array, " | float, out: ", array, " | ",
                sequence(array + " | Skip | None"), " | None = None, accumulate: bool | ",
                sequence("bool"), " = False) -> typing.Any");
  }
  std::vector<std::string> parameters;
  parameters.reserve(op.inputs.size());
  for (auto input = op.inputs.begin(); input != op.inputs.end(); ++input) {
    const auto& [name, arity, is_late_addition] = *input;
    const bool has_default =
        std::all_of(input, op.inputs.end(), [](auto& i) { return i.arity == Arity::optional; });
    parameters.push_back(
        text(name, ": ", arity == Arity::many ? sequence(array) : array + " | float",
             arity == Arity::optional ? " | None" : "", has_default ? " = None" : ""));
  }
  const std::vector keyword_inputs(
      parameters.begin() + static_cast<std::ptrdiff_t>(positional_inputs(op)), parameters.end());
  parameters.resize(positional_inputs(op));
  for (const Field& field : op.options.fields) parameters.push_back(parameter_of(field));
  const bool several = saved || has_several_outputs(op);
  parameters.push_back(
      text("*, out: ", several ? sequence(array + " | Skip | None") : array, " | None = None"));
  parameters.push_back(
      text("accumulate: bool", several ? " | " + sequence("bool") : "", " = False"));
  parameters.insert(parameters.end(), keyword_inputs.begin(), keyword_inputs.end());
  if (op.takes_epilogue) parameters.emplace_back("epilogue: opweave.typing.Epilogue = ()");
  if (op.outputs.back().saved) {
    parameters.emplace_back(saved ? "saved: typing.Literal[True]"
                                  : "saved: typing.Literal[False] = False");
  }
  // A skipped output is None, but most callers skip none and should not have to check.
  return text("def ", op.name, "(", join(parameters), ") -> ",
              several ? "tuple[Array | typing.Any, ...]" : "Array");
}

template <class Def>
std::vector<std::string> names_of(const std::vector<Def>& defs) {
  std::vector<std::string> names;
  names.reserve(defs.size());
  for (const Def& def : defs) names.push_back(def.name);
  return names;
}

std::string docstring_of(const OpDef& op) {
  const std::string_view contract = contract_of(op.name);
  return text(op.summary, "\n\n", contract, contract.empty() ? "" : "\n\n",
              "Outputs: ", join(names_of(op.outputs)), ".");
}

Explanation explain_call(nb::handle function, const nb::args& args, const nb::kwargs& kwargs) {
  const nb::str name(nb::getattr(function, "__name__", function));
  const ParsedCall parsed(find_operator(name.c_str()), args, kwargs);
  return without_gil([&] { return explain(parsed.view()); });
}

void bind_explanation(nb::module_& module) {
  using Texts = nb::typed<nb::dict, nb::str, nb::str>;
  nb::class_<Explanation>(module, "Explanation",
                          "What a call would do. Print it for an account in words.")
      .def_ro("problem", &Explanation::problem)
      .def_ro("kernel", &Explanation::kernel)
      .def_ro("detail", &Explanation::detail)
      .def_ro("workspace", &Explanation::workspace)
      .def_ro("scratch", &Explanation::scratch)
      .def_ro("flops", &Explanation::flops)
      .def_prop_ro(
          "rejections",
          [](const Explanation& e) {
            nb::dict items;
            for (const auto& [kernel, reason] : e.rejections) items[kernel.c_str()] = reason;
            return Texts(items);
          },
          "Why each kernel that ranks higher does not run.")
      .def_prop_ro(
          "timings",
          [](const Explanation& e) {
            nb::dict items;
            for (const auto& [kernel, seconds] : e.timings) items[kernel.c_str()] = seconds;
            return nb::typed<nb::dict, nb::str, float>(items);
          },
          "The seconds that tuning measured for each candidate. Empty if the choice is a guess.")
      .def_prop_ro(
          "conversions",
          [](const Explanation& e) {
            nb::dict items;
            for (const auto& c : e.conversions)
              items[c.operand.c_str()] = c.kept ? "packed" : "reordered";
            return Texts(items);
          },
          "For each input that is converted, 'packed' (once) or 'reordered' (on every call).")
      .def_prop_ro(
          "actions",
          [](const Explanation& e) {
            nb::dict items;
            for (const auto& output : e.outputs)
              items[output.operand.c_str()] = to_string(output.action);
            return Texts(items);
          },
          "How each output reaches its destination.")
      .def("__repr__", [](const Explanation& e) { return to_string(e); });
  module.def(
      "explain", explain_call,
      nb::sig(
          "def explain(operator: collections.abc.Callable[..., object] | str, /, *args: object, "
          "**kwargs: object) -> Explanation"),
      "Checks and plans `operator(*args, **kwargs)` without running it.");
}

void bind_registry(nb::module_& module) {
  nb::class_<OpDef>(module, "Operator", "An operator's definition.")
      .def_ro("name", &OpDef::name)
      .def_ro("summary", &OpDef::summary)
      .def_prop_ro(
          "saves", [](const OpDef& op) { return op.outputs.back().saved; },
          "Whether `saved=True` gives more outputs, for the backward operator.")
      .def_prop_ro("inputs", [](const OpDef& op) { return names_of(op.inputs); })
      .def_prop_ro(
          "variadic",
          [](const OpDef& op) {
            return !op.inputs.empty() && op.inputs.back().arity == Arity::many;
          },
          "Whether the last input is a list of arrays.")
      .def_prop_ro("outputs", [](const OpDef& op) { return names_of(op.outputs); })
      .def_prop_ro(
          "options",
          [](const OpDef& op) {
            nb::dict defaults;
            for (const Field& field : op.options.fields)
              defaults[field.name.c_str()] = to_python(field.default_value);
            return defaults;
          },
          "Each option's default.")
      .def("__repr__", [](const OpDef& op) { return text("Operator('", op.name, "')"); });
  module.def("operators", operators, nb::rv_policy::reference, "Every operator, sorted by name.");
}

}  // namespace

nb::object call_operator(const OpDef& op, const nb::args& args, const nb::kwargs& kwargs) {
  const ParsedCall parsed(op, args, kwargs);
  const Call call = parsed.view();
  std::vector<Array> results(call.outputs.size());
  without_gil([&] {
    parsed.sizes().empty() ? invoke(call, results) : invoke(call, parsed.sizes(), results);
  });
  const auto to_object = [](Array& result) {
    return result ? nb::cast(std::move(result)) : nb::none();
  };
  if (!parsed.gives_tuple()) return to_object(results[0]);
  nb::list objects;
  for (Array& result : results) objects.append(to_object(result));
  return nb::tuple(objects);
}

void bind_operators(nb::module_& module) {
  nb::class_<Skip>(module, "Skip", "In `out=`, SKIP asks for an output not to be computed.")
      .def("__repr__", [](Skip) { return "SKIP"; });
  module.attr("SKIP") = Skip{};
  bind_explanation(module);
  bind_registry(module);
  module.def("dropout_advance", dropout_advance, nb::arg("elements"),
             "How far to advance `offset` after a dropout of this many elements, for an "
             "independent next mask.");
  for (const OpDef* op : operators()) {
    const auto function = [op](const nb::args& args, const nb::kwargs& kwargs) {
      return call_operator(*op, args, kwargs);
    };
    const std::string doc = docstring_of(*op);
    module.def(op->name.c_str(), function, nb::sig(signature_of(*op, false).c_str()), doc.c_str());
    // The first overload takes every call. This one tells type checkers what `saved=True` gives.
    if (op->outputs.back().saved)
      module.def(op->name.c_str(), function, nb::sig(signature_of(*op, true).c_str()));
  }
}

}  // namespace opweave::python
