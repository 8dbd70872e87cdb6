#include "engine/files/engine_file.hpp"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <numeric>

#include "core/names.hpp"
#include "engine/files/saved_traces.hpp"
#include "graph/ir/encoding.hpp"
#include "graph/sizes/encoding.hpp"
#include "opweave/file.hpp"
#include "runtime/packed_weights.hpp"

namespace opweave::graph {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "opweave engine\n";
constexpr std::uint64_t kVersion = 2;
constexpr std::int64_t kNumberSize = 8;
constexpr std::int64_t kDigestSize = 16;

/// Writes the file's header, which describes the graph, and collects the arrays whose bytes follow
/// it.
class HeaderWriter : public ByteWriter {
 public:
  void inputs(const std::vector<Graph::Input>& all) {
    number(all.size());
    for (const auto& [name, dtype, shape] : all) {
      string(name);
      string(to_string(dtype));
      number(shape ? shape->size() + 1 : 0);
      for (const auto& [size, label] : shape.value_or(std::vector<Dimension>())) {
        number(size);
        string(label);
      }
    }
  }

  template <class Strings>
  void strings(const Strings& all) {
    number(all.size());
    for (const std::string& item : all) string(item);
  }

  void restrictions(const Policy& policy) {
    number(policy.winograd ? 1 : 0);
    number(policy.deterministic ? 1 : 0);
    for (const std::optional<std::int64_t>& limit :
         {policy.winograd_limit, policy.workspace_limit}) {
      number(limit ? 1 : 0);
      if (limit) number(*limit);
    }
    strings(policy.only);
    strings(policy.deny);
    string(to_string(Device{policy.device.type}));
    number(policy.int8_activations ? 1 : 0);
    number(policy.weight_bits);
    number(policy.weight_group_size);
  }

  void array(const Array& array) {
    write_spec(*this, {array.dtype(), array.shape()});
    arrays.push_back(plain_on_cpu(array));
    string(digest(bytes_of(arrays.back())));
  }

  void declarations(const Graph& graph) {
    number(graph.symbolic_sizes ? 1 : 0);
    number(graph.axis_names_are_hints ? 1 : 0);
    for (const auto* pairs : {&graph.state, &graph.metadata}) {
      number(pairs->size());
      for (const auto& [key, value] : *pairs) {
        string(key);
        string(value);
      }
    }
    inputs(graph.output_types);
  }

  void stage(const SavedStage& saved) {
    const auto& [after, trace] = saved;
    number(after);
    write_symbols(*this, trace.symbols);
    strings(trace.read_weights);
    number(trace.function.constants.size());
    for (const Constant& constant : trace.function.constants) {
      number(constant.literal ? 1 : 0);
      constant.literal ? array(constant.literal) : string(constant.weight);
    }
    write_trace(*this, trace);
    for (const Node& node : trace.function.nodes) string(node.name);
  }

  std::vector<Array> arrays;
};

/// Reads a file, or its content in memory, from start to end. Each size is checked against the
/// bytes that are left before anything is allocated, so a damaged size cannot cause a huge
/// allocation.
class FileReader {
 public:
  explicit FileReader(const fs::path& file) : in_(file, std::ios::binary) {
    std::error_code error;
    left_ = static_cast<std::int64_t>(fs::file_size(file, error));
    if (!in_ || error) fail(ErrorCode::store, error ? error.message() : std::strerror(errno));
  }
  explicit FileReader(std::span<const char> content)
      : memory_(content.data()), left_(std::ssize(content)) {}

  std::string string(std::int64_t count) {
    std::string bytes(claim(count), '\0');
    read(bytes.data(), count);
    return bytes;
  }

  std::uint64_t number() { return ByteReader(string(kNumberSize)).number(); }

  Array array(const Spec& spec) {
    const Descriptor descriptor(spec.dtype, spec.shape);
    const std::int64_t count = claim(descriptor.extent().size());
    const Array array = Array::empty(descriptor);
    read(array.mutable_data(), count);
    return PackedWeights::snapshot(array);
  }

  bool at_end() const { return left_ == 0; }

 private:
  std::int64_t claim(std::int64_t count) {
    if (count < 0 || count > left_) fail(ErrorCode::store, "it is cut short");
    left_ -= count;
    return count;
  }

  void read(void* into, std::int64_t count) {
    if (memory_ != nullptr) {
      std::copy_n(memory_, count, static_cast<char*>(into));
      memory_ += count;
    } else if (!in_.read(static_cast<char*>(into), count)) {
      fail(ErrorCode::store, "it cannot be read");
    }
  }

  std::ifstream in_;
  /// The next byte, if the content is in memory.
  const char* memory_ = nullptr;
  std::int64_t left_ = 0;
};

class HeaderReader : public ByteReader {
 public:
  HeaderReader(std::string_view header, FileReader& file) : ByteReader(header), file_(file) {}

  std::string owned_string() { return std::string(string()); }

  std::vector<std::string> strings() {
    std::vector<std::string> all;
    for (std::uint64_t left = number(); left > 0; --left) all.push_back(owned_string());
    return all;
  }

