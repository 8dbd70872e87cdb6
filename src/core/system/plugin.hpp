#pragma once

#include <string_view>

namespace opweave {

/// Looks up the function `name` in the plug-in library `file`, which lies beside libopweave and
/// stays loaded from then on. Null if there is no such file. Throws with the code `unsupported` if
/// it does not load.
void* plugin_function(std::string_view file, const char* name);

}  // namespace opweave
