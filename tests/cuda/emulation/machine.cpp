#include "cuda/emulation/machine.hpp"

#include <cstring>
#include <map>
#include <string_view>

#include "core/system/environment.hpp"
#include "cuda/emulation/threads.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::emulation {
namespace {

thread_local int device_of_thread = 0;
thread_local bool thread_has_context = false;

std::int64_t setting(const char* name, std::int64_t usual) {
  const std::optional<std::string> value = environment(name);
  return value ? std::stoll(*value) : usual;
}

}  // namespace

Machine& machine() {
  static auto* const state = [] {
    const bool dry = setting("OPWEAVE_EMULATION_DRY", 0) != 0;
    // A dry run needs only addresses, so it can have all the memory of an H100.
    const std::int64_t gigabytes = dry ? 80 : 8;
    return new Machine{setting("OPWEAVE_EMULATED_MULTIPROCESSORS", 132),
                       setting("OPWEAVE_EMULATED_DRIVER", 13000),
                       setting("OPWEAVE_EMULATED_MEMORY", gigabytes << 30), dry};
  }();
  return *state;
}

std::unique_lock<std::recursive_mutex> enter_runtime() {
  require(!machine().driver_is_gone, "the runtime was called after the driver had gone");
  static auto* const mutex = new std::recursive_mutex;
  return std::unique_lock(*mutex);
}

int current_device() { return device_of_thread; }
bool has_driver_context() { return thread_has_context; }

}  // namespace opweave::emulation

using namespace opweave::emulation;

std::int64_t opweave_emulation_get(const char* name) {
  const Machine& m = machine();
  const std::map<std::string_view, std::int64_t> fields = {{"dry", m.dry},
                                                           {"memory", m.memory},
                                                           {"enqueued", m.enqueued},
                                                           {"waits", m.waits},
                                                           {"allocations", m.allocations},
                                                           {"launches", m.launches},
                                                           {"copies", m.copies},
                                                           {"copied_bytes", m.copied_bytes}};
  const auto found = fields.find(name);
  return found == fields.end() ? -1 : found->second;
}

void opweave_emulation_set(const char* name, std::int64_t value) {
  const auto lock = enter_runtime();
  if (std::string_view(name) == "dry") {
    machine().dry = value != 0;
  } else {
    require(std::string_view(name) == "memory", "only dry and memory can be set");
    machine().memory = value;
  }
}

// The names are the runtime's, and its parameters' need not be.
// NOLINTBEGIN(readability-identifier-naming)

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  std::strcpy(properties->name, "Emulated H100");
  properties->major = 9;
  properties->minor = 0;
  properties->multiProcessorCount = static_cast<int>(machine().multiprocessors);
  properties->totalGlobalMem = machine().memory;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = static_cast<int>(machine().driver);
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  const auto lock = enter_runtime();
  *device = device_of_thread;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kDevices) return cudaErrorInvalidDevice;
  device_of_thread = device;
  thread_has_context = true;
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
  thread_local std::string message;
  message = opweave::text("error ", static_cast<int>(error));
  return message.c_str();
}

// NOLINTEND(readability-identifier-naming)
