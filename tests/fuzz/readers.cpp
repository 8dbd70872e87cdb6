#include "fuzz/readers.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>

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
  Engine engine(std::move(graph), {.threads = 1, .cache_dir = ""});
  NamedArrays inputs;
  for (const auto& [name, dtype, dimensions] : engine.inputs()) {
    Shape shape;
    for (const Dimension& dimension : dimensions.value_or(std::vector<Dimension>{2, 3}))
      shape.push_back(dimension.size == Dimension::kDynamic ? 2 : dimension.size);
    if (shape.product() > kMostElements) return;
    inputs[name] = fill({shape, dtype, 1});
  }
  engine.run(inputs);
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
                                                    {"layout", catching<layout>},
                                                    {"npy", catching<npy>},
                                                    {"onnx", catching<onnx_model>}};
  return all;
}

}  // namespace opweave::testing
