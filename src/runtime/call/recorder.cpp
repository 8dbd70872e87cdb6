#include "runtime/call/recorder.hpp"

#include <atomic>
#include <utility>

#include "opweave/extend/text.hpp"
#include "opweave/graph.hpp"

namespace opweave {
namespace {

Device next_device() {
  static std::atomic<unsigned> count = 0;
  return {DeviceType::symbolic, static_cast<int>(++count)};
}

}  // namespace

constinit thread_local Recorder* Recorder::innermost = nullptr;

Recorder::Recorder() : device_(next_device()), outer_(std::exchange(innermost, this)) {}
Recorder::~Recorder() { innermost = outer_; }

Recorder& Recorder::of(const Array& symbolic) {
  for (Recorder* recorder = innermost; recorder != nullptr; recorder = recorder->outer_) {
    if (recorder->device_ == symbolic.device()) return *recorder;
  }
  fail(ErrorCode::device, "a symbolic array was used outside the call of its graph's body");
}

Recorder* Recorder::search(const Call& call) {
  for (const Array& input : call.inputs) {
    if (is_symbolic(input)) return &of(input);
  }
  for (const Epilogue::Step& step : call.epilogue) {
    if (is_symbolic(step.operand)) return &of(step.operand);
  }
  for (const Output& output : call.outputs) {
    if (is_symbolic(output.destination)) return &of(output.destination);
  }
  return nullptr;
}

}  // namespace opweave
