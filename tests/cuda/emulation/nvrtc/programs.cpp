// NVRTC's calls, which pass through to the real library, and the runtime's calls for libraries.

#include "cuda/emulation/nvrtc/programs.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <nvrtc.h>

#include <cstring>
#include <list>
#include <map>
#include <set>
#include <sstream>
#include <vector>

#include "cuda/emulation/machine.hpp"
#include "cuda/emulation/streams.hpp"
#include "cuda/emulation/threads.hpp"
#include "plan/cache/record.hpp"

// The names are the linker's and CUDA's.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)

extern "C" {
decltype(nvrtcCreateProgram) __real_nvrtcCreateProgram;
decltype(nvrtcCompileProgram) __real_nvrtcCompileProgram;
decltype(nvrtcGetCUBINSize) __real_nvrtcGetCUBINSize;
decltype(nvrtcGetCUBIN) __real_nvrtcGetCUBIN;
}

struct CUkern_st {
  const CUlib_st* library;
  std::string name;
  /// Built at the first launch that is not dry.
  const opweave::emulation::HostKernel* host = nullptr;
};

struct CUlib_st {
  std::string cubin;
  std::string source;
  std::list<CUkern_st> kernels = {};
  bool is_unloaded = false;
};

namespace opweave::emulation {
namespace {

constexpr std::string_view kMark = "emulated";

using Headers = std::map<std::string, std::string>;

/// The source with each header in the place of its `#include`.
std::string flattened(const std::string& source, const Headers& headers,
                      std::set<std::string>& included) {
  std::string whole;
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("#include ")) {
      whole += line + '\n';
      continue;
    }
    const std::size_t start = line.find_first_of("\"<") + 1;
    const std::string name = line.substr(start, line.find_first_of("\">", start) - start);
    const std::string& content = headers.at(name);
    if (!included.insert(name).second && content.starts_with("#pragma once")) continue;
    whole +=
        name.ends_with("/intrinsics.cuh") ? kHostIntrinsics : flattened(content, headers, included);
  }
  return whole;
}

/// Of the program that this thread created last. The backend has one at a time.
thread_local std::string source_of_thread;

std::string image_of(nvrtcProgram program) {
  std::size_t size = 0;
  __real_nvrtcGetCUBINSize(program, &size);
  std::string cubin(size, '\0');
  __real_nvrtcGetCUBIN(program, cubin.data());
  ByteWriter contents;
  contents.string(cubin);
  contents.string(source_of_thread);
  ByteWriter image{std::string(kMark)};
  image.string(contents.bytes);
  return image.bytes + std::string(programs().padding, '\0');
}

}  // namespace

Programs& programs() {
  static Programs state;
  return state;
}

}  // namespace opweave::emulation

using namespace opweave::emulation;

extern "C" {

nvrtcResult __wrap_nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name,
                                      int count, const char* const* contents,
                                      const char* const* names) {
  Headers headers;
  for (int i = 0; i < count; ++i) headers[names[i]] = contents[i];
  std::set<std::string> included;
  source_of_thread = flattened(source, headers, included);
  if (programs().compiling_fails) source = "#error The test wants this to fail.";
  return __real_nvrtcCreateProgram(program, source, name, count, contents, names);
}

nvrtcResult __wrap_nvrtcCompileProgram(nvrtcProgram program, int count,
                                       const char* const* options) {
  const nvrtcResult status = __real_nvrtcCompileProgram(program, count, options);
  if (status == NVRTC_SUCCESS) ++programs().compiles;
  return status;
}

nvrtcResult __wrap_nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) {
  *size = image_of(program).size();
  return NVRTC_SUCCESS;
}

nvrtcResult __wrap_nvrtcGetCUBIN(nvrtcProgram program, char* to) {
  std::ranges::copy(image_of(program), to);
  return NVRTC_SUCCESS;
}

float opweave_emulation_widen_f16(unsigned short bits) {
  return __half2float(__ushort_as_half(bits));
}
unsigned short opweave_emulation_narrow_f16(float value) {
  return __half_as_ushort(__float2half_rn(value));
}
unsigned short opweave_emulation_narrow_bf16(float value) {
  return __bfloat16_as_ushort(__float2bfloat16_rn(value));
}

}  // extern "C"

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption*, void**,
                                unsigned, cudaLibraryOption*, void**, unsigned) {
  const auto lock = enter_runtime();
  if (const cudaError_t status = check_beside_captures(); status != cudaSuccess) return status;
  const auto* const bytes = static_cast<const char*>(code);
  if (programs().loading_fails || std::strncmp(bytes, kMark.data(), kMark.size()) != 0)
    return cudaErrorInvalidKernelImage;
  const std::string_view size(bytes + kMark.size(), sizeof(std::uint64_t));
  opweave::ByteReader contents({size.end(), opweave::ByteReader(size).number()});
  static auto* const all = new std::list<CUlib_st>;
  all->push_back({std::string(contents.string()), std::string(contents.string())});
  *library = &all->back();
  ++programs().loads;
  return cudaSuccess;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  const auto lock = enter_runtime();
  library->is_unloaded = true;
  return cudaSuccess;
}

/// The real machine code must have the kernel.
cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  const auto lock = enter_runtime();
  if (library->cubin.find(std::string(".text.") + name + '\0') == std::string::npos)
    return cudaErrorSymbolNotFound;
  *kernel = &library->kernels.emplace_back(library, name);
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*kernel*/) {
  const auto lock = enter_runtime();
  *attributes = {};
  return check_beside_captures();
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** parameters) {
  const auto lock = enter_runtime();
  if (machine().dry) return launch(*config, [] {});
  auto& kernel = *static_cast<CUkern_st*>(const_cast<void*>(function));
  if (kernel.host == nullptr) kernel.host = &build_for_host(kernel.library->source, kernel.name);
  const auto* const job = static_cast<const std::byte*>(parameters[0]);
  return launch(*config, [&kernel, job = std::vector(job, job + kernel.host->parameter_bytes)] {
    require(!kernel.library->is_unloaded, "a kernel runs after its library was unloaded");
    kernel.host->run_thread(blockIdx.x, threadIdx.x, job.data());
  });
}

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
