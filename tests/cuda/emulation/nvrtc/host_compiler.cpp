// Builds a generated source with the compiler that built the tests. The results are kept in the
// build folder under a hash of their source, so the tests' processes share them.

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <mutex>
#include <regex>
#include <vector>

#include "cuda/emulation/nvrtc/programs.hpp"
#include "cuda/emulation/threads.hpp"
#include "opweave/extend/text.hpp"
#include "plan/cache/record.hpp"

namespace opweave::emulation {

const char* const kHostIntrinsics = R"(
#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(threads)
static struct { unsigned x; } blockIdx, threadIdx;

extern "C" {
#define OW_DECLARE(name) float name##f(float); double name(double);
OW_UNARY_MATH(OW_DECLARE) OW_DECLARE(fabs)
#undef OW_DECLARE
#define OW_DECLARE(name) float name##f(float, float); double name(double, double);
OW_BINARY_MATH(OW_DECLARE)
float fmaf(float, float, float);
}
#define memcpy __builtin_memcpy
inline float __fdividef(float a, float b) { return a / b; }

inline unsigned short __ushort_as_half(unsigned short bits) { return bits; }
inline unsigned short __half_as_ushort(unsigned short bits) { return bits; }
inline unsigned short __bfloat16_as_ushort(unsigned short bits) { return bits; }
extern "C" float opweave_emulation_widen_f16(unsigned short);
extern "C" unsigned short opweave_emulation_narrow_f16(float);
extern "C" unsigned short opweave_emulation_narrow_bf16(float);
#define __half2float opweave_emulation_widen_f16
#define __float2half_rn opweave_emulation_narrow_f16
#define __float2bfloat16_rn opweave_emulation_narrow_bf16
inline long opaque(long value) { return value; }

template <class Job>
Job job_of(void (*)(Job));
#define OW_EXPORT(kernel)                                                   \
  extern "C" [[gnu::visibility("default")]] const struct kernel##_export {  \
    unsigned long bytes;                                                    \
    void (*run)(unsigned, unsigned, const void*);                           \
  } host_##kernel = {sizeof job_of(kernel), [](unsigned block, unsigned thread, const void* job) { \
    blockIdx.x = block;                                                     \
    threadIdx.x = thread;                                                   \
    kernel(*static_cast<const decltype(job_of(kernel))*>(job));             \
  }};
)";

namespace {

namespace fs = std::filesystem;

std::vector<std::string> flags() {
  return {"-std=c++20",
          "-O0",
          "-w",
          "-pipe",
          "-shared",
          "-fPIC",
          "-nostdinc",
          "-nostdlib",
          "-fno-exceptions",
          "-fvisibility=hidden",
          "-fwrapv",
          "-ffp-contract=off",
          text("-fsanitize=", OPWEAVE_SANITIZERS),
          "-fsanitize-undefined-trap-on-error"};
}

/// The compiler gets an environment of its own, without the preloaded emulation.
bool run_compiler(std::vector<std::string> arguments) {
  const fs::path compiler = OPWEAVE_HOST_COMPILER;
  arguments.insert(arguments.begin(), compiler);
  std::vector<char*> pointers;
  pointers.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  std::string path = text("PATH=", compiler.parent_path().string(), ":/usr/bin:/bin");
  char* const variables[] = {path.data(), nullptr};
  pid_t child = 0;
  if (posix_spawn(&child, pointers[0], nullptr, nullptr, pointers.data(), variables) != 0)
    return false;
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

std::string with_exports(const std::string& source) {
  const std::regex definition(R"(__launch_bounds__\(\w+\) (\w+)\()");
  std::string whole = source;
  for (std::sregex_iterator i(source.begin(), source.end(), definition), end; i != end; ++i)
    whole += text("OW_EXPORT(", (*i)[1].str(), ")\n");
  return whole;
}

fs::path library_of(const std::string& source) {
  std::vector<std::string> arguments = flags();
  std::string name;
  for (const unsigned char byte : digest(join(arguments) + source)) name += text(int{byte}, "_");
  const fs::path folder = OPWEAVE_PROGRAMS_FOLDER;
  const fs::path library = folder / (name + ".so");
  if (fs::exists(library)) return library;

  // Another process may be building the same, so each has files of its own until it is done.
  fs::create_directories(folder);
  const std::string own = folder / text(name, getpid());
  std::ofstream(own + ".cpp") << with_exports(source);
  arguments.insert(arguments.end(), {own + ".cpp", "-o", own + ".so"});
  require(run_compiler(std::move(arguments)), "the host's compiler failed on a generated kernel");
  fs::remove(own + ".cpp");
  fs::rename(own + ".so", library);
  return library;
}

}  // namespace

const HostKernel& build_for_host(const std::string& source, const std::string& kernel) {
  static auto* const mutex = new std::mutex;
  const std::scoped_lock lock(*mutex);
  void* const library = dlopen(library_of(source).c_str(), RTLD_NOW);
  const void* const found =
      library != nullptr ? dlsym(library, ("host_" + kernel).c_str()) : nullptr;
  if (found == nullptr) require(false, dlerror());
  return *static_cast<const HostKernel*>(found);
}

}  // namespace opweave::emulation
