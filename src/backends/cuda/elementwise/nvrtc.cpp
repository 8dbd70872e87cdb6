#include "backends/cuda/elementwise/nvrtc.hpp"

#include <nvrtc.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "opweave/extend/text.hpp"
#include "plan/cache/record.hpp"

namespace opweave::cuda::nvrtc {
namespace {

struct Header {
  const char* name;
  const char* content = "";
};

/// The system headers are empty, since standard.cuh and intrinsics.cuh stand in for them.
constexpr Header kHeaders[] = {
    {"cmath"},       {"cstddef"},        {"cstdint"}, {"cstring"}, {"cuda_bf16.h"},
    {"cuda_fp16.h"}, {"cuda_runtime.h"}, {"limits"},  {"numbers"}, {"type_traits"},
#include "embedded_headers.inc"
};

/// A multiplication and an addition of two steps must not fuse: the result would differ from that
/// of two calls where the product overflows or cancels.
constexpr const char* kOptions[] = {"--std=c++20", "--device-as-default-execution-space",
                                    "--fmad=false"};

void check(nvrtcResult status, std::string_view doing) {
  if (status != NVRTC_SUCCESS)
    fail(ErrorCode::internal, "NVRTC failed to ", doing, ": ", nvrtcGetErrorString(status));
}

/// The newest architecture that NVRTC knows, of those up to the chip's own.
int nearest_known(int architecture) {
  int count = 0;
  check(nvrtcGetNumSupportedArchs(&count), "count its architectures");
  std::vector<int> known(count);
  check(nvrtcGetSupportedArchs(known.data()), "list its architectures");
  std::erase_if(known, [&](int other) { return other > architecture; });
  return known.empty() ? architecture : std::ranges::max(known);
}

std::string read(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, std::size_t*),
                 nvrtcResult (*get)(nvrtcProgram, char*)) {
  std::size_t size = 0;
  check(get_size(program, &size), "give the size of its output");
  std::string bytes(size, '\0');
  check(get(program, bytes.data()), "give its output");
  return bytes;
}

}  // namespace

std::string compile(const std::string& source, int architecture) {
  std::vector<const char*> names;
  std::vector<const char*> contents;
  for (const auto& [name, content] : kHeaders) {
    names.push_back(name);
    contents.push_back(content);
  }
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "program.cu", static_cast<int>(names.size()),
                           contents.data(), names.data()),
        "create a program");
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program,
                                                                            nvrtcDestroyProgram);
  const int known = nearest_known(architecture);
  const bool is_native = known == architecture;
  const std::string target = text("--gpu-architecture=", is_native ? "sm_" : "compute_", known);
  std::vector<const char*> options(std::begin(kOptions), std::end(kOptions));
  options.push_back(target.c_str());
  const nvrtcResult status =
      nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  if (status != NVRTC_SUCCESS) {
    fail(ErrorCode::internal,
         "NVRTC failed to compile an elementwise program: ", nvrtcGetErrorString(status), "\n",
         read(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str());
  }
  return is_native ? read(program, nvrtcGetCUBINSize, nvrtcGetCUBIN)
                   : read(program, nvrtcGetPTXSize, nvrtcGetPTX);
}

std::string key_of(const std::string& source, int architecture) {
  static const auto* const common = [] {
    std::string all;
    for (const Header& header : kHeaders) all += header.content;
    for (const char* option : kOptions) all += option;
    return new std::string(digest(all));
  }();
  return digest(text(*common, architecture, " ", source));
}

}  // namespace opweave::cuda::nvrtc
