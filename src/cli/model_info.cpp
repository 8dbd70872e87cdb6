// `opweave info MODEL`.

#include "commands.hpp"
#include "opweave/engine.hpp"
#include "opweave/onnx.hpp"

namespace opweave::cli {
namespace {

/// A dynamic axis is its name, or null.
Json json_of(const Graph::Input& value) {
  Json shape = value.shape ? Json::array() : Json();
  for (const auto& [size, name] : value.shape.value_or(std::vector<Dimension>()))
    shape.push_back(size != Dimension::kDynamic ? Json(size) : name.empty() ? Json() : Json(name));
  return {{"dtype", to_string(value.dtype)}, {"shape", shape}};
}

/// What the importer or the kernels refuse once they see shapes. Each dynamic axis gets the size 1,
/// and then one that windows fit in. An error that is no refusal may be the example's fault.
std::optional<std::string> refusal_of_options(ModelFile model) {
  try {
    const Policy policy = model.policy();
    Engine engine(std::move(model.graph), policy);
    for (const std::int64_t example : {1, 64}) {
      std::map<std::string, Shape, std::less<>> shapes;
      for (const Graph::Input& input : engine.inputs()) {
        Shape& shape = shapes[input.name];
        for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>()))
          shape.push_back(axis.size == Dimension::kDynamic ? example : axis.size);
        if (!input.shape) return std::nullopt;
      }
      try {
        engine.warmup(shapes);
        break;
      } catch (const Error& error) {
        if (error.code() == ErrorCode::unsupported) throw;
      }
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    return error.what();
  }
  return std::nullopt;
}

onnx::Outline outline_of(const std::string& file) {
  try {
    ModelFile model = read_model_file(file);
    onnx::Outline outline{model.graph, {}};
    if (auto refusal = refusal_of_options(std::move(model))) outline.unsupported = {*refusal};
    return outline;
  } catch (const Error& error) {
#if OPWEAVE_HAS_ONNX
    if (error.code() != ErrorCode::unsupported) throw;
    try {
      return onnx::outline(file);
    } catch (const Error&) {
      // It is an engine file, and the first error says more.
      throw Error(error);
    }
#else
    throw Error(error);
#endif
  }
}

}  // namespace

Report model_info(const std::string& file) {
  const auto [graph, unsupported] = outline_of(file);
  Report report{{{"inputs", Json::object()},
                 {"outputs", Json::object()},
                 {"metadata", graph.metadata},
                 {"unsupported", unsupported}},
                "inputs\n"};
  for (const Graph::Input& input : graph.inputs) {
    report.json["inputs"][input.name] = json_of(input);
    report.text += text("  ", printable(to_string(input)), "\n");
  }
  report.text += "outputs\n";
  for (const std::string& name : graph.outputs) {
    const auto declared = std::ranges::find(graph.output_types, name, &Graph::Input::name);
    const bool is_declared = declared != graph.output_types.end();
    report.json["outputs"][name] = is_declared ? json_of(*declared) : Json();
    report.text += text("  ", printable(is_declared ? to_string(*declared) : name), "\n");
  }
  if (!graph.metadata.empty()) report.text += "metadata\n";
  for (const auto& [key, value] : graph.metadata)
    report.text += text("  ", printable(key), ": ", printable(value), "\n");
  report.text += unsupported.empty() ? "nothing unsupported was found\n" : "unsupported\n";
  for (const std::string& each : unsupported) report.text += text("  ", printable(each), "\n");
  report.succeeded = unsupported.empty();
  return report;
}

}  // namespace opweave::cli
