#pragma once

#include <memory>
#include <vector>

#include "opweave/extend/kernel.hpp"

namespace opweave {

/// One context's queue for each device that it has used.
class Queues {
 public:
  /// The first use of a device loads its backend. It must not be the CPU.
  const std::shared_ptr<Queue>& of(Device device);
  /// Waits for each stream, then throws if its work met bad data.
  void synchronize();

 private:
  std::vector<std::shared_ptr<Queue>> queues_;
};

}  // namespace opweave
