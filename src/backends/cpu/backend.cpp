#include "backends/cpu/backend.hpp"

#include <fstream>

#include "backends/cpu/gemm/loop_gemm.hpp"
#include "backends/cpu/onednn/kernels.hpp"
#include "core/names.hpp"
#include "core/system/environment.hpp"
#include "kernels/cpu/simd/isa.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::cpu {
namespace {

constexpr bool kHasOneDnn = OPWEAVE_HAS_ONEDNN != 0;

kernels::IsaCap isa_cap_from_environment() {
  static constexpr std::string_view kNames[] = {"baseline", "avx2", "avx_vnni", "none"};
  const std::string value = environment("OPWEAVE_MAX_ISA").value_or("none");
  const auto index = find_name(kNames, value);
  if (!index) {
    fail(ErrorCode::invalid_argument, "OPWEAVE_MAX_ISA is '", value, "', expected one of ",
         join(kNames));
  }
  return static_cast<kernels::IsaCap>(*index);
}

void cap_isa() {
  const kernels::IsaCap cap = isa_cap_from_environment();
  kernels::cap_isa(cap);
  if constexpr (kHasOneDnn) onednn::cap_isa(cap);
}

std::string onednn_version() {
  if constexpr (kHasOneDnn) return onednn::version();
  return "none (built without it)";
}

/// The first processor's name and model numbers, where the system tells them.
std::string processor() {
  static constexpr std::string_view kFields[] = {"model name", "cpu family", "model",
                                                 "cpu implementer", "cpu part"};
  std::vector<std::string> parts;
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && !line.empty();) {
    const std::string field = line.substr(0, line.find_first_of("\t:"));
    const std::size_t colon = line.find(": ");
    if (colon == std::string::npos || !find_name(kFields, field)) continue;
    if (field == "model name") {
      parts.insert(parts.begin(), line.substr(colon + 2));
    } else {
      parts.push_back(text(field, " ", line.substr(colon + 2)));
    }
  }
  return parts.empty() ? "unknown" : join(parts);
}

}  // namespace

BackendInfo describe() {
  cap_isa();
  return {"cpu",
          "",
          {{"processor", processor()},
           {"instruction set", text(kernels::isa_name())},
           {"oneDNN", onednn_version()},
           {"Highway", kernels::highway_version()}}};
}

void add_kernels(std::vector<Kernel>& kernels) {
  cap_isa();
#define OW_ADD(family) add_##family##_kernels(kernels);
  OW_CPU_FAMILIES(OW_ADD)
#undef OW_ADD
  if constexpr (kHasOneDnn) {
    onednn::add_kernels(kernels);
  } else {
    add_float_loop_kernels(kernels);
  }
}

int default_thread_count() { return kernels::available_threads(); }
ThreadPool* use_thread_pool(ThreadPool* pool) { return kernels::use_thread_pool(pool); }

}  // namespace opweave::cpu
