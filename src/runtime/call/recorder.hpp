#pragma once

#include "core/layout/views.hpp"
#include "opweave/invoke.hpp"

namespace opweave {

/// Takes what this thread does with its symbolic arrays, for as long as it lives. Recorders nest.
class Recorder {
 public:
  Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  virtual ~Recorder();

  /// Throws if the array has outlived its recorder or left its thread.
  static Recorder& of(const Array& symbolic);
  /// Null unless one of the call's arrays is symbolic.
  static Recorder* of(const Call& call) { return innermost == nullptr ? nullptr : search(call); }

  virtual void record(const Call& call, std::span<Array> results) = 0;
  virtual Array view(const Array& array, const views::Recipe& recipe) = 0;
  /// The elements, computed now.
  virtual Array read(const Array& array) = 0;

 protected:
  /// The device of its arrays, which no other recorder has.
  Device device() const { return device_; }

 private:
  static Recorder* search(const Call& call);

  static constinit thread_local Recorder* innermost;

  Device device_;
  Recorder* outer_;
};

}  // namespace opweave
