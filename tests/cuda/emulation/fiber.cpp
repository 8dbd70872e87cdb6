#include "cuda/emulation/fiber.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#define BEFORE_SWITCH __sanitizer_start_switch_fiber
#define AFTER_SWITCH __sanitizer_finish_switch_fiber
#else
#define BEFORE_SWITCH(saved, ...) static_cast<void>(saved)
#define AFTER_SWITCH(...)
#endif

namespace opweave::emulation {
namespace {

constexpr std::size_t kStackBytes = 64 << 10;

Fiber* starting = nullptr;

/// It may not be in the function that called __builtin_setjmp.
[[gnu::noinline, gnu::no_sanitize_address]] void jump(void** place) { __builtin_longjmp(place, 1); }

}  // namespace

Fiber::Fiber(void (*body)(Fiber&)) : body_(body), stack_(kStackBytes) {
  getcontext(&entry_);
  entry_.uc_stack.ss_sp = stack_.data();
  entry_.uc_stack.ss_size = stack_.size();
  makecontext(&entry_, start, 0);
}

void Fiber::start() {
  Fiber& self = *starting;
  AFTER_SWITCH(nullptr, &self.outer_stack_, &self.outer_size_);
  self.body_(self);
}

[[gnu::no_sanitize_address]] void Fiber::resume() {
  void* saved = nullptr;
  BEFORE_SWITCH(&saved, stack_.data(), stack_.size());
  if (__builtin_setjmp(outside_) == 0) {
    if (started_) jump(inside_);
    started_ = true;
    starting = this;
    setcontext(&entry_);
  }
  AFTER_SWITCH(saved, nullptr, nullptr);
}

[[gnu::no_sanitize_address]] void Fiber::yield() {
  void* saved = nullptr;
  BEFORE_SWITCH(&saved, outer_stack_, outer_size_);
  if (__builtin_setjmp(inside_) == 0) jump(outside_);
  AFTER_SWITCH(saved, &outer_stack_, &outer_size_);
}

}  // namespace opweave::emulation
