#include "core/diagnostics.hpp"

#include <cstdio>
#include <mutex>

#include "core/system/fork_safety.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/warnings.hpp"

namespace opweave {
namespace {

struct Current {
  ForkSafeMutex mutex;
  WarningHandler handler;
};

Current& current() {
  static auto* const only = new Current;
  return *only;
}

void print(const std::string& message) {
  std::fprintf(stderr, "opweave: warning: %s\n", printable(message).c_str());
}

}  // namespace

void set_warning_handler(WarningHandler replacement) {
  const std::scoped_lock lock(current().mutex);
  current().handler.swap(replacement);
}

void warn(const std::string& message) noexcept {
  try {
    std::unique_lock lock(current().mutex);
    const WarningHandler handler = current().handler ? current().handler : print;
    lock.unlock();
    const ForkPermit permit;
    handler(message);
  } catch (...) {
    print(message);
  }
}

}  // namespace opweave
