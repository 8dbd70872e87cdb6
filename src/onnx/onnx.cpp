#include "opweave/onnx.hpp"

#include <algorithm>

#include "call.hpp"
#include "files.hpp"
#include "opweave/context.hpp"
#include "wire.hpp"

namespace opweave::onnx {
namespace {

constexpr const char* kFormat = "onnx";

enum : std::uint16_t {
  kModelGraph = 7,
  kGraphInitializer = 5,
  /// Ours, in a definition: the external data of each tensor that is not a weight, as it was read.
  kModelInlinedData = 10000,
};

/// A ModelProto in two parts.
struct Parts {
  std::string definition;
  std::vector<std::string_view> initializers;
};

Parts take_apart(std::string_view model) {
  Parts parts;
  std::string graph;
  for (const Field& field : fields_of(model)) {
    if (field.number == kModelGraph) {
      for (const Field& part : fields_of(field.bytes())) {
        if (part.number == kGraphInitializer) {
          parts.initializers.push_back(part.bytes());
        } else {
          graph += part.whole;
        }
      }
    } else if (field.number != kModelInlinedData) {
      parts.definition += field.whole;
    }
  }
  if (!graph.empty()) append_field(parts.definition, kModelGraph, graph);
  return parts;
}

Graph::Body body_of(Model model) {
  return [shared = std::make_shared<const Model>(std::move(model))](const NamedArrays& arrays) {
    return interpret(*shared, arrays);
  };
}

/// Copying tensors is subject to none of the caller's choices but the number of threads.
Policy copying_policy() {
  return {.threads = Context::current().policy().threads, .cache_dir = ""};
}

Graph read_graph(std::string_view bytes, Folder folder, const MappedFile* file) {
  reject_lookalikes(bytes);
  Context copying(copying_policy());
  const Context::Scope scope(copying);
  auto [definition, initializers] = take_apart(bytes);
  if (file != nullptr) file->set_aside(bytes);
  std::string inlined;
  Model model = read_model(definition, [&](const ExternalData& data) {
    const std::string_view found = folder.read(data);
    append_field(inlined, kModelInlinedData, found);
    return found;
  });

  Graph graph{.inputs = model.inputs, .outputs = model.graph.outputs};
  for (const std::string_view message : initializers) {
    std::string_view external;
    const auto [name, values] = read_tensor(
        message, [&](const ExternalData& data) { return external = folder.read(data); });
    // Or the files and their copy would be resident together.
    folder.set_aside(external);
    if (file != nullptr) file->set_aside(message);
    if (!graph.weights.emplace(name, values).second)
      fail(ErrorCode::invalid_argument, "the value '", name, "' is defined twice");
  }
  for (const Node& node : model.graph.nodes) {
    for (const std::string& name : node.outputs) {
      if (graph.weights.contains(name))
        fail(ErrorCode::invalid_argument, "the value '", name, "' is defined twice");
    }
  }
  for (const std::string& name : model.graph.captures) {
    if (!graph.weights.contains(name))
      fail(ErrorCode::invalid_argument, "no input, initializer or node gives the value '", name,
           "'");
  }
  graph.body = body_of(std::move(model));
  graph.source = {kFormat, std::move(definition) + inlined};
  return graph;
}

Graph read_named(std::string_view name, std::string_view bytes, const std::filesystem::path& folder,
                 const MappedFile* file = nullptr) {
  try {
    return read_graph(bytes, Folder(folder), file);
  } catch (const Error& error) {
    fail(error.code(), "cannot load ", name, ": ", error.what());
  }
}

Graph::Body restore(std::string_view definition) {
  Context copying(copying_policy());
  const Context::Scope scope(copying);
  std::vector<Field> inlined = fields_of(definition);
  std::erase_if(inlined, [](const Field& field) { return field.number != kModelInlinedData; });
  auto next = inlined.begin();
  return body_of(read_model(definition, [&](const ExternalData& data) {
    if (next == inlined.end())
      fail(ErrorCode::store, "the saved model lacks the data of '", data.location, "'");
    return (next++)->bytes();
  }));
}

[[maybe_unused]] const bool kRegistered = (register_graph_format(kFormat, restore), true);

}  // namespace

Graph load(const std::filesystem::path& file) {
  const MappedFile mapped(file);
  return read_named(file.string(), mapped.bytes(),
                    file.has_parent_path() ? file.parent_path() : ".", &mapped);
}

Graph parse(std::string_view bytes, const std::filesystem::path& folder) {
  return read_named("the model", bytes, folder);
}

std::vector<std::string> supported_operators() {
  std::vector<std::string> names;
  for (const auto& [name, function] : operators()) names.push_back(name);
  return names;
}

}  // namespace opweave::onnx

/// What graph/formats.cpp looks for.
extern "C" [[gnu::visibility("default")]] void opweave_onnx_load(const std::filesystem::path& file,
                                                                 opweave::Graph& graph) {
  graph = opweave::onnx::load(file);
}
