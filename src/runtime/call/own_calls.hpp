#pragma once

#include "opweave/context.hpp"

namespace opweave {

/// While one lives, this thread's calls are the library's own, such as the conversion of a number.
/// They are not counted, explained or subject to the caller's policy. On `device` they run in the
/// caller's stream. These scopes do not nest.
class OwnCalls {
 public:
  explicit OwnCalls(Device device = {});
  OwnCalls(const OwnCalls&) = delete;
  OwnCalls& operator=(const OwnCalls&) = delete;
  ~OwnCalls();

 private:
  /// The stream that the private context gets back, so that it does not keep the caller's alive.
  Stream idle_stream_;
  Context::Scope scope_;
  bool was_explaining_;
};

/// Whether this thread's next call is to be explained instead of run.
extern constinit thread_local bool explaining;

}  // namespace opweave
