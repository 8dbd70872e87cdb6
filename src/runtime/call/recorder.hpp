#pragma once

#include "core/layout/views.hpp"
#include "opweave/invoke.hpp"

namespace opweave {

/// Receives the calls and views that this thread makes on the recorder's symbolic arrays, for as
/// long as it lives. This is how a graph is traced. Recorders nest.
class Recorder {
 public:
  Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  virtual ~Recorder();

  /// Throws if the array has outlived its recorder or left its thread.
  static Recorder& of(const Array& symbolic);
  /// Null unless one of the call's arrays is symbolic, or the call draws random numbers in a graph.
  static Recorder* of(const Call& call) { return innermost == nullptr ? nullptr : search(call); }

  virtual void record(const Call& call, std::span<Array> results) = 0;
  virtual Array view(const Array& array, const views::Recipe& recipe) = 0;
  /// Computes the elements of a symbolic array now.
  virtual Array read(const Array& array) = 0;
  virtual Sizes sizes_of(const Array& array) = 0;
  /// Whether it takes a call of a random operator that has no symbolic array.
  virtual bool records_random_calls() const { return false; }
  /// Is told of a call that no recorder takes, before it runs eagerly. It may throw.
  virtual void note_eager_call(const Call& /*call*/) {}

  /// Ties the trace to the array's present sizes, if its recorder still lives. Array calls this
  /// before it hands them out as numbers.
  static void fix_sizes(const Array& symbolic);

  /// While one lives, Array hands out those numbers without that. It is for checks and messages
  /// whose outcome does not enter the trace.
  class Peek {
   public:
    Peek() { ++peeks; }
    Peek(const Peek&) = delete;
    Peek& operator=(const Peek&) = delete;
    ~Peek() { --peeks; }
  };

 protected:
  /// The symbolic device of this recorder's arrays. Its index is unique, so an array's device
  /// identifies its recorder.
  Device device() const { return device_; }

 private:
  static Recorder* search(const Call& call);

  static constinit thread_local Recorder* innermost;
  static constinit thread_local int peeks;

  Device device_;
  Recorder* outer_;
};

}  // namespace opweave
