#include "opweave/interrupt.hpp"

#include <utility>

namespace opweave {
namespace {

thread_local const InterruptScope* innermost = nullptr;

}  // namespace

InterruptScope::InterruptScope(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(innermost, this)) {}

InterruptScope::~InterruptScope() { innermost = outer_; }

void InterruptScope::poll() {
  if (const InterruptScope* const scope = innermost; scope != nullptr && scope->check_)
    scope->check_();
}

}  // namespace opweave
