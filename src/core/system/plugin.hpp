#pragma once

#include <string_view>

namespace opweave {

/// A function of one of the libraries that lie beside this one, which is opened for good. Null if
/// there is no such file. Throws with the code `unsupported` if it does not load.
void* plugin_function(std::string_view file, const char* name);

}  // namespace opweave
