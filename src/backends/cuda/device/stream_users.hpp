#pragma once

#include <mutex>
#include <vector>

#include "backends/cuda/device/stream.hpp"

namespace opweave::cuda {

/// The streams that have used a block of memory, whose work must end before the block is reused.
class StreamUsers {
 public:
  using List = std::vector<std::shared_ptr<CudaStream>>;

  /// Gives whether the stream is new.
  bool add(DriverStream& stream);
  /// The streams in the order of their first use.
  List list() const;

 private:
  mutable std::mutex mutex_;
  List streams_;
};

bool is_same(const DriverStream& a, const DriverStream& b);

/// Whether a stream is being captured. That includes the default stream while a stream that it
/// waits for is being captured.
bool is_in_a_capture(const std::shared_ptr<CudaStream>& stream);

}  // namespace opweave::cuda
