#include "fuzz/readers.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "cli/npy.hpp"
#include "cli/npz.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/onnx.hpp"
#include "opweave/opweave.hpp"
#include "plan/cache/record.hpp"

namespace opweave::testing {
namespace {

/// Larger inputs would only make the runs slow.
constexpr std::int64_t kMostElements = 1 << 14;

void require(bool condition, const char* what) {
  if (!condition) throw std::logic_error(what);
}

std::filesystem::path file_of(std::string_view bytes) {
  static const std::string path = text("/proc/self/fd/", memfd_create("input", 0));
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

void run(Graph graph) {
  Engine engine(std::move(graph), {.threads = 1,
                                   .cache_dir = "",
                                   .memory_limit = 64 << 20,
                                   .operation_limit = 1e8,
                                   .trip_limit = 1000});
  NamedArrays inputs;
  for (const std::int64_t dynamic : {2, 3, 1}) {
    for (const auto& [name, dtype, dimensions] : engine.inputs()) {
      Shape shape;
      for (const Dimension& dimension : dimensions.value_or(std::vector<Dimension>{2, 3}))
        shape.push_back(dimension.size == Dimension::kDynamic ? dynamic : dimension.size);
      if (shape.product() > kMostElements) return;
      inputs[name] = fill({shape, dtype, 1});
    }
    engine.run(inputs);
  }
  const EngineReport report = engine.explain(inputs);
  for (const std::string& shown : {to_string(report), to_graphviz(report)})
    require(shown.find('\x1B') == std::string::npos, "a name is not shown as text");
}

/// The first byte is the rank.
void layout(std::string_view bytes) {
  if (bytes.empty()) return;
  const Shape shape = Dims::filled(static_cast<unsigned char>(bytes[0]) % (kMaxRank + 1), 3);
  const Descriptor descriptor(DType::f32, shape, bytes.substr(1));
  require(Descriptor(DType::f32, shape, descriptor.layout()).matches(descriptor),
          "a layout's name does not give it back");
}

void npy(std::string_view bytes) {
  if (cli::Npz::recognizes(bytes)) {
    const cli::Npz archive(bytes);
    for (std::size_t i = 0; i < archive.names().size(); ++i) archive.read(i);
    return;
  }
  const Array array = cli::parse_npy(bytes);
  require(array.size() <= std::ssize(bytes), "an array is larger than its file");
  array.to_vector<double>();
}

void onnx_model(std::string_view bytes) { run(onnx::parse(bytes)); }

/// No mutation would get past the header's checksum, so it is made right.
void engine_file(std::string_view bytes) {
  constexpr std::size_t kHeader = 23;
  std::string mended(bytes);
  if (bytes.size() > kHeader) {
    const std::string_view header = ByteReader(bytes.substr(kHeader)).string();
    mended.replace(kHeader + sizeof(std::uint64_t) + header.size(), 16, digest(header));
  }
  run(read_model_file(file_of(mended)).graph);
}

/// The bytes are a whole file of packed weights. Then they are its index after the sound identity,
/// under a right checksum. The engine must give its answer whatever the file holds.
void weights_file(std::string_view bytes) {
  static const std::filesystem::path path =
      std::filesystem::temp_directory_path() / text("opweave-fuzz-", getpid(), ".weights");
  const auto answer = [] {
    const auto body = [](const NamedArrays& a) {
      return std::vector{linear(a.at("x"), a.at("w"))};
    };
    const Array x = fill({{64, 64}, DType::f32, 1});
    Engine engine({{{"x"}}, {{"w", x}}, body}, {.threads = 1, .cache_dir = ""},
                  {.weights_file = path});
    require(engine.run({{"x", x}})[0].to_vector() == std::vector<float>(x.size(), 64),
            "a file of packed weights has changed the answer");
    std::ostringstream content;
    content << std::ifstream(path, std::ios::binary).rdbuf();
    std::filesystem::remove(path);
    return content.str();
  };
  set_warning_handler([](const std::string&) {});
  static const std::string sound = answer();
  constexpr std::size_t kMagicAndVersion = 24;
  const std::string_view index =
      ByteReader(std::string_view(sound).substr(kMagicAndVersion)).string();
  ByteWriter other_index;
  other_index.string(ByteReader(index).string());
  other_index.bytes += bytes;
  ByteWriter tampered{sound.substr(0, kMagicAndVersion)};
  tampered.string(other_index.bytes);
  tampered.bytes += digest(other_index.bytes);
  tampered.bytes += sound.substr(std::min(tampered.bytes.size(), sound.size()));
  for (const std::string_view content : {bytes, std::string_view(tampered.bytes)}) {
    std::ofstream(path, std::ios::binary) << content;
    answer();
  }
}

/// Holds sound entries, and gives each with another payload if it is told one.
class Tampered : public Store {
 public:
  std::optional<std::string> load(const std::string& name) override {
    if (!payload || !records.contains(name)) return std::nullopt;
    Record record = records[name];
    record.payload = *payload;
    return record.encode();
  }
  void save(const std::string& name, std::string_view bytes) override {
    if (!payload) records[name] = Record::decode(bytes);
  }

  std::map<std::string, Record> records;
  std::optional<std::string> payload;
};

/// A call and a graph that look for their entries. seeds.py makes the same ones.
void use(const std::shared_ptr<Store>& store, bool tune) {
  const Policy policy{.threads = 1, .tune = tune, .tune_budget = 0};
  Context context(policy, {}, store);
  const Context::Scope scope(context);
  plan_cache::clear();
  const Array x = fill({{1, 8, 6, 6}, DType::f32, 1});
  const Array weights = freeze(fill({{8, 8, 3, 3}, DType::f32, 1}));
  conv(x, weights);
  const auto body = [](const NamedArrays& a) {
    return std::vector{relu(add(conv(a.at("x"), a.at("w"), {}, {.padding = 1}), a.at("x")))};
  };
  Engine({{{"x"}}, {{"w", weights}}, body}, {.threads = 1}, {.store = store}).run({{"x", x}});
}

/// The bytes are a whole entry, and then a payload under a right key and checksum.
void cache_entry(std::string_view bytes) {
  static const std::shared_ptr<Tampered> store = [] {
    set_warning_handler([](const std::string&) {});
    auto sound = std::make_shared<Tampered>();
    use(sound, true);
    require(sound->records.size() == 2, "the store lacks a plan or a graph");
    return sound;
  }();
  store->payload = bytes;
  use(store, false);
  inspect_entry(bytes.starts_with("opweave") ? std::string(bytes)
                                             : Record{"plan", "", "", std::string(bytes)}.encode());
}

template <Reader read>
void catching(std::string_view bytes) {
  try {
    read(bytes);
  } catch (const Error& error) {
    require(*error.what() != '\0', "an error has no message");
  }
}

}  // namespace

const std::map<std::string, Reader>& readers() {
  static const std::map<std::string, Reader> all = {{"cache_entry", catching<cache_entry>},
                                                    {"engine_file", catching<engine_file>},
                                                    {"graph", build_graph},
                                                    {"layout", catching<layout>},
                                                    {"npy", catching<npy>},
                                                    {"onnx", catching<onnx_model>},
                                                    {"weights_file", catching<weights_file>}};
  return all;
}

}  // namespace opweave::testing
