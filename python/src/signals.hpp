#pragma once

#include <chrono>

#include "bindings.hpp"
#include "opweave/interrupt.hpp"

namespace opweave::python {

/// Finds out which thread is Python's main one, now and after each fork.
void track_main_thread();

/// Runs Python's signal handlers now and then from a thread that has released the GIL, and throws
/// what they raise. It does nothing on threads other than the main one, because Python runs
/// handlers only there.
class SignalPoller {
 public:
  SignalPoller();
  void operator()();

 private:
  std::chrono::nanoseconds due_;
};

/// `without_gil` for an engine's work, which Ctrl-C ends with KeyboardInterrupt.
template <class Body>
auto interruptibly(const Body& body) {
  const InterruptScope scope{SignalPoller()};
  return without_gil(body);
}

}  // namespace opweave::python
