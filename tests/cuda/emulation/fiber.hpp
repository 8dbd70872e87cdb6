#pragma once

#include <ucontext.h>

#include <cstddef>
#include <vector>

namespace opweave::emulation {

/// A function on a stack of its own, which can pause. It never returns.
class Fiber {
 public:
  explicit Fiber(void (*body)(Fiber&));

  /// Runs it until it yields.
  void resume();
  void yield();

 private:
  /// What __builtin_setjmp saves. swapcontext would make a system call for each switch.
  using Place = void* [5];

  static void start();

  void (*body_)(Fiber&);
  std::vector<std::byte> stack_;
  ucontext_t entry_ = {};
  bool started_ = false;
  Place inside_ = {};
  Place outside_ = {};
  // For AddressSanitizer.
  [[maybe_unused]] const void* outer_stack_ = nullptr;
  [[maybe_unused]] std::size_t outer_size_ = 0;
};

}  // namespace opweave::emulation
