#include "runtime/call/own_calls.hpp"

#include <utility>

namespace opweave {
namespace {

Context& own_context() {
  thread_local Context own({.threads = 1, .cache_dir = ""});
  return own;
}

Context& own_context_in_stream_of(Device device) {
  if (device.type == DeviceType::cuda) own_context().set_stream(current_stream(device));
  return own_context();
}

}  // namespace

constinit thread_local bool explaining = false;

OwnCalls::OwnCalls(Device device)
    : idle_stream_(device.type == DeviceType::cuda ? Stream::default_of(device) : Stream()),
      scope_(own_context_in_stream_of(device)),
      was_explaining_(std::exchange(explaining, false)) {}

OwnCalls::~OwnCalls() {
  explaining = was_explaining_;
  if (idle_stream_.device().type == DeviceType::cuda) own_context().set_stream(idle_stream_);
}

}  // namespace opweave
