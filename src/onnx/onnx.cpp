#include "opweave/onnx.hpp"

#include <algorithm>

#include "call.hpp"
#include "files.hpp"
#include "opweave/engine.hpp"
#include "wire.hpp"

namespace opweave::onnx {
namespace {

constexpr const char* kFormat = "onnx";

enum : std::uint16_t {
  kModelGraph = 7,
  kGraphInitializer = 5,
  /// A field of our own in a Graph::Source definition. It holds the external data of each tensor
  /// that is not a weight, in the order in which it was read.
  kModelInlinedData = 10000,
};

/// A ModelProto split into the main graph's initializers, still unread, and everything else.
struct Parts {
  std::string definition;
  std::vector<Bytes> initializers;
};

Parts take_apart(const Bytes& model) {
  Parts parts;
  std::string graph;
  const auto sort_part_of_graph = [&](const UnreadField& part) {
    if (part.number == kGraphInitializer) {
      parts.initializers.push_back(part.bytes());
      if (const std::optional<std::string> header = header_of_foreign_type(part.bytes()))
        append_field(parts.definition, kModelWeightHeader, *header);
    } else {
      part.whole.append_to(graph);
    }
  };
  for_each_field(model, [&](const UnreadField& field) {
    if (field.number == kModelGraph) {
      for_each_field(field.bytes(), sort_part_of_graph);
    } else if (field.number != kModelInlinedData && field.number != kModelWeightHeader) {
      field.whole.append_to(parts.definition);
    }
  });
  if (!graph.empty()) append_field(parts.definition, kModelGraph, graph);
  return parts;
}

void require_support(const Model& model) {
  if (!model.refusals.empty()) fail(ErrorCode::unsupported, join(model.refusals, "; "));
}

/// What a model declares, without its weights and its body.
Graph outline_of(const Model& model) {
  Graph graph{.inputs = model.inputs,
              .outputs = model.graph.outputs,
              .symbolic_sizes = true,
              .axis_names_are_hints = true,
              .metadata = model.metadata};
  for (const std::optional<Graph::Input>& declared : model.graph.output_types) {
    if (declared) graph.output_types.push_back(*declared);
  }
  return graph;
}

Graph::Body body_of(Model model) {
  require_support(model);
  return [shared = std::make_shared<const Model>(std::move(model))](const NamedArrays& arrays) {
    return interpret(shared, arrays);
  };
}

/// The context for copying tensors while a model loads. It ignores all of the caller's settings
/// except the threads.
Context copying_context() {
  const Context& caller = Context::current();
  return Context({.threads = caller.policy().threads, .cache_dir = ""}, {}, {},
                 caller.thread_pool());
}

Graph read_graph(const Bytes& bytes, const ReadExternal& read_external) {
  reject_lookalikes(bytes);
  Context copying = copying_context();
  const Context::Scope scope(copying);
  auto [definition, initializers] = take_apart(bytes);
  std::string inlined;
  Model model = read_model(definition, [&](const ExternalData& data) {
    std::string found;
    read_external(data).append_to(found);
    append_field(inlined, kModelInlinedData, found);
    return Bytes(inlined).part(std::ssize(inlined) - data.length, data.length);
  });

  require_support(model);

  Graph graph = outline_of(model);
  for (const Bytes& message : initializers) {
    const auto [name, values, data_type] = read_weight(message, read_external);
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

/// `file` is the file that the bytes are in, if any.
ModelFile read_named(std::string_view name, const Bytes& bytes, Folder folder,
                     const File* file = nullptr) {
  try {
    Graph graph = read_graph(bytes, [&](const ExternalData& data) { return folder.find(data); });
    folder.expect_unchanged();
    if (file != nullptr) file->expect_unchanged();
    return {.graph = std::move(graph), .files = folder.paths()};
  } catch (const Error& error) {
    fail(error.code(), "cannot load ", name, ": ", error.what());
  }
}

Graph::Body restore(std::string_view definition) {
  Context copying = copying_context();
  const Context::Scope scope(copying);
  std::vector<Field> inlined = fields_of(definition);
  std::erase_if(inlined, [](const Field& field) { return field.number != kModelInlinedData; });
  auto next = inlined.begin();
  return body_of(read_model(definition, [&](const ExternalData& data) {
    if (next == inlined.end())
      fail(ErrorCode::store, "the saved model lacks the data of '", data.location, "'");
    return Bytes((next++)->bytes());
  }));
}

[[maybe_unused]] const bool kRegistered = (register_graph_format(kFormat, restore), true);
/// The table of converters is built while the library loads, so that a fork can never happen while
/// another thread is halfway through building it.
[[maybe_unused]] const Operators& built_at_load = operators();

ModelFile read_file(const std::filesystem::path& file) {
  const File opened(file);
  ModelFile model = read_named(file.string(), Bytes(opened), Folder::of_model(file), &opened);
  model.files.push_back(file);
  return model;
}

ModelFile read_memory(std::string_view bytes, const std::filesystem::path& folder) {
  return read_named("the model", Bytes(bytes), Folder(folder));
}

}  // namespace

Graph load(const std::filesystem::path& file) { return read_file(file).graph; }

Graph parse(std::string_view bytes, const std::filesystem::path& folder) {
  return read_memory(bytes, folder).graph;
}

Graph parse_with_data(std::string_view bytes, const FindExternalData& find) {
  return read_graph(Bytes(bytes), [&](const ExternalData& data) {
    const Bytes whole(find(data.location));
    if (data.offset > whole.size() || data.length > whole.size() - data.offset) {
      fail(ErrorCode::invalid_argument, "its data ends at byte ", whole.size(), " of '",
           data.location, "', expected ", data.length, " bytes from ", data.offset, " on");
    }
    return whole.part(data.offset, data.length);
  });
}

Outline outline(const std::filesystem::path& file) {
  try {
    const File opened(file);
    reject_lookalikes(Bytes(opened));
    Folder folder = Folder::of_model(file);
    Model model = read_model(take_apart(Bytes(opened)).definition,
                             [&](const ExternalData& data) { return folder.find(data); });
    return {outline_of(model), std::move(model.refusals)};
  } catch (const Error& error) {
    fail(error.code(), "cannot load ", file.string(), ": ", error.what());
  }
}

std::vector<std::string> supported_operators() {
  std::vector<std::string> names;
  for (const auto& [name, function] : operators()) {
    if (!is_internal(name)) names.push_back(name);
  }
  return names;
}

}  // namespace opweave::onnx

/// The entry points that src/engine/files/formats.cpp looks up when it opens this plug-in library.
extern "C" [[gnu::visibility("default")]] void opweave_onnx_load(const std::filesystem::path& file,
                                                                 opweave::ModelFile& model) {
  model = opweave::onnx::read_file(file);
}

extern "C" [[gnu::visibility("default")]] void opweave_onnx_parse(
    std::string_view bytes, const std::filesystem::path& folder, opweave::ModelFile& model) {
  model = opweave::onnx::read_memory(bytes, folder);
}
