// The formats that graphs come in: our own file, ONNX, and those that the application registers.

#include <algorithm>

#include "core/system/fork_safety.hpp"
#include "core/system/plugin.hpp"
#include "engine/files/engine_file.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

struct Formats {
  static Formats& get() {
    static auto* const formats = new Formats;
    return *formats;
  }

  ForkSafeMutex mutex;
  std::map<std::string, std::function<Graph::Body(std::string_view)>> makers;
};

using LoadOnnx = void (*)(const std::filesystem::path& file, ModelFile& model);
using ParseOnnx = void (*)(std::string_view bytes, const std::filesystem::path& folder,
                           ModelFile& model);

/// The ONNX plug-in's loader, or null in a build without ONNX. Opening the plug-in also registers
/// its format.
LoadOnnx open_onnx() {
  return reinterpret_cast<LoadOnnx>(plugin_function(OPWEAVE_ONNX_LIBRARY, "opweave_onnx_load"));
}

[[noreturn]] void reject_without_onnx(std::string_view where) {
  fail(ErrorCode::unsupported, "there is no saved engine ", where,
       ", and no " OPWEAVE_ONNX_LIBRARY
       " beside the library to read ONNX; build with OPWEAVE_ONNX=ON");
}

std::optional<std::int64_t> tighter(std::optional<std::int64_t> a, std::optional<std::int64_t> b) {
  return a && b ? std::min(a, b) : a ? a : b;
}

}  // namespace

void register_graph_format(std::string format,
                           std::function<Graph::Body(std::string_view)> make_body) {
  const std::scoped_lock lock(Formats::get().mutex);
  Formats::get().makers[std::move(format)] = std::move(make_body);
}

Graph::Body graph::body_from(const Graph::Source& source) {
  if (source.format == "onnx") open_onnx();
  std::unique_lock lock(Formats::get().mutex);
  const auto found = Formats::get().makers.find(source.format);
  if (found == Formats::get().makers.end()) {
    fail(ErrorCode::unsupported, "its graph is in the format '", source.format,
         "', which this program does not read");
  }
  const auto make_body = found->second;
  lock.unlock();
  return make_body(source.definition);
}

ModelFile read_model_file(const std::filesystem::path& file) {
  if (graph::is_engine_file(file)) return graph::read_engine_file(file);
  const LoadOnnx load_onnx = open_onnx();
  if (load_onnx == nullptr) reject_without_onnx("at " + file.string());
  ModelFile model;
  load_onnx(file, model);
  return model;
}

ModelFile parse_model_file(std::string_view bytes, const std::filesystem::path& folder) {
  if (graph::begins_as_engine_file(bytes)) return graph::parse_engine_file(bytes);
  const auto parse_onnx =
      reinterpret_cast<ParseOnnx>(plugin_function(OPWEAVE_ONNX_LIBRARY, "opweave_onnx_parse"));
  if (parse_onnx == nullptr) reject_without_onnx("in these bytes");
  ModelFile model;
  parse_onnx(bytes, folder, model);
  return model;
}

Policy ModelFile::policy(Policy base) const {
  base.precision = precision.value_or(base.precision);
  base.winograd = base.winograd && restrictions.winograd;
  base.deterministic = base.deterministic || restrictions.deterministic;
  base.winograd_limit = tighter(base.winograd_limit, restrictions.winograd_limit);
  base.workspace_limit = tighter(base.workspace_limit, restrictions.workspace_limit);
  base.int8_activations = base.int8_activations || restrictions.int8_activations;
  if (restrictions.weight_bits != 0) base.weight_bits = restrictions.weight_bits;
  if (restrictions.weight_bits != 0 || restrictions.weight_group_size != Policy().weight_group_size)
    base.weight_group_size = restrictions.weight_group_size;
  // A saved `only` names kernels of the device that it was saved from. On another type of device it
  // would leave nothing to run.
  if (base.only.empty() && base.device.type == restrictions.device.type)
    base.only = restrictions.only;
  for (const std::string& kernel : restrictions.deny) {
    if (std::ranges::count(base.deny, kernel) == 0) base.deny.push_back(kernel);
  }
  return base;
}

Engine load_engine(const std::filesystem::path& file, const EngineOptions& options) {
  ModelFile model = read_model_file(file);
  const Policy policy = model.policy();
  return Engine(std::move(model.graph), policy, options);
}

}  // namespace opweave
