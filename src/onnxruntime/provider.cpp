// The library's entry points, and the provider that each session gets.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "opweave/info.hpp"
#include "region.hpp"
#include "settings.hpp"
#include "support.hpp"

namespace opweave::onnxruntime {
namespace {

/// How a session's nodes were shared out.
struct Report {
  struct Left {
    std::string name;
    std::string op;
    std::string reason;
  };

  std::string model;
  /// The number of nodes in each region, without those of their subgraphs.
  std::vector<std::size_t> regions;
  /// For the main graph and each subgraph. ONNX Runtime may ask about a graph more than once.
  std::map<std::string, std::vector<Left>> left;
};

/// The reports of the sessions that exist, from the oldest on. It is never destroyed, since a
/// session may outlive the static objects.
struct Reports {
  static Reports& all() {
    static auto* const reports = new Reports;
    return *reports;
  }

  std::mutex mutex;
  std::vector<const Report*> list;
};

std::string first_output_of(const OrtNode* node) {
  const std::vector<const OrtValueInfo*> outputs = outputs_of(node);
  return outputs.empty() ? "" : name_of(outputs[0]);
}

/// ONNX Runtime expands this operator into a Loop, and then asks about that.
bool will_be_inlined(const OrtNode* node) {
  return std::string_view(get(api->Node_GetOperatorType, node)) == "SequenceMap";
}

class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions* options, const OrtLogger* logger)
      : OrtEp(), settings_(options), support_(settings_.policy), logger_(logger) {
    ort_version_supported = kApiVersion;
    GetName = [](const OrtEp*) noexcept { return kProviderName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
      return guarded([&] { static_cast<Provider*>(self)->claim(graph, claims); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, std::size_t count,
                 OrtNodeComputeInfo** regions, OrtNode**) noexcept {
      return guarded(
          [&] { static_cast<Provider*>(self)->compile({graphs, count}, fused, regions); });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** regions, std::size_t count) noexcept {
      for (OrtNodeComputeInfo* region : std::span(regions, count))
        delete static_cast<Region*>(region);
    };
    const std::scoped_lock lock(Reports::all().mutex);
    Reports::all().list.push_back(&report_);
  }

  Provider(const Provider&) = delete;
  Provider& operator=(const Provider&) = delete;

  ~Provider() {
    const std::scoped_lock lock(Reports::all().mutex);
    std::erase(Reports::all().list, &report_);
  }

 private:
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) {
    const Opsets opsets = opsets_of(graph);
    const OrtNode* const parent = get(api->Graph_GetParentNode, graph);
    // Subgraphs come first. One whose node will be taken whole or inlined must stay as it is until
    // then.
    const bool comes_later =
        parent != nullptr && (will_be_inlined(parent) || !support_.refusal_of(parent, opsets));
    const std::vector<const OrtNode*> nodes =
        comes_later ? std::vector<const OrtNode*>() : nodes_of(graph);
    if (parent == nullptr) {
      for (const OrtValueInfo* input : list(api->Graph_GetNumInputs, api->Graph_GetInputs, graph))
        checked_.insert(name_of(input));
    }

    std::vector<bool> taken;
    std::vector<Report::Left> left;
    for (const OrtNode* node : nodes) {
      const std::string_view owner = provider_of(node);
      const std::optional<std::string> refusal =
          owner.empty() ? support_.refusal_of(node, opsets) : text(owner, " has it");
      taken.push_back(!refusal);
      if (!refusal || owner == kProviderName) continue;
      const std::string name = get(api->Node_GetName, node);
      left.push_back({name.empty() ? first_output_of(node) : name,
                      get(api->Node_GetOperatorType, node), *refusal});
      const std::string line = text("opweave leaves '", left.back().name, "': ", *refusal);
      check(
          api->Logger_LogMessage(logger_, ORT_LOGGING_LEVEL_INFO, line.c_str(), "opweave", 0, ""));
    }
    const OrtNodeFusionOptions options{kApiVersion, /*drop_constant_initializers=*/true};
    for (const std::vector<const OrtNode*>& region : find_regions(nodes, taken)) {
      check(api->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(claims, region.data(), region.size(),
                                                               &options));
    }
    const std::scoped_lock lock(Reports::all().mutex);
    report_.model = get(api->Graph_GetModelPath, graph);
    report_.left[text(parent != nullptr ? first_output_of(parent) : "", "/",
                      get(api->Graph_GetName, graph))] = std::move(left);
  }

  // Idle threads of either pool spin for a while. So where ONNX Runtime runs nodes too, the engines
  // use its threads, and otherwise OpenMP's, on which all kernels run at their full speed.
  void compile(std::span<const OrtGraph*> graphs, const OrtNode** fused,
               OrtNodeComputeInfo** results) {
    EngineOptions options = settings_.engine;
    const auto has_nodes = [](const auto& graph) { return !graph.second.empty(); };
    if (std::ranges::any_of(report_.left, has_nodes))
      options.thread_pool = host_threads(static_cast<int>(settings_.policy.threads));
    std::vector<std::unique_ptr<Region>> regions;
    for (const OrtGraph* graph : graphs) {
      regions.push_back(std::make_unique<Region>(graph, fused[regions.size()], checked_,
                                                 settings_.policy, options));
      const std::scoped_lock lock(Reports::all().mutex);
      report_.regions.push_back(get(api->Graph_GetNumNodes, graph));
    }
    for (std::unique_ptr<Region>& region : regions) *results++ = region.release();
  }

  Settings settings_;
  Support support_;
  const OrtLogger* logger_;
  /// The main graph's inputs. Its subgraphs are compiled before this is filled.
  std::set<std::string> checked_;
  Report report_;
};

OrtStatus* offer_the_cpu(OrtEpFactory* factory, const OrtHardwareDevice* const* devices,
                         std::size_t count, OrtEpDevice** offers, std::size_t most,
                         std::size_t* offered) noexcept {
  *offered = 0;
  for (const OrtHardwareDevice* device : std::span(devices, count)) {
    if (most == 0 || api->HardwareDevice_Type(device) != OrtHardwareDeviceType_CPU) continue;
    *offered = 1;
    return api->GetEpApi()->CreateEpDevice(factory, device, nullptr, nullptr, offers);
  }
  return nullptr;
}

/// ONNX Runtime calls some of these without looking whether they are there.
OrtEpFactory make_factory() {
  OrtEpFactory factory{};
  factory.ort_version_supported = kApiVersion;
  factory.GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "opweave"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept {
    static const std::string number(version());
    return number.c_str();
  };
  factory.GetSupportedDevices = offer_the_cpu;
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                        const OrtKeyValuePairs* const*, std::size_t,
                        const OrtSessionOptions* options, const OrtLogger* logger,
                        OrtEp** provider) noexcept {
    return guarded([&] { *provider = std::make_unique<Provider>(options, logger).release(); });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** none) noexcept -> OrtStatus* {
    *none = nullptr;
    return nullptr;
  };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*,
                                  OrtDataTransferImpl** none) noexcept -> OrtStatus* {
    *none = nullptr;
    return nullptr;
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

std::string reports_as_json() {
  nlohmann::json all = nlohmann::json::array();
  const std::scoped_lock lock(Reports::all().mutex);
  for (const Report* report : Reports::all().list) {
    nlohmann::json left = nlohmann::json::array();
    for (const auto& [graph, nodes] : report->left) {
      for (const auto& [name, op, reason] : nodes)
        left.push_back({{"name", name}, {"op", op}, {"reason", reason}});
    }
    all.push_back({{"model", report->model}, {"regions", report->regions}, {"left", left}});
  }
  return all.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

}  // namespace
}  // namespace opweave::onnxruntime

// The first two names are ONNX Runtime's.
// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)

extern "C" OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* host,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                        std::size_t /*most*/, std::size_t* count) {
  using namespace opweave::onnxruntime;
  api = host->GetApi(kApiVersion);
  if (api == nullptr)
    return host->GetApi(1)->CreateStatus(ORT_FAIL, "opweave needs ONNX Runtime 1.23 or later");
  static OrtEpFactory factory = make_factory();
  factories[0] = &factory;
  *count = 1;
  return nullptr;
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* /*factory*/) { return nullptr; }

/// The reports of the sessions that exist, as JSON. The text lasts until this thread's next call.
extern "C" const char* opweave_onnxruntime_report() {
  thread_local std::string json;
  json = opweave::onnxruntime::reports_as_json();
  return json.c_str();
}

#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
