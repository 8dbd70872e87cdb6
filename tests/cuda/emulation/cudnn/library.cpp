#include "cuda/emulation/cudnn/library.hpp"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "core/system/environment.hpp"
#include "cuda/emulation/cudnn/execution.hpp"
#include "cuda/emulation/machine.hpp"
#include "cuda/emulation/memory.hpp"
#include "cuda/emulation/streams.hpp"
#include "cuda/emulation/threads.hpp"
#include "opweave/extend/text.hpp"

// The names are the linker's and cuDNN's.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)

struct cudnnContext {
  int device;
  cudaStream_t stream = nullptr;
};

extern "C" {
decltype(cudnnGetVersion) __real_cudnnGetVersion;
decltype(cudnnBackendDestroyDescriptor) __real_cudnnBackendDestroyDescriptor;
decltype(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute;
decltype(cudnnBackendGetAttribute) __real_cudnnBackendGetAttribute;
decltype(cudnnBackendFinalize) __real_cudnnBackendFinalize;
}

namespace opweave::emulation {
namespace {

using Id = cudnnBackendDescriptor_t;

struct Plan {
  std::shared_ptr<const Description> engine;
  std::int64_t workspace = 0;
  /// Empty if cuDNN has no plan behind it.
  std::string json = {};

  std::string encode() const {
    ByteWriter writer;
    engine->write(writer);
    writer.number(workspace);
    writer.string(json);
    return writer.bytes;
  }

  static Plan decode(std::string_view bytes) {
    ByteReader reader(bytes);
    return {Description::read(reader), static_cast<std::int64_t>(reader.number()),
            std::string(reader.string())};
  }
};

struct Known {
  std::shared_ptr<Description> description = std::make_shared<Description>();
  /// Of a plan that is built from an engine.
  Id configuration = nullptr;
  std::optional<Plan> plan;
  /// cuDNN has not finalized it, so it answers every question with nothing.
  bool is_hollow = false;
};

std::unordered_map<Id, Known>& known() {
  static auto* const all = new std::unordered_map<Id, Known>;
  return *all;
}

/// As published for the H100 SXM.
cudnnStatus_t describe_h100(Id properties) {
  const std::string json = text(
      R"({"deviceName":"Emulated H100","deviceVer":900,"cudaDeviceId":0,"pciDeviceId":0,)",
      R"("isTccDriver":0,"supportCoopLaunch":1,"warpSize":32,"maxThreadsPerBlock":1024,)",
      R"("maxThreadsPerSM":2048,"maxCtasPerSM":32,"maxRegistersPerSM":65536,"regsPerBlock":65536,)",
      R"("maxSharedMemoryPerBlock":49152,"maxSharedMemoryPerBlockOptin":232448,)",
      R"("reservedSharedMemoryPerBlock":1024,"l2CacheSize":52428800,"totalGlobalMem":85017493504,)",
      R"("smClockRateKHz":1980000,"memClockRateKHz":2619000,"maxBlockSize":[1024,1024,64],)",
      R"("maxGridSize":[2147483647,65535,65535],"multiProcessorCount":)", machine().multiprocessors,
      R"(,"driverVer":)", machine().driver, "}");
  return __real_cudnnBackendSetAttribute(properties, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                         CUDNN_TYPE_CHAR, std::ssize(json) + 1, json.c_str());
}

/// What stands in for a handle.
Id h100() {
  static const auto properties = [] {
    Id made = nullptr;
    cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made);
    describe_h100(made);
    __real_cudnnBackendFinalize(made);
    return made;
  }();
  return properties;
}

std::size_t size_of(cudnnBackendAttributeType_t type) {
  switch (type) {
    case CUDNN_TYPE_CHAR:
    case CUDNN_TYPE_BOOLEAN: return 1;
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR: return 8;
    case CUDNN_TYPE_FRACTION: return sizeof(cudnnFraction_t);
    default: return 4;
  }
}

template <class T>
std::vector<T> ask(Id id, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                   std::int64_t count) {
  std::vector<T> answer(count);
  const auto status = __real_cudnnBackendGetAttribute(id, name, type, count, &count, answer.data());
  answer.resize(status == CUDNN_STATUS_SUCCESS ? count : 0);
  return answer;
}

std::string json_of(Id plan) {
  constexpr auto kJson = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
  std::int64_t size = 0;
  __real_cudnnBackendGetAttribute(plan, kJson, CUDNN_TYPE_CHAR, 0, &size, nullptr);
  const std::vector<char> json = ask<char>(plan, kJson, CUDNN_TYPE_CHAR, size);
  require(!json.empty(), "cuDNN could not serialize a plan");
  return {json.begin(), json.end()};
}

/// An engine's descriptor may be gone by the time that its plan is built.
void record_notes(Id engine, Description& description) {
  for (const auto& [name, type] :
       {std::pair{CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE},
        {CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE}}) {
    const std::vector<int> notes = ask<int>(engine, name, type, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    const auto* const bytes = reinterpret_cast<const char*>(notes.data());
    description.values[name].assign(bytes, bytes + (notes.size() * sizeof(int)));
  }
}

cudnnStatus_t build(Id id, Known& self) {
  if (cudnn().build_status != 0) return static_cast<cudnnStatus_t>(cudnn().build_status);
  const auto configuration = self.configuration;
  Plan plan{known().at(configuration).description->parts.at(CUDNN_ATTR_ENGINECFG_ENGINE)[0]};
  const bool is_compiled =
      std::ranges::count(plan.engine->list<int>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE),
                         CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
  self.is_hollow = is_compiled && !cudnn().compiles;
  if (!self.is_hollow) {
    const cudnnStatus_t status = __real_cudnnBackendFinalize(id);
    // It got as far as loading its code.
    self.is_hollow = status == CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER;
    if (status != CUDNN_STATUS_SUCCESS && !self.is_hollow) return status;
  }
  const auto workspace =
      ask<std::int64_t>(self.is_hollow ? configuration : id,
                        self.is_hollow ? CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE
                                       : CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                        CUDNN_TYPE_INT64, 1);
  plan.workspace = workspace.at(0);
  if (!self.is_hollow) plan.json = json_of(id);
  cudnn().notes = plan.engine->list<int>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE);
  self.plan = std::move(plan);
  ++cudnn().built;
  ++cudnn().plans;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t load(Id id, Known& self, std::string_view bytes) {
  self.plan = Plan::decode(bytes);
  ++cudnn().loaded;
  ++cudnn().plans;
  const std::string& json = self.plan->json;
  self.is_hollow = json.empty();
  cudnn().loaded_hollow += self.is_hollow ? 1 : 0;
  if (self.is_hollow) return CUDNN_STATUS_SUCCESS;
  return __real_cudnnBackendSetAttribute(id, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION,
                                         CUDNN_TYPE_CHAR, std::ssize(json), json.data());
}

}  // namespace

Cudnn& cudnn() {
  static auto* const state = new Cudnn;
  return *state;
}

extern "C" {

std::size_t __wrap_cudnnGetVersion() {
  static const std::size_t version =
      std::stoul(environment("OPWEAVE_EMULATED_CUDNN").value_or(text(__real_cudnnGetVersion())));
  return version;
}

cudnnStatus_t __wrap_cudnnCreate(cudnnHandle_t* handle) {
  const auto lock = enter_runtime();
  if (check_beside_captures() != cudaSuccess) return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
  *handle = new cudnnContext{current_device()};
  ++cudnn().handles;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnGetStream(cudnnHandle_t handle, cudaStream_t* stream) {
  *stream = handle->stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnBackendDestroyDescriptor(Id id) {
  const auto lock = enter_runtime();
  if (const auto entry = known().extract(id); entry && entry.mapped().plan) --cudnn().plans;
  return __real_cudnnBackendDestroyDescriptor(id);
}

cudnnStatus_t __wrap_cudnnBackendSetAttribute(Id id, cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, std::int64_t count,
                                              const void* values) {
  const auto lock = enter_runtime();
  Known& self = known()[id];
  const auto* const bytes = static_cast<const char*>(values);
  if (name == CUDNN_ATTR_DEVICEPROP_DEVICE_ID) return describe_h100(id);
  if (name == CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION)
    return load(id, self, std::string_view(bytes, count));
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
    const auto properties = h100();
    return __real_cudnnBackendSetAttribute(id, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP,
                                           CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                           static_cast<const void*>(&properties));
  }
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const std::span parts(static_cast<const Id*>(values), count);
    for (const auto part : parts)
      self.description->parts[name].push_back(known()[part].description);
    if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) self.configuration = parts[0];
  } else {
    self.description->values[name].assign(bytes, count * size_of(type));
  }
  return __real_cudnnBackendSetAttribute(id, name, type, count, values);
}

cudnnStatus_t __wrap_cudnnBackendFinalize(Id id) {
  const auto lock = enter_runtime();
  Known& self = known()[id];
  if (self.description->has(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)) return build(id, self);
  if (self.is_hollow) return CUDNN_STATUS_SUCCESS;
  if (self.description->has(CUDNN_ATTR_ENGINEHEUR_MODE)) ++cudnn().queries;
  const cudnnStatus_t status = __real_cudnnBackendFinalize(id);
  if (self.description->has(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)) record_notes(id, *self.description);
  return status;
}

cudnnStatus_t __wrap_cudnnBackendGetAttribute(Id id, cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, std::int64_t room,
                                              std::int64_t* count, void* values) {
  const auto lock = enter_runtime();
  const auto found = known().find(id);
  if (found == known().end() || (!found->second.is_hollow && !found->second.plan))
    return __real_cudnnBackendGetAttribute(id, name, type, room, count, values);
  const Known& self = found->second;
  if (name == CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION) {
    const std::string bytes = self.plan->encode();
    *count = std::ssize(bytes);
    if (room > 0) bytes.copy(static_cast<char*>(values), room);
  } else if (!self.is_hollow) {
    return __real_cudnnBackendGetAttribute(id, name, type, room, count, values);
  } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    *static_cast<std::int64_t*>(values) = self.plan->workspace;
  } else {
    *count = 0;
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) known()[*static_cast<Id*>(values)].is_hollow = true;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t __wrap_cudnnBackendExecute(cudnnHandle_t handle, Id id, Id variant_pack) {
  const auto lock = enter_runtime();
  require(handle->device == current_device(), "a cuDNN handle was used on another device");
  const Plan& plan = *known().at(id).plan;
  const Description& pack = *known().at(variant_pack).description;
  auto* const workspace = pack.get<std::byte*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  require(plan.workspace == 0 || (is_device_memory(workspace) &&
                                  reinterpret_cast<std::uintptr_t>(workspace) % 16 == 0),
          "a cuDNN plan got no workspace, or a misaligned one");
  const Cudnn::Run run{id, handle, handle->stream,
                       plan.engine->get(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)};
  const double seconds = cudnn().on_run ? cudnn().on_run(run) : 0;
  const auto work = bind_graph(plan.engine->parts.at(CUDNN_ATTR_ENGINE_OPERATION_GRAPH)[0], pack);
  const bool dry = machine().dry;
  const cudaError_t status = enqueue(handle->stream, [=, bytes = plan.workspace] {
    if (dry) return;
    std::fill_n(workspace, bytes, std::byte{0xFF});
    work();
    machine().seconds += seconds;
  });
  return status == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED_CUDART;
}

}  // extern "C"

}  // namespace opweave::emulation

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
