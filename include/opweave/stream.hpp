#pragma once

#include <functional>
#include <memory>

#include "opweave/device.hpp"

namespace opweave {
class DriverEvent;
class DriverStream;
}  // namespace opweave

#pragma GCC visibility push(default)

namespace opweave {

/// A point in a stream's work. Copies share it. A default-constructed event counts as reached.
class Event {
 public:
  Event() = default;

  /// Whether all work before it is done.
  bool is_reached() const;
  /// Blocks until the event is reached.
  void synchronize() const;
  /// The device's time from `earlier` to this event, after waiting for both.
  double seconds_since(const Event& earlier) const;

 private:
  friend class Stream;

  std::shared_ptr<DriverEvent> driver_;
};

/// A device's ordered queue of work. A call on a device returns once its work is in the current
/// context's stream. Copies share the stream. A default-constructed stream is the CPU's, where a
/// call is done when it returns.
class Stream {
 public:
  Stream() = default;

  /// CUDA's legacy default stream, which a context uses until it is given another.
  static Stream default_of(Device device);
  /// A new stream, which does not wait for the default one.
  static Stream create(Device device);
  /// The caller's `cudaStream_t`. Arrays that were made or used on it are freed in its stream
  /// order, so it must outlive them. `release`, if given, runs when opweave has no more use for it.
  static Stream borrow(void* handle, Device device, std::function<void()> release = {});

  Device device() const;
  /// The `cudaStream_t`. Null for a default stream.
  void* handle() const;

  /// Blocks until its work is done.
  void synchronize() const;
  /// Marks the end of the work so far.
  Event record() const;
  /// Later work in this stream starts after the event, or after `other`'s work so far.
  void wait(const Event& event) const;
  void wait(const Stream& other) const;
  /// Whether its work is being recorded into a CUDA graph.
  bool is_capturing() const;

 private:
  friend DriverStream* driver_of(const Stream& stream);

  explicit Stream(std::shared_ptr<DriverStream> driver) : driver_(std::move(driver)) {}

  std::shared_ptr<DriverStream> driver_;
};

/// The stream of the current context for this device.
Stream current_stream(Device device);

}  // namespace opweave

#pragma GCC visibility pop