  std::vector<Graph::Input> inputs() {
    std::vector<Graph::Input> all;
    for (std::uint64_t left = number(); left > 0; --left) {
      Graph::Input& input = all.emplace_back(owned_string());
      input.dtype = parse_dtype(string());
      std::uint64_t axes = number();
      if (axes > 0) input.shape.emplace();
      for (; axes > 1; --axes) {
        Dimension& dimension = input.shape->emplace_back(static_cast<std::int64_t>(number()));
        dimension.name = string();
      }
    }
    return all;
  }

  Policy restrictions() {
    Policy policy;
    policy.winograd = number() != 0;
    policy.deterministic = number() != 0;
    for (std::optional<std::int64_t>* limit : {&policy.winograd_limit, &policy.workspace_limit}) {
      if (number() != 0) *limit = static_cast<std::int64_t>(number());
    }
    policy.only = strings();
    policy.deny = strings();
    policy.device = parse_device(string());
    policy.int8_activations = number() != 0;
    policy.weight_bits = static_cast<std::int64_t>(number());
    policy.weight_group_size = static_cast<std::int64_t>(number());
    return policy;
  }

  Array array() {
    Array array = file_.array(read_spec(*this));
    if (digest(bytes_of(array)) != string()) fail(ErrorCode::store, "an array's checksum is wrong");
    return array;
  }

  void declarations(Graph& graph) {
    graph.symbolic_sizes = number() != 0;
    graph.axis_names_are_hints = number() != 0;
    for (auto* pairs : {&graph.state, &graph.metadata}) {
      for (std::uint64_t left = number(); left > 0; --left) {
        const std::string key = owned_string();
        (*pairs)[key] = string();
      }
    }
    graph.output_types = inputs();
  }

  SavedStage stage() {
    const auto after = static_cast<int>(number());
    SizeScope scope;
    read_symbols(*this, scope);
    const std::vector<std::string> read_weights = strings();
    Trace trace = read_trace(*this, constants(), scope.symbols());
    trace.read_weights = {read_weights.begin(), read_weights.end()};
    for (Node& node : trace.function.nodes) node.name = string();
    return {after, std::move(trace)};
  }

  /// In version 1 a trace is the whole graph, for fixed shapes.
  SavedStage stage_of_version_1(const Graph& graph) {
    Trace trace;
    for (std::size_t i = 0; i < graph.inputs.size(); ++i)
      trace.arrivals.emplace_back(number() != 0 ? std::optional(read_spec(*this)) : std::nullopt);
    trace.operands.resize(graph.inputs.size());
    std::iota(trace.operands.begin(), trace.operands.end(), 0);
    for (std::uint64_t left = number(); left > 0; --left) {
      const int input = static_cast<int>(number());
      trace.read_values[input] = string();
    }
    for (const std::string& name : strings()) trace.read_weights.insert(name);
    trace.function = read_structure(*this, constants(), {});
    for (Node& node : trace.function.nodes) node.name = string();
    return {-1, std::move(trace)};
  }

 private:
  std::vector<Constant> constants() {
    std::vector<Constant> all;
    for (std::uint64_t left = number(); left > 0; --left)
      all.push_back(number() != 0 ? make_literal(array()) : Constant{owned_string()});
    return all;
  }

