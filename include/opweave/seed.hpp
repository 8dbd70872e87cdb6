#pragma once

#include "opweave/array.hpp"

namespace opweave {
class DeviceQueue;
}  // namespace opweave

#pragma GCC visibility push(default)

namespace opweave {

/// Takes a part of the seed from a GPU's memory, so that a captured CUDA graph gets the masks that
/// its owner chooses for each replay.
///
/// While the scope lives, the value in `seed` is added to the seed of every `dropout` and
/// `attention` that the current context runs on that GPU, and of their gradients, in engines too.
/// The GPU reads the value when it does the work, so nothing waits. Scopes nest, and only the
/// innermost one for a GPU counts.
class SeedScope {
 public:
  /// `seed` has one element of dtype i64, and is on a GPU.
  explicit SeedScope(const Array& seed);
  SeedScope(const SeedScope&) = delete;
  SeedScope& operator=(const SeedScope&) = delete;
  ~SeedScope();

 private:
  std::shared_ptr<DeviceQueue> queue_;
  Array previous_;
};

}  // namespace opweave

#pragma GCC visibility pop
