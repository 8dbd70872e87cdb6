#pragma once

#include <map>
#include <string>
#include <string_view>

namespace opweave::testing {

/// Gives any bytes to one of our readers, and uses what it reads. The only exception that may come
/// of that is an Error, which it catches.
using Reader = void (*)(std::string_view bytes);

/// By the names of their folders in `inputs`.
const std::map<std::string, Reader>& readers();

void build_graph(std::string_view bytes);

}  // namespace opweave::testing
