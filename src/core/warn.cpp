#include "core/warn.hpp"

#include <cstdio>
#include <mutex>

#include "opweave/warnings.hpp"

namespace opweave {
namespace {

std::mutex handler_mutex;

WarningHandler& handler() {
  static auto* const current = new WarningHandler;
  return *current;
}

void print(const std::string& message) {
  std::fprintf(stderr, "opweave: warning: %s\n", message.c_str());
}

}  // namespace

void set_warning_handler(WarningHandler replacement) {
  const std::scoped_lock lock(handler_mutex);
  handler().swap(replacement);
}

void warn(const std::string& message) noexcept {
  try {
    std::unique_lock lock(handler_mutex);
    const WarningHandler current = handler() ? handler() : print;
    lock.unlock();
    current(message);
  } catch (...) {
    print(message);
  }
}

}  // namespace opweave
