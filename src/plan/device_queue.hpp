#pragma once

#include "opweave/array.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave {

/// What identifies the mask of a call that draws random numbers.
struct RandomCall {
  enum class Pass : std::uint8_t { forward, backward };

  std::int64_t seed;
  std::int64_t offset;
  Pass pass;
};

/// The part of a Queue that only opweave's own runtime and backends use. Every queue is one.
class DeviceQueue : public Queue {
 public:
  /// Runs before each call and each run of an engine. It frees what has been waiting for that, and
  /// then does what `report_bad_data` does.
  virtual void begin_call() = 0;

  /// Enqueues work that sets `to[0]` to `seed` plus the value of `scope_seed`, if there is one.
  virtual void write_seed(std::int64_t seed, std::int64_t* to) = 0;
  /// The seed that the device would use for this call now. It waits for the stream.
  virtual std::int64_t read_seed(const RandomCall& call) = 0;
  /// Whether a graph that the application has captured may decide a call's mask.
  virtual bool has_captured_draws() const = 0;

  /// The context's source of device memory.
  Allocator allocate;
  /// The array of the innermost SeedScope, if there is one.
  Array scope_seed;
  /// Whether an engine is capturing the stream for a graph of its own, and that graph's seed in
  /// device memory. The seed is null if the graph draws no random numbers.
  bool in_engine_capture = false;
  const std::int64_t* engine_seed = nullptr;
  /// Whether the calls are only trials, which use their seeds as they are given.
  bool in_trial = false;
};

inline DeviceQueue& device_queue(Queue& queue) { return static_cast<DeviceQueue&>(queue); }

}  // namespace opweave
