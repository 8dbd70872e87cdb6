#include "opweave/output.hpp"

namespace opweave {

std::string_view to_string(Request request) {
  static constexpr std::string_view kNames[] = {"write", "accumulate", "skip"};
  return kNames[static_cast<int>(request)];
}

std::string_view to_string(Action action) {
  static constexpr std::string_view kNames[] = {"nothing", "direct", "in_place", "copy_back",
                                                "add_back"};
  return kNames[static_cast<int>(action)];
}

}  // namespace opweave