  FileReader& file_;
};

/// The stages of the main graph, each after the one that it follows. Those that differ only in what
/// their passes relied on have one trace, and become one.
std::vector<SavedStage> stages_of(const SharedState& shared, const Snapshot& snapshot) {
  std::vector<std::pair<int, std::shared_ptr<const OptimizedStage>>> found;
  std::map<std::pair<int, std::string>, int> indices;
  std::unique_lock lock = shared.lock();
  std::vector<std::pair<int, Alternatives>> lists = {{-1, snapshot.first_stage}};
  for (std::size_t done = 0; done < lists.size(); ++done) {
    const auto [after, list] = lists[done];
    for (std::size_t i = 0; list && i < list->size(); ++i) {
      const Stage& stage = *(*list)[i];
      const auto [place, is_new] =
          indices.try_emplace({after, stage.optimized->identity}, found.size());
      if (is_new || stage.optimized->trace.is_last) found.emplace_back(after, stage.optimized);
      lists.emplace_back(place->second, stage.successors.back());
    }
  }
  lock.unlock();
  std::vector<SavedStage> stages;
  stages.reserve(found.size());
  for (const auto& [after, stage] : found) stages.push_back({after, stage->trace});
  return stages;
}

HeaderWriter header_of(const SharedState& shared) {
  const Graph& graph = shared.graph();
  const std::shared_ptr<const Snapshot> snapshot = shared.snapshot();
  const NamedArrays weights = snapshot->weights.values();
  std::vector<SavedStage> stages = stages_of(shared, *snapshot);
  const auto is_last = [](const SavedStage& stage) { return stage.trace.is_last; };
  // A trace needs no other library to load, so it is preferred where it covers every run.
  const bool covers_all = stages.size() == 1 && is_last(stages[0]) &&
                          stages[0].trace.read_values.empty() && stages[0].trace.symbols.empty() &&
                          std::ranges::all_of(graph.inputs, [&](const Graph::Input& input) {
                            return fixed_shape(input) && !weights.contains(input.name);
                          });
  const bool by_source = graph.source && !covers_all;
  if (by_source) stages.clear();
  if (!stages.empty() && std::ranges::none_of(stages, is_last))
    fail(ErrorCode::invalid_argument,
         "save: the graph depends on its inputs' values, expected a run first");
  if (!by_source && stages.empty()) {
    fail(ErrorCode::invalid_argument, "save: the engine has no program yet, expected a run or a ",
         graph.symbolic_sizes ? "warmup"
                              : "warmup with each set of shapes that the file is to take");
  }
  if (std::ranges::any_of(stages,
                          [](const SavedStage& stage) { return stage.trace.control != nullptr; }))
    fail(ErrorCode::unsupported, "save: the graph has control flow, expected a source for it");

  HeaderWriter header;
  header.string(choices(Precision{})[static_cast<int>(shared.policy().precision)]);
  header.restrictions(shared.policy());
  header.declarations(graph);
  header.inputs(graph.inputs);
  header.strings(shared.output_names());
  header.number(weights.size());
  for (const auto& [name, weight] : weights) {
    header.string(name);
    header.array(weight);
  }
  header.string(by_source ? graph.source->format : "");
  header.string(by_source ? graph.source->definition : "");
  header.number(stages.size());
  for (const SavedStage& stage : stages) header.stage(stage);
  return header;
}

ModelFile read(FileReader file) {
  file.string(kMagic.size());
  const std::uint64_t version = file.number();
  if (version < 1 || version > kVersion)
    fail(ErrorCode::unsupported, "it has format version ", version, ", expected 1 to ", kVersion);
  const std::string bytes = file.string(static_cast<std::int64_t>(file.number()));
  if (digest(bytes) != file.string(kDigestSize)) fail(ErrorCode::store, "its checksum is wrong");

  HeaderReader header(bytes, file);
  ModelFile saved;
  Graph& graph = saved.graph;
  const auto precision = find_name(choices(Precision{}), header.string());
  if (!precision) fail(ErrorCode::unsupported, "its precision is unknown");
  saved.precision = static_cast<Precision>(*precision);
  if (version > 1) {
    saved.restrictions = header.restrictions();
    header.declarations(graph);
  }
  graph.inputs = header.inputs();
  graph.outputs = header.strings();
  for (std::uint64_t left = header.number(); left > 0; --left) {
    const std::string name = header.owned_string();
    graph.weights[name] = header.array();
  }
  const Graph::Source source{header.owned_string(), header.owned_string()};
  if (version == 1) graph.symbolic_sizes = graph.axis_names_are_hints = source.format == "onnx";
  std::vector<SavedStage> stages;
  for (std::uint64_t left = header.number(); left > 0; --left)
    stages.push_back(version == 1 ? header.stage_of_version_1(graph) : header.stage());
  if (!header.at_end() || !file.at_end()) fail(ErrorCode::store, "it has bytes past its end");
  if (!source.format.empty()) graph.source = source;
  graph.body = graph.source ? body_from(source) : body_replaying(std::move(stages), graph);
  return saved;
}

/// `source` is a path or a file's content, and `name` stands for it in errors.
template <class Source>
ModelFile read_named(std::string_view name, const Source& source) {
  try {
    return read(FileReader(source));
  } catch (const Error& error) {
    // A damaged file is an invalid argument, as it is for an ONNX model.
    const ErrorCode code =
        error.code() == ErrorCode::store ? ErrorCode::invalid_argument : error.code();
    fail(code, "cannot load ", name, ": ", error.what());
  }
}

}  // namespace

std::int64_t write_engine_file(const fs::path& file, const SharedState& shared) {
  const HeaderWriter header = header_of(shared);
  ByteWriter start{std::string(kMagic)};
  start.number(kVersion);
  start.string(header.bytes);
  start.bytes += digest(header.bytes);

  std::vector<std::string_view> parts = {start.bytes};
  std::int64_t bytes = std::ssize(start.bytes);
  for (const Array& array : header.arrays) bytes += std::ssize(parts.emplace_back(bytes_of(array)));
  write_file(file, parts);
  return bytes;
}

bool is_engine_file(const fs::path& file) {
  // Opening a pipe would wait for its writer.
  if (std::error_code error; !fs::is_regular_file(file, error)) return false;
  std::string start(kMagic.size(), '\0');
  start.resize(
      std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start)).gcount());
  return begins_as_engine_file(start);
}

bool begins_as_engine_file(std::string_view bytes) {
  return !bytes.empty() && kMagic.starts_with(bytes.substr(0, kMagic.size()));
}

ModelFile read_engine_file(const fs::path& file) {
  ModelFile saved = read_named(file.string(), file);
  saved.files = {file};
  return saved;
}

ModelFile parse_engine_file(std::string_view bytes) {
  return read_named("the engine", std::span(bytes.data(), bytes.size()));
}

}  // namespace opweave::graph
