// The first thread to reach a function's static variable locks it while it initializes it. A child
// that was forked in that moment would wait on the lock for ever. The linker's --wrap option sends
// the library's calls to the C++ runtime's three guard functions here, so that each such
// initialization is a ForkHold and no author has to remember one.

#include "core/system/fork_safety.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

int __real___cxa_guard_acquire(void* guard);
void __real___cxa_guard_release(void* guard);
void __real___cxa_guard_abort(void* guard);

int __wrap___cxa_guard_acquire(void* guard) {
  opweave::ForkHold::begin();
  const int must_initialize = __real___cxa_guard_acquire(guard);
  if (must_initialize == 0) opweave::ForkHold::end();
  return must_initialize;
}

void __wrap___cxa_guard_release(void* guard) {
  __real___cxa_guard_release(guard);
  opweave::ForkHold::end();
}

void __wrap___cxa_guard_abort(void* guard) {
  __real___cxa_guard_abort(guard);
  opweave::ForkHold::end();
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
