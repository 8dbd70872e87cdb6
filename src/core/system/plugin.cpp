#include "core/system/plugin.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "core/system/fork_safety.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

/// The folder of libopweave. It is found at load time, because the library's path may be relative
/// and the working folder may change later.
const std::filesystem::path& own_folder = *[] {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(plugin_function), &self);
  std::error_code ignored;
  return new auto(std::filesystem::canonical(self.dli_fname, ignored).parent_path());
}();

}  // namespace

void* plugin_function(std::string_view file, const char* name) {
  // A child could not use a library that was half loaded at the fork.
  const ForkHold no_forks;
  // The application may have linked the plug-in, or may define the function itself.
  if (void* const known = dlsym(RTLD_DEFAULT, name)) return known;
  const std::filesystem::path path = own_folder / file;
  if (std::error_code error; own_folder.empty() || !std::filesystem::exists(path, error))
    return nullptr;
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) fail(ErrorCode::unsupported, file, " does not load: ", dlerror());
  return function;
}

}  // namespace opweave
