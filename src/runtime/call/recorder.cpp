#include "runtime/call/recorder.hpp"

#include <algorithm>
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
constinit thread_local int Recorder::peeks = 0;

Recorder::Recorder() : device_(next_device()), outer_(std::exchange(innermost, this)) {}
Recorder::~Recorder() { innermost = outer_; }

Recorder& Recorder::of(const Array& symbolic) {
  for (Recorder* recorder = innermost; recorder != nullptr; recorder = recorder->outer_) {
    if (recorder->device_ == symbolic.device()) return *recorder;
  }
  fail(ErrorCode::device, "a symbolic array was used outside the call of its graph's body");
}

void Recorder::fix_sizes(const Array& symbolic) {
  if (peeks > 0) return;
  for (Recorder* recorder = innermost; recorder != nullptr; recorder = recorder->outer_) {
    if (recorder->device_ == symbolic.device()) recorder->sizes_of(symbolic).fix();
  }
}

void Array::fix_sizes() const { Recorder::fix_sizes(*this); }

Recorder* Recorder::search(const Call& call) {
  // An elementwise program that is traced in a graph's body may read the graph's arrays. The inner
  // recorder takes such a call, and it has the higher device index.
  const Array* newest = nullptr;
  const auto consider = [&](const Array& array) {
    if (is_symbolic(array) && (newest == nullptr || array.device().index > newest->device().index))
      newest = &array;
  };
  std::ranges::for_each(call.inputs, consider);
  std::ranges::for_each(call.epilogue_operands(), consider);
  for (const Output& output : call.outputs) consider(output.destination);
  if (newest != nullptr) return &of(*newest);
  for (Recorder* each = innermost; call.op.is_random && each != nullptr; each = each->outer_) {
    if (each->records_random_calls()) return each;
  }
  innermost->note_eager_call(call);
  return nullptr;
}

}  // namespace opweave
