#include "core/companion.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "opweave/extend/text.hpp"

namespace opweave {

void* companion_function(std::string_view file, const char* name) {
  // The program may have linked it, or have put another in its place.
  if (void* const known = dlsym(RTLD_DEFAULT, name)) return known;
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(companion_function), &self);
  const std::filesystem::path path = std::filesystem::path(self.dli_fname).replace_filename(file);
  if (std::error_code error; !std::filesystem::exists(path, error)) return nullptr;
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) fail(ErrorCode::unsupported, file, " does not load: ", dlerror());
  return function;
}

}  // namespace opweave
