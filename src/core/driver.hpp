#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "opweave/caches.hpp"
#include "opweave/descriptor.hpp"
#include "opweave/error.hpp"
#include "opweave/storage.hpp"

/// What core needs from the backend of a device. Every failure is an Error.
namespace opweave {

class DriverEvent {
 public:
  virtual ~DriverEvent() = default;

  virtual bool is_reached() = 0;
  virtual void synchronize() = 0;
  /// As DriverStream::take_bad_data, for the stream that recorded the event.
  virtual std::optional<Error> take_bad_data() = 0;
  virtual double seconds_since(DriverEvent& earlier) = 0;
};

/// One allocation. It is freed after the work of every stream that has used it.
class DriverMemory {
 public:
  virtual ~DriverMemory() = default;

  virtual std::byte* data() = 0;
  virtual void note_use(DriverStream& stream) = 0;
  /// Makes `stream` wait for the streams that have used this memory.
  virtual void order_before(DriverStream& stream) = 0;
  /// Makes bad data in the streams that have used this memory concern `stream` too.
  virtual void pass_reports_to(DriverStream& stream) = 0;
};

/// Captured work, ready to run again.
class DriverGraph {
 public:
  virtual ~DriverGraph() = default;

  virtual void launch(DriverStream& stream) = 0;
};

/// Each function makes the stream's device current for as long as it takes.
class DriverStream {
 public:
  DriverStream(Device device, void* handle) : device(device), handle(handle) {}
  virtual ~DriverStream() = default;

  virtual void synchronize() = 0;
  virtual std::shared_ptr<DriverEvent> record() = 0;
  virtual void wait(DriverEvent& event) = 0;

  /// Gives, once, the error for bad data that finished work has met, if this stream's results may
  /// depend on that work. The driver's own waits never report it.
  virtual std::optional<Error> take_bad_data() = 0;
  /// Makes bad data in the event's stream, or in any stream for null, concern this one too.
  virtual void inherit_reports(const DriverEvent* event) = 0;

  /// 0 unless the stream is being captured, and never the same for two captures.
  virtual std::uint64_t capture_id() = 0;
  /// Keeps `object` alive for as long as the graph that is being captured lives.
  virtual void keep_for_graph(std::shared_ptr<const void> object) = 0;

  /// Records what `work` puts into this stream, and runs none of it.
  virtual std::shared_ptr<DriverGraph> capture(const std::function<void()>& work) = 0;

  virtual void zero(void* data, std::int64_t bytes) = 0;
  virtual void clear_padding(const Descriptor& descriptor, void* data) = 0;
  /// At least one side is on this stream's device.
  virtual void copy(void* to, Device to_device, const void* from, Device from_device,
                    std::int64_t bytes) = 0;

  /// Makes this stream's device the thread's current one, and gives what `leave` restores.
  virtual int enter() = 0;
  virtual void leave(int previous) noexcept = 0;

  const Device device;
  void* const handle;
};

class CurrentDevice {
 public:
  explicit CurrentDevice(DriverStream& stream) : stream_(stream), previous_(stream.enter()) {}
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice() { stream_.leave(previous_); }

 private:
  DriverStream& stream_;
  int previous_;
};

class Driver {
 public:
  virtual ~Driver() = default;

  /// Each of these throws if the device does not exist.
  virtual std::shared_ptr<DriverStream> default_stream(int device) = 0;
  virtual std::shared_ptr<DriverStream> create_stream(int device) = 0;
  virtual std::shared_ptr<DriverStream> borrow_stream(int device, void* handle,
                                                      std::function<void()> release) = 0;

  /// Memory of the stream's device, ready for the work that the stream is given from now on.
  virtual std::shared_ptr<DriverMemory> allocate(std::int64_t bytes, DriverStream& stream) = 0;
  /// Memory that an application's allocator has given for `stream`, with its users tracked.
  virtual std::shared_ptr<DriverMemory> adopt(Storage memory, DriverStream& stream) = 0;
  /// Page-locked host memory.
  virtual std::shared_ptr<DriverMemory> allocate_pinned(std::int64_t bytes) = 0;
  virtual device_pool::Usage pool_usage(int device) = 0;
  virtual void trim_pool(int device) = 0;
};

/// Loads the device's backend on first use. If it cannot be used, the error names the cause.
/// backends/backends.cpp defines it.
Driver& driver_of(Device device);

/// Null for the CPU.
inline DriverStream* driver_of(const Stream& stream) { return stream.driver_.get(); }

}  // namespace opweave
